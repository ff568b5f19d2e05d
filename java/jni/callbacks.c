// Calls from cutdeck back into Java: comparators, combiners, wakers and the log.
#include "glue.h"
#include "key_cache.h"
#include "org_cutdeck_Callbacks.h"
#include "org_cutdeck_Cutdeck.h"
#include "org_cutdeck_Reader.h"

static jclass cutdeck_class, reader_class;
static jmethodID compare_method, combine_method, window_method, deliver_method, wake_method;
static jfieldID thrown_field;
static jobject log_listener;

typedef struct {
    cutdeck_task_options options;
    jobject callbacks;
    // The memory of Callbacks.window, through which arguments and results pass.
    uint8_t *window;
    size_t window_size;
    // NULL until the first comparison.
    key_cache *keys;
} held_options;

void bind_callbacks(JNIEnv *env) {
    jclass callbacks = keep_class(env, "org/cutdeck/Callbacks");
    compare_method = find_method(env, callbacks, "compare", "(III)V");
    combine_method = find_method(env, callbacks, "combine", "(III)I");
    window_method = find_method(env, callbacks, "window", "(J)Ljava/nio/ByteBuffer;");
    thrown_field = find_field(env, callbacks, "thrown", "Ljava/lang/Throwable;");
    reader_class = keep_class(env, "org/cutdeck/Reader");
    wake_method = find_static_method(env, reader_class, "wake", "(J)V");
    cutdeck_class = keep_class(env, "org/cutdeck/Cutdeck");
    deliver_method = find_static_method(env, cutdeck_class, "deliver", "(Lorg/cutdeck/Cutdeck$LogListener;I[B[B)V");
}

// Hands the pending exception to Java to keep, so that none is pending while cutdeck goes on.
static int32_t fail(JNIEnv *env, held_options *held, cutdeck_reply *reply) {
    static const char message[] = "it threw an exception";
    jthrowable thrown = (*env)->ExceptionOccurred(env);
    (*env)->ExceptionClear(env);
    (*env)->SetObjectField(env, held->callbacks, thrown_field, thrown);
    (*env)->DeleteLocalRef(env, thrown);
    // Java may have replaced the window meanwhile.
    held->window = NULL;
    *reply = (cutdeck_reply){.data = (const uint8_t *)message, .len = sizeof message - 1};
    return 1;
}

static bool fit_window(JNIEnv *env, held_options *held, size_t size) {
    if (held->window && size <= held->window_size) return true;
    jobject window = (*env)->CallObjectMethod(env, held->callbacks, window_method, (jlong)size);
    if (failed(env)) return false;
    held->window = (*env)->GetDirectBufferAddress(env, window);
    held->window_size = (size_t)(*env)->GetDirectBufferCapacity(env, window);
    (*env)->DeleteLocalRef(env, window);
    return true;
}

// Has Java compare the first pairs: as many as are small together, and at least one. Gives how many, or 0 if it threw.
static size_t compare_some(JNIEnv *env, held_options *held, const cutdeck_pair *pairs, size_t count, int64_t *orders) {
    enum { MOST_PAIRS = 256, MOST_BYTES = 256 << 10 };
    size_t taken = 0, most_size = 0;
    for (; taken < count && taken < MOST_PAIRS; taken++) {
        size_t size = 4 * sizeof(jint) + pairs[taken].left_len + pairs[taken].right_len;
        if (taken && most_size + size > MOST_BYTES) break;
        most_size += size;
    }
    if (!fit_window(env, held, most_size)) return 0;
    if (!has_room(held->keys, 2 * taken)) clear_keys(held->keys);
    const jint first_new = (jint)held->keys->count;
    uint8_t *end = held->window + 2 * taken * sizeof(jint);
    for (size_t at = 0; at < taken; at++) {
        jint indexes[2];
        indexes[0] = index_of_key(held->keys, pairs[at].left, pairs[at].left_len, &end);
        indexes[1] = index_of_key(held->keys, pairs[at].right, pairs[at].right_len, &end);
        memcpy(held->window + at * sizeof indexes, indexes, sizeof indexes);
    }
    jvalue arguments[] = {{.i = (jint)taken}, {.i = first_new}, {.i = (jint)(end - held->window)}};
    (*env)->CallVoidMethodA(env, held->callbacks, compare_method, arguments);
    if (failed(env)) return 0;
    for (size_t at = 0; at < taken; at++) {
        jint order;
        memcpy(&order, held->window + 2 * at * sizeof order, sizeof order);
        orders[at] = order;
    }
    return taken;
}

static int32_t compare_pairs(void *user_data, const cutdeck_pair *pairs, size_t count, uint32_t flags, int64_t *orders,
                             cutdeck_reply *reply) {
    held_options *held = user_data;
    JNIEnv *env = attach();
    if (!env) return 1;
    if (!held->keys && !(held->keys = calloc(1, sizeof *held->keys))) {
        throw_out_of_memory(env);
        return fail(env, held, reply);
    }
    if (!(flags & CUTDECK_PAIRS_CONTINUED)) clear_keys(held->keys);
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = compare_some(env, held, pairs + done, count - done, orders + done);
        if (!taken) return fail(env, held, reply);
    }
    return 0;
}

// Runs on the thread that called the task, millions of times. Each JNI function costs about as much as
// a step of a combiner, so Java makes the arrays, and there is no frame of local references.
static int32_t call_java(held_options *held, jint step, cutdeck_bytes left, cutdeck_bytes right,
                         cutdeck_reply *reply) {
    JNIEnv *env = attach();
    if (!env) return 1;
    if (!fit_window(env, held, left.len + right.len)) return fail(env, held, reply);
    if (left.len) memcpy(held->window, left.data, left.len);
    if (right.len) memcpy(held->window + left.len, right.data, right.len);
    jvalue arguments[] = {{.i = step}, {.i = (jint)left.len}, {.i = (jint)right.len}};
    jint answer = (*env)->CallIntMethodA(env, held->callbacks, combine_method, arguments);
    if (failed(env)) return fail(env, held, reply);
    if (!fit_window(env, held, (size_t)answer)) return fail(env, held, reply);
    *reply = (cutdeck_reply){.data = held->window, .len = (size_t)answer};
    return 0;
}

#define CALLBACK(name, step)                                                                                    \
    static int32_t name(void *held, const uint8_t *left, size_t left_len, const uint8_t *right,                \
                        size_t right_len, cutdeck_reply *reply) {                                               \
        return call_java(held, step, (cutdeck_bytes){left, left_len}, (cutdeck_bytes){right, right_len}, reply); \
    }

CALLBACK(create_combiner, org_cutdeck_Callbacks_CREATE)
CALLBACK(merge_value, org_cutdeck_Callbacks_MERGE_VALUE)
CALLBACK(merge_combiners, org_cutdeck_Callbacks_MERGE_COMBINED)

METHOD(jlong, Callbacks, create, jboolean host_memory, jboolean map_order, jboolean compares, jboolean combines) {
    held_options *held = allocate(env, sizeof *held);
    if (!held) return 0;
    *held = (held_options){
        .options = {
            .struct_size = sizeof held->options,
            .flags = (host_memory ? CUTDECK_TASK_HOST_MEMORY : 0) | (map_order ? CUTDECK_TASK_MAP_ORDER : 0),
            .user_data = held,
            .compare_pairs = compares ? compare_pairs : NULL,
            .create_combiner = combines ? create_combiner : NULL,
            .merge_value = combines ? merge_value : NULL,
            .merge_combiners = combines ? merge_combiners : NULL,
        },
        .callbacks = compares || combines ? keep_object(env, owner) : NULL,
    };
    if (!failed(env)) return ADDRESS(held);
    free(held);
    return 0;
}

METHOD(void, Callbacks, free, jlong address) {
    held_options *held = POINTER(address);
    if (held->callbacks) (*env)->DeleteGlobalRef(env, held->callbacks);
    free(held->keys);
    free(held);
}

static void wake(void *number) {
    JNIEnv *env = enter();
    if (!env) return;
    (*env)->CallStaticVoidMethod(env, reader_class, wake_method, ADDRESS(number));
    leave_printing(env);
}

METHOD(void, Reader, setWaker, jlong self, jlong number) {
    CALL(reader_set_waker, POINTER(self), wake, POINTER(number));
}

static void log_line(void *listener, uint32_t level, const char *target, const char *message) {
    JNIEnv *env = enter();
    if (!env) return;
    jbyteArray source = new_bytes(env, target, strlen(target)), text = new_bytes(env, message, strlen(message));
    if (text) (*env)->CallStaticVoidMethod(env, cutdeck_class, deliver_method, listener, level, source, text);
    leave_printing(env);
}

// Keeps the listener that is now in use, and drops the other.
static void settle_listener(JNIEnv *env, int32_t status, jobject offered) {
    jobject unused = status == CUTDECK_OK ? log_listener : offered;
    if (status == CUTDECK_OK) log_listener = offered;
    if (unused) (*env)->DeleteGlobalRef(env, unused);
}

METHOD(void, Cutdeck, logTo0, jint level, jobject listener) {
    jobject kept = keep_object(env, listener);
    settle_listener(env, CALL(log_to_callback, (uint32_t)level, log_line, kept), kept);
}

METHOD(void, Cutdeck, logToStderr0) {
    cutdeck_error *error = NULL;
    settle_listener(env, cutdeck_log_to_stderr(&error), NULL);
    throw_and_free(env, error);
}

METHOD(jint, Cutdeck, version0) { return (jint)cutdeck_version(); }
