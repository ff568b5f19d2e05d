// Calls from cutdeck back into Java: comparators, combiners, wakers and the log.
#include "glue.h"
#include "org_cutdeck_Callbacks.h"
#include "org_cutdeck_Cutdeck.h"
#include "org_cutdeck_Reader.h"

// Enough local references for any one callback.
#define FRAME 8

static jclass cutdeck_class, reader_class;
static jmethodID compare_method, combine_method, failed_method, deliver_method, wake_method;
static jobject log_listener;

typedef struct {
    cutdeck_task_options options;
    jobject callbacks;
    // The combiner's last result, which cutdeck copies before the next callback.
    cutdeck_bytes result;
} held_options;

void bind_callbacks(JNIEnv *env) {
    jclass callbacks = keep_class(env, "org/cutdeck/Callbacks");
    compare_method = find_method(env, callbacks, "compare", "([B[B)I");
    combine_method = find_method(env, callbacks, "combine", "(I[B[B)[B");
    failed_method = find_method(env, callbacks, "failed", "(Ljava/lang/Throwable;)V");
    reader_class = keep_class(env, "org/cutdeck/Reader");
    wake_method = find_static_method(env, reader_class, "wake", "(J)V");
}

void bind_logging(JNIEnv *env) {
    cutdeck_class = keep_class(env, "org/cutdeck/Cutdeck");
    deliver_method = find_static_method(env, cutdeck_class, "deliver", "(Lorg/cutdeck/Cutdeck$LogListener;I[B[B)V");
}

// Hands a pending exception to Java to keep, so that none is pending while cutdeck goes on.
static int32_t report_failure(JNIEnv *env, held_options *held, cutdeck_reply *reply) {
    static const char message[] = "it threw an exception";
    jthrowable thrown = (*env)->ExceptionOccurred(env);
    if (!thrown) return 0;
    (*env)->ExceptionClear(env);
    (*env)->CallVoidMethod(env, held->callbacks, failed_method, thrown);
    (*env)->ExceptionClear(env);
    (*env)->DeleteLocalRef(env, thrown);
    *reply = (cutdeck_reply){.data = (const uint8_t *)message, .len = sizeof message - 1};
    return 1;
}

// `step` is a step of the combiner, or negative for the comparator.
static int32_t call_java(held_options *held, jint step, cutdeck_bytes left, cutdeck_bytes right,
                         cutdeck_reply *reply) {
    JNIEnv *env;
    if ((*java_vm)->GetEnv(java_vm, (void **)&env, JNI_VERSION_1_8) != JNI_OK) return 1;
    if ((*env)->PushLocalFrame(env, FRAME) != JNI_OK) return report_failure(env, held, reply);
    jbyteArray first = new_bytes(env, left.data, left.len), second = new_bytes(env, right.data, right.len);
    if (!failed(env) && step < 0) {
        reply->order = (*env)->CallIntMethod(env, held->callbacks, compare_method, first, second);
    } else if (!failed(env)) {
        jbyteArray combined = (*env)->CallObjectMethod(env, held->callbacks, combine_method, step, first, second);
        free_copy(&held->result);
        held->result = copy_bytes(env, combined);
        *reply = (cutdeck_reply){.data = held->result.data, .len = held->result.len};
    }
    (*env)->PopLocalFrame(env, NULL);
    return report_failure(env, held, reply);
}

#define CALLBACK(name, step)                                                                                    \
    static int32_t name(void *held, const uint8_t *left, size_t left_len, const uint8_t *right,                \
                        size_t right_len, cutdeck_reply *reply) {                                               \
        return call_java(held, step, (cutdeck_bytes){left, left_len}, (cutdeck_bytes){right, right_len}, reply); \
    }

CALLBACK(compare, -1)
CALLBACK(create_combiner, org_cutdeck_Callbacks_CREATE)
CALLBACK(merge_value, org_cutdeck_Callbacks_MERGE_VALUE)
CALLBACK(merge_combiners, org_cutdeck_Callbacks_MERGE_COMBINED)

JNIEXPORT jlong JNICALL Java_org_cutdeck_Callbacks_create(JNIEnv *env, jobject self, jboolean host_memory,
                                                          jboolean compares, jboolean combines) {
    held_options *held = allocate(env, sizeof *held);
    if (!held) return 0;
    *held = (held_options){
        .options = {
            .struct_size = sizeof held->options,
            .flags = host_memory ? CUTDECK_TASK_HOST_MEMORY : 0,
            .user_data = held,
            .compare = compares ? compare : NULL,
            .create_combiner = combines ? create_combiner : NULL,
            .merge_value = combines ? merge_value : NULL,
            .merge_combiners = combines ? merge_combiners : NULL,
        },
        .callbacks = compares || combines ? (*env)->NewGlobalRef(env, self) : NULL,
    };
    return ADDRESS(held);
}

JNIEXPORT void JNICALL Java_org_cutdeck_Callbacks_free(JNIEnv *env, jclass owner, jlong address) {
    held_options *held = POINTER(address);
    if (held->callbacks) (*env)->DeleteGlobalRef(env, held->callbacks);
    free_copy(&held->result);
    free(held);
}

// Runs `work` on a thread that the JVM may not know. A listener's failure must not fail cutdeck's work.
static void on_any_thread(void (*work)(JNIEnv *env, void *argument), void *argument) {
    JNIEnv *env;
    bool attached = (*java_vm)->GetEnv(java_vm, (void **)&env, JNI_VERSION_1_8) == JNI_OK;
    if (!attached && (*java_vm)->AttachCurrentThreadAsDaemon(java_vm, (void **)&env, NULL) != JNI_OK) return;
    if (!failed(env)) {
        if ((*env)->PushLocalFrame(env, FRAME) == JNI_OK) {
            work(env, argument);
            (*env)->PopLocalFrame(env, NULL);
        }
        // This prints the exception, and clears it.
        if (failed(env)) (*env)->ExceptionDescribe(env);
    }
    if (!attached) (*java_vm)->DetachCurrentThread(java_vm);
}

static void wake_reader(JNIEnv *env, void *number) {
    (*env)->CallStaticVoidMethod(env, reader_class, wake_method, ADDRESS(number));
}

static void wake(void *number) { on_any_thread(wake_reader, number); }

JNIEXPORT void JNICALL Java_org_cutdeck_Reader_setWaker(JNIEnv *env, jclass owner, jlong self, jlong number) {
    CALL(reader_set_waker, POINTER(self), wake, POINTER(number));
}

typedef struct {
    jobject listener;
    uint32_t level;
    const char *target, *message;
} line;

static void deliver_line(JNIEnv *env, void *argument) {
    const line *it = argument;
    jbyteArray target = new_bytes(env, it->target, strlen(it->target));
    jbyteArray text = new_bytes(env, it->message, strlen(it->message));
    if (text) (*env)->CallStaticVoidMethod(env, cutdeck_class, deliver_method, it->listener, it->level, target, text);
}

static void log_line(void *listener, uint32_t level, const char *target, const char *message) {
    on_any_thread(deliver_line, &(line){listener, level, target, message});
}

// Keeps the listener that is now in use, and drops the other.
static void settle_listener(JNIEnv *env, int32_t status, jobject offered) {
    jobject unused = status == CUTDECK_OK ? log_listener : offered;
    if (status == CUTDECK_OK) log_listener = offered;
    if (unused) (*env)->DeleteGlobalRef(env, unused);
}

JNIEXPORT void JNICALL Java_org_cutdeck_Cutdeck_logTo0(JNIEnv *env, jclass owner, jint level, jobject listener) {
    jobject kept = (*env)->NewGlobalRef(env, listener);
    settle_listener(env, CALL(log_to_callback, (uint32_t)level, log_line, kept), kept);
}

JNIEXPORT void JNICALL Java_org_cutdeck_Cutdeck_logToStderr0(JNIEnv *env, jclass owner) {
    cutdeck_error *error = NULL;
    settle_listener(env, cutdeck_log_to_stderr(&error), NULL);
    throw_and_free(env, error);
}

JNIEXPORT jint JNICALL Java_org_cutdeck_Cutdeck_version0(JNIEnv *env, jclass owner) { return (jint)cutdeck_version(); }
