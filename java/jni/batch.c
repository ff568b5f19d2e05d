// Batches and dependencies, between their Java and C forms.
#include "glue.h"
#include "org_cutdeck_BatchBuffer.h"
#include "org_cutdeck_Dependency.h"

static jfieldID batch_count, batch_keys, batch_values, batch_partitions, batch_first_partition;
static jfieldID column_data, column_array, column_array_offset, column_size, column_offsets, column_first_offset;

void bind_batches(JNIEnv *env) {
    jclass batch = keep_class(env, "org/cutdeck/Batch"), column = keep_class(env, "org/cutdeck/Column");
    batch_count = find_field(env, batch, "count", "I");
    batch_keys = find_field(env, batch, "keys", "Lorg/cutdeck/Column;");
    batch_values = find_field(env, batch, "values", "Lorg/cutdeck/Column;");
    batch_partitions = find_field(env, batch, "partitions", "[I");
    batch_first_partition = find_field(env, batch, "firstPartition", "I");
    column_data = find_field(env, column, "data", "Ljava/nio/ByteBuffer;");
    column_array = find_field(env, column, "array", "[B");
    column_array_offset = find_field(env, column, "arrayOffset", "I");
    column_size = find_field(env, column, "size", "I");
    column_offsets = find_field(env, column, "offsets", "[I");
    column_first_offset = find_field(env, column, "firstOffset", "I");
}

// Copies `count` numbers of an int[] field, from the place in another field. NULL for a null array.
static uint32_t *copy_ints(JNIEnv *env, jobject owner, jfieldID field, jfieldID first, size_t count) {
    jintArray array = failed(env) ? NULL : (*env)->GetObjectField(env, owner, field);
    jint *copy = array ? allocate(env, count * sizeof(jint)) : NULL;
    if (copy) (*env)->GetIntArrayRegion(env, array, (*env)->GetIntField(env, owner, first), (jsize)count, copy);
    return (uint32_t *)copy;
}

cutdeck_bytes column_bytes(JNIEnv *env, jobject column, size_t most, void **copy) {
    size_t size = failed(env) ? 0 : (size_t)(*env)->GetIntField(env, column, column_size);
    if (size == 0) return (cutdeck_bytes){NULL, 0};
    jbyteArray array = (*env)->GetObjectField(env, column, column_array);
    if (!array) {
        jobject buffer = (*env)->GetObjectField(env, column, column_data);
        return (cutdeck_bytes){(*env)->GetDirectBufferAddress(env, buffer), size};
    }
    // Pinning the array instead would stall the garbage collector for as long as a spill takes.
    size = size < most ? size : most;
    jint offset = (*env)->GetIntField(env, column, column_array_offset);
    if ((*copy = allocate(env, size))) (*env)->GetByteArrayRegion(env, array, offset, (jsize)size, *copy);
    return (cutdeck_bytes){*copy, size};
}

void hold_batch(JNIEnv *env, jobject batch, held_batch *held) {
    size_t count = (size_t)(*env)->GetIntField(env, batch, batch_count);
    jobject keys = (*env)->GetObjectField(env, batch, batch_keys);
    jobject values = (*env)->GetObjectField(env, batch, batch_values);
    *held = (held_batch){.batch = {.struct_size = sizeof held->batch, .count = count}};
    cutdeck_batch *out = &held->batch;
    void **copies = held->copies;
    cutdeck_bytes key_bytes = column_bytes(env, keys, SIZE_MAX, &copies[0]);
    cutdeck_bytes value_bytes = column_bytes(env, values, SIZE_MAX, &copies[1]);
    out->keys = key_bytes.data;
    out->keys_len = key_bytes.len;
    out->values = value_bytes.data;
    out->values_len = value_bytes.len;
    out->key_offsets = copies[2] = copy_ints(env, keys, column_offsets, column_first_offset, count + 1);
    out->value_offsets = copies[3] = copy_ints(env, values, column_offsets, column_first_offset, count + 1);
    out->partitions = copies[4] = copy_ints(env, batch, batch_partitions, batch_first_partition, count);
}

void release_batch(held_batch *held) {
    for (size_t at = 0; at < sizeof held->copies / sizeof *held->copies; at++) free(held->copies[at]);
}

void describe_lent(JNIEnv *env, const cutdeck_batch *batch, jlongArray lent) {
    jlong words[org_cutdeck_BatchBuffer_LENT_WORDS] = {
        (jlong)batch->count,
        ADDRESS(batch->keys), (jlong)batch->keys_len, ADDRESS(batch->key_offsets),
        ADDRESS(batch->values), (jlong)batch->values_len, ADDRESS(batch->value_offsets),
    };
    set_longs(env, lent, words, org_cutdeck_BatchBuffer_LENT_WORDS);
}

JNIEXPORT void JNICALL Java_org_cutdeck_BatchBuffer_copyLent(JNIEnv *env, jclass owner, jlong source, jint size,
                                                             jobject buffer, jbyteArray array, jlong source_offsets,
                                                             jint count, jintArray offsets) {
    if (size && array) (*env)->SetByteArrayRegion(env, array, 0, size, POINTER(source));
    if (size && !array) memcpy((*env)->GetDirectBufferAddress(env, buffer), POINTER(source), (size_t)size);
    if (source_offsets && !failed(env)) (*env)->SetIntArrayRegion(env, offsets, 0, count, POINTER(source_offsets));
}

typedef struct {
    cutdeck_dependency dependency;
    held_batch samples;
    uint32_t words[];
} held_dependency;

JNIEXPORT void JNICALL Java_org_cutdeck_Dependency_free(JNIEnv *env, jclass owner, jlong address, jobject samples) {
    held_dependency *held = POINTER(address);
    release_batch(&held->samples);
    free(held);
}

JNIEXPORT jlong JNICALL Java_org_cutdeck_Dependency_create(JNIEnv *env, jclass owner, jintArray array,
                                                           jobject samples, jlong sample_options, jlong arrow_schema,
                                                           jlong arrow_samples) {
    jsize count = (*env)->GetArrayLength(env, array);
    held_dependency *held = allocate(env, sizeof *held + (size_t)count * sizeof(uint32_t));
    if (!held) return 0;
    const uint32_t *words = held->words;
    (*env)->GetIntArrayRegion(env, array, 0, count, (jint *)held->words);
    held->samples = (held_batch){0};
    held->dependency = (cutdeck_dependency){
        .struct_size = sizeof held->dependency,
        .num_partitions = words[0],
        .layout = words[org_cutdeck_Dependency_LAYOUT],
        .key_width = words[org_cutdeck_Dependency_KEY_WIDTH],
        .value_width = words[org_cutdeck_Dependency_VALUE_WIDTH],
        .row_fields = words[org_cutdeck_Dependency_ROW_FIELDS],
        .partitioner = words[org_cutdeck_Dependency_PARTITIONER],
        .ordering = words[org_cutdeck_Dependency_ORDERING],
        .aggregator = words[org_cutdeck_Dependency_AGGREGATOR],
        .flags = words[org_cutdeck_Dependency_FLAGS],
        .num_key_fields = (uint32_t)(count - org_cutdeck_Dependency_KEY_FIELDS) / 3,
        .key_fields = (const cutdeck_key_field *)&words[org_cutdeck_Dependency_KEY_FIELDS],
        .samples = samples ? &held->samples.batch : NULL,
        .sample_options = POINTER(sample_options),
        .arrow_schema = POINTER(arrow_schema),
        .arrow_samples = POINTER(arrow_samples),
    };
    if (samples && !failed(env)) hold_batch(env, samples, &held->samples);
    if (!failed(env)) return ADDRESS(held);
    Java_org_cutdeck_Dependency_free(env, owner, ADDRESS(held), samples);
    return 0;
}
