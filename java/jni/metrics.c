// The metrics system, registries and metrics.
#include "metrics_callbacks.h"
#include "org_cutdeck_Metric.h"
#include "org_cutdeck_MetricsSystem.h"
#include "org_cutdeck_Registry.h"

#define METHOD(type, name, ...) JNIEXPORT type JNICALL Java_org_cutdeck_##name(JNIEnv *env, jobject owner, __VA_ARGS__)
#define SYSTEM(type, name, ...) METHOD(type, MetricsSystem_##name, __VA_ARGS__)

METHOD(void, Metric_update, jlong self, jlong value) { CALL(metric_update, POINTER(self), value); }

METHOD(void, Metric_free, jlong self) { cutdeck_metric_free(POINTER(self)); }

JNIEXPORT jlong JNICALL Java_org_cutdeck_Registry_create(JNIEnv *env, jclass owner) {
    cutdeck_registry *registry = NULL;
    CALL(registry_new, &registry);
    return ADDRESS(registry);
}

METHOD(jlong, Registry_metric, jlong self, jint type, jbyteArray name_array) {
    BYTES(name, name_array);
    cutdeck_metric *metric = NULL;
    CALL(registry_metric, POINTER(self), (uint32_t)type, TEXT(name), &metric);
    return ADDRESS(metric);
}

METHOD(void, Registry_gauge, jlong self, jbyteArray name_array, jobject supplier) {
    BYTES(name, name_array);
    CALL(registry_gauge, POINTER(self), TEXT(name), read_gauge, keep_object(env, supplier), release_object);
}

METHOD(void, Registry_remove, jlong self, jbyteArray name_array) {
    BYTES(name, name_array);
    CALL(registry_remove, POINTER(self), TEXT(name));
}

METHOD(void, Registry_destroy, jlong self) { cutdeck_registry_free(POINTER(self)); }

SYSTEM(jlong, create, jbyteArray instance_array, jlong options) {
    BYTES(instance, instance_array);
    cutdeck_metrics *metrics = NULL;
    CALL(metrics_new, TEXT(instance), POINTER(options), &metrics);
    return ADDRESS(metrics);
}

SYSTEM(void, follow, jlong self, jlong manager) { CALL(metrics_follow, POINTER(self), POINTER(manager)); }

SYSTEM(void, defineSink, jlong self, jbyteArray name_array, jobject java_class) {
    BYTES(name, name_array);
    cutdeck_sink_class sink_class = sink_class_of(env, java_class);
    CALL(metrics_define_sink, POINTER(self), TEXT(name), &sink_class);
}

SYSTEM(void, defineSource, jlong self, jbyteArray name_array, jobject java_class) {
    BYTES(name, name_array);
    CALL(metrics_define_source, POINTER(self), TEXT(name), fill_source, keep_object(env, java_class), release_object);
}

SYSTEM(void, registerSource, jlong self, jbyteArray name_array, jlong registry) {
    BYTES(name, name_array);
    CALL(metrics_register_source, POINTER(self), TEXT(name), POINTER(registry));
}

SYSTEM(void, removeSource, jlong self, jbyteArray name_array) {
    BYTES(name, name_array);
    CALL(metrics_remove_source, POINTER(self), TEXT(name));
}

SYSTEM(jbyteArray, start, jlong self) {
    cutdeck_bytes warnings = {0};
    CALL(metrics_start, POINTER(self), &warnings);
    return take_bytes(env, &warnings);
}

SYSTEM(void, addSink, jlong self, jbyteArray name_array, jlong period_millis, jobject java_class) {
    BYTES(name, name_array);
    cutdeck_sink_class sink_class = sink_class_of(env, java_class);
    CALL(metrics_add_sink, POINTER(self), TEXT(name), (uint64_t)period_millis, &sink_class);
}

SYSTEM(jint, port, jlong self) {
    uint16_t port = 0;
    CALL(metrics_port, POINTER(self), &port);
    return port;
}

SYSTEM(void, report, jlong self) { CALL(metrics_report, POINTER(self)); }

SYSTEM(void, read, jlong self, jobject readings) { CALL(metrics_read, POINTER(self), collect_report, readings); }

SYSTEM(void, taskStarted, jlong self) { CALL(metrics_task_started, POINTER(self)); }

// Copies a Java array over a struct's 64-bit fields, from the one at `offset` on.
static void copy_figures(JNIEnv *env, jlongArray figures, void *report, size_t offset) {
    if (failed(env)) return;
    (*env)->GetLongArrayRegion(env, figures, 0, (*env)->GetArrayLength(env, figures), (jlong *)((char *)report + offset));
}

SYSTEM(void, taskEnded, jlong self, jboolean task_failed, jlongArray figures) {
    cutdeck_task_report report = {.struct_size = sizeof report, .flags = task_failed ? CUTDECK_REPORT_FAILED : 0};
    copy_figures(env, figures, &report, offsetof(cutdeck_task_report, run_nanos));
    CALL(metrics_task_ended, POINTER(self), &report);
}

SYSTEM(void, poolSize, jlong self, jlong size, jlong max_size) {
    CALL(metrics_pool_size, POINTER(self), (uint64_t)size, (uint64_t)max_size);
}

SYSTEM(void, fileSystemUsed, jlong self, jbyteArray scheme_array, jlongArray figures) {
    BYTES(scheme, scheme_array);
    cutdeck_file_system_report report = {.struct_size = sizeof report};
    copy_figures(env, figures, &report, offsetof(cutdeck_file_system_report, read_bytes));
    CALL(metrics_file_system_used, POINTER(self), TEXT(scheme), &report);
}

SYSTEM(void, stop, jlong self) { CALL(metrics_stop, POINTER(self)); }

SYSTEM(void, free, jlong self) { cutdeck_metrics_free(POINTER(self)); }
