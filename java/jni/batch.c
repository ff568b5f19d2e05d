// Batches and dependencies, between their Java and C forms.
#include "glue.h"
#include "org_cutdeck_BatchBuffer.h"
#include "org_cutdeck_Column.h"
#include "org_cutdeck_Dependency.h"

static jfieldID batch_count, batch_keys, batch_values, batch_partitions, batch_first_partition;
static jfieldID column_data, column_array, column_array_offset, column_size, column_width;
static jfieldID column_offsets, column_first_offset;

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
    column_width = find_field(env, column, "width", "I");
    column_offsets = find_field(env, column, "offsets", "[I");
    column_first_offset = find_field(env, column, "firstOffset", "I");
}

static void *room(JNIEnv *env, held_batch *held, size_t size) {
    size_t words = (size + sizeof *held->spare - 1) / sizeof *held->spare;
    if (words > sizeof held->spare / sizeof *held->spare - held->spare_used) {
        return held->allocated[held->allocations++] = allocate(env, size);
    }
    held->spare_used += words;
    return held->spare + held->spare_used - words;
}

// Copies `count` numbers from the int[] in `field`, unless that is null, starting at the index in the field
// `first`.
static bool hold_ints(JNIEnv *env, held_batch *held, jobject owner, jfieldID field, jfieldID first, size_t count,
                      uint32_t **copy) {
    jintArray array = (*env)->GetObjectField(env, owner, field);
    if (!array) return true;
    if (!(*copy = room(env, held, count * sizeof(jint)))) return false;
    (*env)->GetIntArrayRegion(env, array, (*env)->GetIntField(env, owner, first), (jsize)count, (jint *)*copy);
    return true;
}

// Batch has checked that the column has `count` items. cutdeck checks what the offsets say.
static bool hold_column(JNIEnv *env, held_batch *held, jobject column, const uint8_t **data, size_t *len,
                        const uint32_t **held_offsets) {
    size_t count = held->batch.count, width = (size_t)(*env)->GetIntField(env, column, column_width);
    uint32_t *offsets = NULL;
    if (!width && !hold_ints(env, held, column, column_offsets, column_first_offset, count + 1, &offsets)) return false;
    *held_offsets = offsets;
    *len = width ? count * width : (size_t)(*env)->GetIntField(env, column, column_size);
    if (*len == 0) return true;
    jint start = (*env)->GetIntField(env, column, column_array_offset);
    if (start == org_cutdeck_Column_DIRECT) {
        *data = (*env)->GetDirectBufferAddress(env, (*env)->GetObjectField(env, column, column_data));
        return true;
    }
    // Only the items are copied, since many batches may share one large array. Pinning it instead
    // would stall the garbage collector for as long as a spill takes.
    if (offsets && offsets[0] <= offsets[count] && offsets[count] <= *len) {
        uint32_t first = offsets[0];
        for (size_t at = 0; first && at <= count; at++) offsets[at] -= first;
        start += (jint)first;
        *len = offsets[count];
    }
    jbyte *copy = room(env, held, *len);
    if (!copy) return false;
    (*env)->GetByteArrayRegion(env, (*env)->GetObjectField(env, column, column_array), start, (jsize)*len, copy);
    *data = (uint8_t *)copy;
    return true;
}

void hold_batch(JNIEnv *env, jobject batch, held_batch *held) {
    held->spare_used = held->allocations = 0;
    if (!batch) return;
    cutdeck_batch *out = &held->batch;
    *out = (cutdeck_batch){.struct_size = sizeof *out, .count = (size_t)(*env)->GetIntField(env, batch, batch_count)};
    jobject keys = (*env)->GetObjectField(env, batch, batch_keys);
    jobject values = (*env)->GetObjectField(env, batch, batch_values);
    uint32_t *partitions = NULL;
    if (hold_column(env, held, keys, &out->keys, &out->keys_len, &out->key_offsets) &&
        hold_column(env, held, values, &out->values, &out->values_len, &out->value_offsets) &&
        hold_ints(env, held, batch, batch_partitions, batch_first_partition, out->count, &partitions)) {
        out->partitions = partitions;
    }
}

void release_batch(held_batch *held) {
    for (size_t at = 0; at < held->allocations; at++) free(held->allocated[at]);
}

void describe_lent(JNIEnv *env, const cutdeck_batch *batch, jlongArray lent) {
    jlong words[org_cutdeck_BatchBuffer_LENT_WORDS] = {
        (jlong)batch->count,
        ADDRESS(batch->keys), (jlong)batch->keys_len, ADDRESS(batch->key_offsets),
        ADDRESS(batch->values), (jlong)batch->values_len, ADDRESS(batch->value_offsets),
    };
    set_longs(env, lent, words, org_cutdeck_BatchBuffer_LENT_WORDS);
}

METHOD(void, BatchBuffer, copyLent, jlong source, jint size, jobject buffer, jbyteArray array, jlong source_offsets,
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

METHOD(void, Dependency, free, jlong address, jobject samples) {
    held_dependency *held = POINTER(address);
    release_batch(&held->samples);
    free(held);
}

METHOD(jlong, Dependency, create, jintArray array, jobject samples, jlong sample_options, jlong arrow_schema,
       jlong arrow_samples) {
    jsize count = (*env)->GetArrayLength(env, array);
    held_dependency *held = allocate(env, sizeof *held + (size_t)count * sizeof(uint32_t));
    if (!held) return 0;
    const uint32_t *words = held->words;
    (*env)->GetIntArrayRegion(env, array, 0, count, (jint *)held->words);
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
    hold_batch(env, samples, &held->samples);
    if (!failed(env)) return ADDRESS(held);
    Java_org_cutdeck_Dependency_free(env, owner, ADDRESS(held), samples);
    return 0;
}
