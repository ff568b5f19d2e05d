// What the JNI functions share. Each turns Java arguments into C ones, calls one function of
// cutdeck.h, and turns a failure into an exception. The Java side has checked for null and closed
// objects. `javac -h` writes the prototypes, so a signature that differs does not compile.
//
// A helper that fails leaves an exception pending, and each does nothing while one is.
#ifndef CUTDECK_GLUE_H
#define CUTDECK_GLUE_H

#include <jni.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "cutdeck.h"

#define POINTER(address) ((void *)(intptr_t)(address))
#define ADDRESS(pointer) ((jlong)(intptr_t)(pointer))

// Calls cutdeck_FUNCTION with the arguments and an error, and gives its status. A failure is thrown.
#define CALL(function, ...)                                                    \
    __extension__({                                                            \
        cutdeck_error *error_ = NULL;                                          \
        int32_t status_ = CUTDECK_INVALID_STATE;                               \
        if (!failed(env)) status_ = cutdeck_##function(__VA_ARGS__, &error_); \
        throw_and_free(env, error_);                                           \
        status_;                                                               \
    })

// Defines the native method `name` of a class of the wrapper.
#define METHOD(type, Class, name, ...) \
    JNIEXPORT type JNICALL Java_org_cutdeck_##Class##_##name(JNIEnv *env, jobject owner, ##__VA_ARGS__)

// Declares `name`, a cutdeck_bytes copy of a Java byte array that lasts until the end of the scope.
#define BYTES(name, array) __attribute__((cleanup(free_copy))) cutdeck_bytes name = copy_bytes(env, array)
// A BYTES as the two arguments of a text.
#define TEXT(name) (const char *)(name).data, (name).len
// Declares `name`, an array of `count` items that lasts until the end of the scope.
#define SCRATCH(type, name, count) \
    __attribute__((cleanup(free_scratch))) type *name = allocate(env, (size_t)(count) * sizeof(type))

static inline bool failed(JNIEnv *env) { return (*env)->ExceptionCheck(env); }

// Does nothing for NULL.
void throw_and_free(JNIEnv *env, cutdeck_error *error);
void throw_out_of_memory(JNIEnv *env);
void *allocate(JNIEnv *env, size_t size);
void free_scratch(void *variable);
cutdeck_bytes copy_bytes(JNIEnv *env, jbyteArray array);
void free_copy(cutdeck_bytes *bytes);
jbyteArray new_bytes(JNIEnv *env, const void *data, size_t len);
// Makes a Java array of bytes that a call filled, and frees them.
jbyteArray take_bytes(JNIEnv *env, cutdeck_bytes *bytes);
jlongArray new_longs(JNIEnv *env, const void *values, size_t count);
void set_longs(JNIEnv *env, jlongArray array, const void *values, size_t count);
// A global reference.
jobject keep_object(JNIEnv *env, jobject object);
// A global reference to a class of the wrapper. Only for JNI_OnLoad, which sees the right class loader.
jclass keep_class(JNIEnv *env, const char *name);
jmethodID find_method(JNIEnv *env, jclass owner, const char *name, const char *signature);
jmethodID find_static_method(JNIEnv *env, jclass owner, const char *name, const char *signature);
jfieldID find_field(JNIEnv *env, jclass owner, const char *name, const char *signature);

// For a callback, on a thread that the JVM may not know yet. NULL if the JVM refuses it.
JNIEnv *attach(void);
// The same, with a frame of local references. The callback ends with PopLocalFrame and no exception pending.
JNIEnv *enter(void);
// Ends a callback that has no way to report an exception, and prints one.
void leave_printing(JNIEnv *env);

// A Java Batch as a cutdeck_batch. Offsets and partitions are always copies, so that no Java thread
// can change them once they are checked. Short copies go in `spare`, and the others are allocated.
typedef struct {
    cutdeck_batch batch;
    size_t spare_used, allocations;
    void *allocated[5];
    uint32_t spare[256];
} held_batch;

// A NULL batch holds nothing. `release_batch` follows, also after a failure.
void hold_batch(JNIEnv *env, jobject batch, held_batch *held);
void release_batch(held_batch *held);
// Describes a batch that a reader or decoder lent, for BatchBuffer.
void describe_lent(JNIEnv *env, const cutdeck_batch *batch, jlongArray lent);

// Each looks up what its file needs, for JNI_OnLoad.
void bind_batches(JNIEnv *env);
void bind_callbacks(JNIEnv *env);
void bind_metrics(JNIEnv *env);

#endif
