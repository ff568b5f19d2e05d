// Calls from the metrics system back into Java, mostly on cutdeck's own threads.
#include "metrics_callbacks.h"

#include <pthread.h>

// Enough local references for any one option or reading.
#define FRAME 8
#define STATIC(type, method, ...) (*env)->CallStatic##type##Method(env, callbacks, method, __VA_ARGS__)

static jclass callbacks;
static jmethodID read_gauge_method, new_map, put_option, put_reading, open_sink_method, fill_source_method, describe;
static jmethodID report_method, close_method;
// Each thread's last text for cutdeck to copy.
static pthread_key_t lent_text;

void bind_metrics(JNIEnv *env) {
    if (pthread_key_create(&lent_text, free) != 0) throw_out_of_memory(env);
    callbacks = keep_class(env, "org/cutdeck/MetricsCallbacks");
    read_gauge_method = find_static_method(env, callbacks, "readGauge", "(Ljava/util/function/Supplier;[J)[B");
    new_map = find_static_method(env, callbacks, "newMap", "()Ljava/util/Map;");
    put_option = find_static_method(env, callbacks, "putOption", "(Ljava/util/Map;[B[B)V");
    put_reading = find_static_method(env, callbacks, "putReading", "(Ljava/util/Map;[B[J[D[J[B)V");
    open_sink_method = find_static_method(env, callbacks, "openSink",
                                          "(Lorg/cutdeck/MetricsSystem$SinkClass;Ljava/util/Map;)Lorg/cutdeck/Sink;");
    fill_source_method =
        find_static_method(env, callbacks, "fillSource", "(Lorg/cutdeck/MetricsSystem$SourceClass;Ljava/util/Map;J)V");
    describe = find_static_method(env, callbacks, "describe", "(Ljava/lang/Throwable;)[B");
    jclass sink = keep_class(env, "org/cutdeck/Sink");
    report_method = find_method(env, sink, "report", "(Ljava/util/Map;)V");
    close_method = find_method(env, sink, "close", "()V");
}

// A copy that lasts until this thread's next.
static cutdeck_bytes lend(JNIEnv *env, jbyteArray array) {
    cutdeck_bytes copy = copy_bytes(env, array);
    free(pthread_getspecific(lent_text));
    pthread_setspecific(lent_text, copy.data);
    return copy.data ? copy : (cutdeck_bytes){0};
}

// Ends a callback and gives its code. An exception becomes the reply's message.
static int32_t leave(JNIEnv *env, cutdeck_reply *reply) {
    jthrowable thrown = (*env)->ExceptionOccurred(env);
    if (thrown) {
        (*env)->ExceptionClear(env);
        cutdeck_bytes message = lend(env, STATIC(Object, describe, thrown));
        (*env)->ExceptionClear(env);
        *reply = (cutdeck_reply){.data = message.data, .len = message.len};
    }
    (*env)->PopLocalFrame(env, NULL);
    return thrown != NULL;
}

void release_object(void *object) {
    JNIEnv *env = attach();
    if (env) (*env)->DeleteGlobalRef(env, object);
}

void read_gauge(void *supplier, cutdeck_value *value) {
    JNIEnv *env = enter();
    if (!env) return;
    jlong out[2] = {0};
    jlongArray array = new_longs(env, out, 2);
    cutdeck_bytes text = lend(env, array ? STATIC(Object, read_gauge_method, supplier, array) : NULL);
    if (!failed(env)) (*env)->GetLongArrayRegion(env, array, 0, 2, out);
    *value = (cutdeck_value){
        .value_type = (uint32_t)out[0], .integer = out[1], .text = (const char *)text.data, .text_len = text.len};
    memcpy(&value->real, &out[1], sizeof value->real);
    cutdeck_reply failure = {0};
    if (leave(env, &failure)) *value = (cutdeck_value){0};
}

static jobject options_of(JNIEnv *env, const cutdeck_section *section) {
    jobject map = (*env)->CallStaticObjectMethod(env, callbacks, new_map);
    for (size_t i = 0; i < section->count && !failed(env) && (*env)->PushLocalFrame(env, FRAME) == JNI_OK; i++) {
        jbyteArray option = new_bytes(env, section->options[i], strlen(section->options[i]));
        jbyteArray value = new_bytes(env, section->values[i], strlen(section->values[i]));
        if (value) STATIC(Void, put_option, map, option, value);
        (*env)->PopLocalFrame(env, NULL);
    }
    return map;
}

int32_t fill_source(void *source_class, const cutdeck_section *section, cutdeck_registry *registry,
                    cutdeck_reply *reply) {
    JNIEnv *env = enter();
    if (!env) return 1;
    jobject options = options_of(env, section);
    if (!failed(env)) STATIC(Void, fill_source_method, source_class, options, ADDRESS(registry));
    return leave(env, reply);
}

// Packs a reading as the constructor of Reading expects.
static void add_reading(JNIEnv *env, jobject map, const cutdeck_reading *from) {
    jlong integers[] = {from->metric_type, from->value.value_type, from->value.integer, from->count, from->min, from->max};
    jdouble reals[13] = {from->value.real, from->mean, from->std_dev, from->mean_rate};
    memcpy(reals + 4, from->moving_rates, sizeof from->moving_rates);
    memcpy(reals + 7, from->percentiles, sizeof from->percentiles);
    jbyteArray name = new_bytes(env, from->name, from->name_len);
    jbyteArray text = new_bytes(env, from->value.text, from->value.text_len);
    jlongArray integer_array = new_longs(env, integers, 6), sample = new_longs(env, from->sample, from->sample_len);
    jdoubleArray real_array = failed(env) ? NULL : (*env)->NewDoubleArray(env, 13);
    if (real_array) (*env)->SetDoubleArrayRegion(env, real_array, 0, 13, reals);
    if (!failed(env)) STATIC(Void, put_reading, map, name, integer_array, real_array, sample, text);
}

static void add_readings(JNIEnv *env, jobject map, const cutdeck_report *report) {
    for (size_t i = 0; i < report->count && !failed(env) && (*env)->PushLocalFrame(env, FRAME) == JNI_OK; i++) {
        add_reading(env, map, report->readings[i]);
        (*env)->PopLocalFrame(env, NULL);
    }
}

int32_t collect_report(void *map, const cutdeck_report *report, cutdeck_reply *reply) {
    JNIEnv *env = enter();
    if (!env) return 1;
    add_readings(env, map, report);
    return leave(env, reply);
}

static int32_t open_sink(void *sink_class, const cutdeck_section *section, void **sink, cutdeck_reply *reply) {
    JNIEnv *env = enter();
    if (!env) return 1;
    jobject options = options_of(env, section);
    if (!failed(env)) *sink = keep_object(env, STATIC(Object, open_sink_method, sink_class, options));
    return leave(env, reply);
}

static int32_t report_to_sink(void *sink, const cutdeck_report *report, cutdeck_reply *reply) {
    JNIEnv *env = enter();
    if (!env) return 1;
    jobject map = (*env)->CallStaticObjectMethod(env, callbacks, new_map);
    add_readings(env, map, report);
    if (!failed(env)) (*env)->CallVoidMethod(env, sink, report_method, map);
    return leave(env, reply);
}

static void close_sink(void *sink) {
    JNIEnv *env = enter();
    if (!env) return;
    (*env)->CallVoidMethod(env, sink, close_method);
    leave_printing(env);
    release_object(sink);
}

cutdeck_sink_class sink_class_of(JNIEnv *env, jobject sink_class) {
    return (cutdeck_sink_class){
        .struct_size = sizeof(cutdeck_sink_class),
        .user_data = keep_object(env, sink_class),
        .open = open_sink,
        .report = report_to_sink,
        .close = close_sink,
        .release = release_object,
    };
}
