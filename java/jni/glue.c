// Loading, threads, errors, and copies between Java arrays and C memory.
#include "glue.h"

#include <pthread.h>

// Enough local references for any one callback.
#define FRAME 8

static JavaVM *java_vm;
// Set on the threads that `attach` attached.
static pthread_key_t attached;
static jclass exception_class, fetch_failed_class;
static jmethodID exception_of, fetch_failed_new;

static void detach(void *unused) { (*java_vm)->DetachCurrentThread(java_vm); }

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *vm, void *reserved) {
    JNIEnv *env;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8) != JNI_OK) return JNI_ERR;
    java_vm = vm;
    if (pthread_key_create(&attached, detach) != 0) return JNI_ERR;
    exception_class = keep_class(env, "org/cutdeck/CutdeckException");
    exception_of = find_static_method(env, exception_class, "of", "(I[B)Lorg/cutdeck/CutdeckException;");
    fetch_failed_class = keep_class(env, "org/cutdeck/CutdeckException$FetchFailed");
    fetch_failed_new = find_method(env, fetch_failed_class, "<init>", "([B[BIJII)V");
    bind_batches(env);
    bind_callbacks(env);
    bind_metrics(env);
    return failed(env) ? JNI_ERR : JNI_VERSION_1_8;
}

jobject keep_object(JNIEnv *env, jobject object) {
    jobject kept = failed(env) ? NULL : (*env)->NewGlobalRef(env, object);
    if (!kept) throw_out_of_memory(env);
    return kept;
}

jclass keep_class(JNIEnv *env, const char *name) {
    return failed(env) ? NULL : keep_object(env, (*env)->FindClass(env, name));
}

jmethodID find_method(JNIEnv *env, jclass owner, const char *name, const char *signature) {
    return failed(env) ? NULL : (*env)->GetMethodID(env, owner, name, signature);
}

jmethodID find_static_method(JNIEnv *env, jclass owner, const char *name, const char *signature) {
    return failed(env) ? NULL : (*env)->GetStaticMethodID(env, owner, name, signature);
}

jfieldID find_field(JNIEnv *env, jclass owner, const char *name, const char *signature) {
    return failed(env) ? NULL : (*env)->GetFieldID(env, owner, name, signature);
}

// A thread stays attached until it ends, since attaching costs far more than a callback.
JNIEnv *attach(void) {
    JNIEnv *env;
    if ((*java_vm)->GetEnv(java_vm, (void **)&env, JNI_VERSION_1_8) == JNI_OK) return env;
    JavaVMAttachArgs thread = {JNI_VERSION_1_8, "cutdeck-callback", NULL};
    if ((*java_vm)->AttachCurrentThreadAsDaemon(java_vm, (void **)&env, &thread) != JNI_OK) return NULL;
    pthread_setspecific(attached, env);
    return env;
}

JNIEnv *enter(void) {
    JNIEnv *env = attach();
    if (!env || (*env)->PushLocalFrame(env, FRAME) == JNI_OK) return env;
    (*env)->ExceptionClear(env);
    return NULL;
}

void leave_printing(JNIEnv *env) {
    if (failed(env)) (*env)->ExceptionDescribe(env);
    (*env)->PopLocalFrame(env, NULL);
}

static jobject new_exception(JNIEnv *env, const cutdeck_error *error) {
    const char *text = cutdeck_error_message(error);
    jbyteArray message = new_bytes(env, text, strlen(text));
    cutdeck_failed_block block = {.struct_size = sizeof block};
    if (cutdeck_error_block(error, &block) != CUTDECK_OK) {
        jint status = cutdeck_error_status(error);
        return message ? (*env)->CallStaticObjectMethod(env, exception_class, exception_of, status, message) : NULL;
    }
    jbyteArray location = new_bytes(env, block.location, block.location_len);
    if (!location) return NULL;
    return (*env)->NewObject(env, fetch_failed_class, fetch_failed_new, message, location, (jint)block.shuffle_id,
                             (jlong)block.map_id, (jint)block.map_index, (jint)block.partition);
}

void throw_and_free(JNIEnv *env, cutdeck_error *error) {
    if (!error) return;
    jobject exception = new_exception(env, error);
    if (!failed(env)) (*env)->Throw(env, exception);
    cutdeck_error_free(error);
}

void throw_out_of_memory(JNIEnv *env) {
    if (failed(env)) return;
    jclass error = (*env)->FindClass(env, "java/lang/OutOfMemoryError");
    if (error) (*env)->ThrowNew(env, error, "cutdeck cannot allocate native memory");
}

void *allocate(JNIEnv *env, size_t size) {
    if (failed(env)) return NULL;
    void *memory = malloc(size ? size : 1);
    if (!memory) throw_out_of_memory(env);
    return memory;
}

void free_scratch(void *variable) {
    void *memory;
    memcpy(&memory, variable, sizeof memory);
    free(memory);
}

cutdeck_bytes copy_bytes(JNIEnv *env, jbyteArray array) {
    jsize len = failed(env) ? 0 : (*env)->GetArrayLength(env, array);
    void *data = allocate(env, (size_t)len);
    if (data) (*env)->GetByteArrayRegion(env, array, 0, len, data);
    return (cutdeck_bytes){data, (size_t)len};
}

void free_copy(cutdeck_bytes *bytes) { free((void *)bytes->data); }

// The length of a new array. A size too large for an array becomes a length for which the JVM throws.
static jsize array_length(size_t count) { return count > INT32_MAX ? INT32_MAX : (jsize)count; }

jbyteArray new_bytes(JNIEnv *env, const void *data, size_t len) {
    jbyteArray array = failed(env) ? NULL : (*env)->NewByteArray(env, array_length(len));
    if (array && len) (*env)->SetByteArrayRegion(env, array, 0, (jsize)len, data);
    return array;
}

jbyteArray take_bytes(JNIEnv *env, cutdeck_bytes *bytes) {
    jbyteArray array = new_bytes(env, bytes->data, bytes->len);
    cutdeck_bytes_free(bytes);
    return array;
}

jlongArray new_longs(JNIEnv *env, const void *values, size_t count) {
    jlongArray array = failed(env) ? NULL : (*env)->NewLongArray(env, array_length(count));
    set_longs(env, array, values, count);
    return array;
}

void set_longs(JNIEnv *env, jlongArray array, const void *values, size_t count) {
    if (!failed(env)) (*env)->SetLongArrayRegion(env, array, 0, (jsize)count, values);
}
