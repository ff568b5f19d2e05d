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

// Declares `name`, a cutdeck_bytes copy of a Java byte array that lasts until the end of the scope.
#define BYTES(name, array) __attribute__((cleanup(free_copy))) cutdeck_bytes name = copy_bytes(env, array)
// A BYTES as the two arguments of a text.
#define TEXT(name) (const char *)(name).data, (name).len
// Declares `name`, an array of `count` items that lasts until the end of the scope.
#define SCRATCH(type, name, count) \
    __attribute__((cleanup(free_scratch))) type *name = allocate(env, (size_t)(count) * sizeof(type))

extern JavaVM *java_vm;

static inline bool failed(JNIEnv *env) { return (*env)->ExceptionCheck(env); }

// Does nothing for NULL.
void throw_and_free(JNIEnv *env, cutdeck_error *error);
void *allocate(JNIEnv *env, size_t size);
void free_scratch(void *variable);
cutdeck_bytes copy_bytes(JNIEnv *env, jbyteArray array);
void free_copy(cutdeck_bytes *bytes);
jbyteArray new_bytes(JNIEnv *env, const void *data, size_t len);
// Makes a Java array of bytes that a call filled, and frees them.
jbyteArray take_bytes(JNIEnv *env, cutdeck_bytes *bytes);
jlongArray new_longs(JNIEnv *env, const void *values, size_t count);
void set_longs(JNIEnv *env, jlongArray array, const void *values, size_t count);
// A global reference to a class of the wrapper. Only for JNI_OnLoad, which sees the right class loader.
jclass keep_class(JNIEnv *env, const char *name);
jmethodID find_method(JNIEnv *env, jclass owner, const char *name, const char *signature);
jmethodID find_static_method(JNIEnv *env, jclass owner, const char *name, const char *signature);
jfieldID find_field(JNIEnv *env, jclass owner, const char *name, const char *signature);

// A Java Batch as a cutdeck_batch. Offsets and partitions are always copies, so that no Java thread
// can change them once they are checked.
typedef struct {
    cutdeck_batch batch;
    void *copies[5];
} held_batch;

void hold_batch(JNIEnv *env, jobject batch, held_batch *held);
void release_batch(held_batch *held);
// The bytes of a Column, or the first `most` of them if they must be copied. The caller frees `*copy`.
cutdeck_bytes column_bytes(JNIEnv *env, jobject column, size_t most, void **copy);
// Describes a batch that a reader or decoder lent, for BatchBuffer.
void describe_lent(JNIEnv *env, const cutdeck_batch *batch, jlongArray lent);

// Each looks up what its file needs, for JNI_OnLoad.
void bind_batches(JNIEnv *env);
void bind_callbacks(JNIEnv *env);
void bind_logging(JNIEnv *env);
void bind_metrics(JNIEnv *env);

#endif
