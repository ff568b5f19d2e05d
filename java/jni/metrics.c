// The metrics system, registries and metrics.
#include "metrics_callbacks.h"
#include "org_cutdeck_Metric.h"
#include "org_cutdeck_MetricsSystem.h"
#include "org_cutdeck_Registry.h"

METHOD(void, Metric, update, jlong self, jlong value) { CALL(metric_update, POINTER(self), value); }

METHOD(void, Metric, free, jlong self) { cutdeck_metric_free(POINTER(self)); }

METHOD(jlong, Registry, create) {
    cutdeck_registry *registry = NULL;
    CALL(registry_new, &registry);
    return ADDRESS(registry);
}

METHOD(jlong, Registry, metric, jlong self, jint type, jbyteArray name_array) {
    BYTES(name, name_array);
    cutdeck_metric *metric = NULL;
    CALL(registry_metric, POINTER(self), (uint32_t)type, TEXT(name), &metric);
    return ADDRESS(metric);
}

METHOD(void, Registry, gauge, jlong self, jbyteArray name_array, jobject supplier) {
    BYTES(name, name_array);
    CALL(registry_gauge, POINTER(self), TEXT(name), read_gauge, keep_object(env, supplier), release_object);
}

METHOD(void, Registry, remove, jlong self, jbyteArray name_array) {
    BYTES(name, name_array);
    CALL(registry_remove, POINTER(self), TEXT(name));
}

METHOD(void, Registry, destroy, jlong self) { cutdeck_registry_free(POINTER(self)); }

METHOD(jlong, MetricsSystem, create, jbyteArray instance_array, jlong options) {
    BYTES(instance, instance_array);
    cutdeck_metrics *metrics = NULL;
    CALL(metrics_new, TEXT(instance), POINTER(options), &metrics);
    return ADDRESS(metrics);
}

METHOD(void, MetricsSystem, follow, jlong self, jlong manager) {
    CALL(metrics_follow, POINTER(self), POINTER(manager));
}

METHOD(void, MetricsSystem, defineSink, jlong self, jbyteArray name_array, jobject java_class) {
    BYTES(name, name_array);
    cutdeck_sink_class sink_class = sink_class_of(env, java_class);
    CALL(metrics_define_sink, POINTER(self), TEXT(name), &sink_class);
}

METHOD(void, MetricsSystem, defineSource, jlong self, jbyteArray name_array, jobject java_class) {
    BYTES(name, name_array);
    CALL(metrics_define_source, POINTER(self), TEXT(name), fill_source, keep_object(env, java_class), release_object);
}

METHOD(void, MetricsSystem, registerSource, jlong self, jbyteArray name_array, jlong registry) {
    BYTES(name, name_array);
    CALL(metrics_register_source, POINTER(self), TEXT(name), POINTER(registry));
}

METHOD(void, MetricsSystem, removeSource, jlong self, jbyteArray name_array) {
    BYTES(name, name_array);
    CALL(metrics_remove_source, POINTER(self), TEXT(name));
}

METHOD(jbyteArray, MetricsSystem, start, jlong self) {
    cutdeck_bytes warnings = {0};
    CALL(metrics_start, POINTER(self), &warnings);
    return take_bytes(env, &warnings);
}

METHOD(void, MetricsSystem, addSink, jlong self, jbyteArray name_array, jlong period_millis, jobject java_class) {
    BYTES(name, name_array);
    cutdeck_sink_class sink_class = sink_class_of(env, java_class);
    CALL(metrics_add_sink, POINTER(self), TEXT(name), (uint64_t)period_millis, &sink_class);
}

METHOD(jint, MetricsSystem, port, jlong self) {
    uint16_t port = 0;
    CALL(metrics_port, POINTER(self), &port);
    return port;
}

METHOD(void, MetricsSystem, report, jlong self) { CALL(metrics_report, POINTER(self)); }

METHOD(void, MetricsSystem, read, jlong self, jobject readings) {
    CALL(metrics_read, POINTER(self), collect_report, readings);
}

METHOD(void, MetricsSystem, taskStarted, jlong self) { CALL(metrics_task_started, POINTER(self)); }

// Copies a Java array over a struct's 64-bit fields, from the one at `offset` on.
static void copy_figures(JNIEnv *env, jlongArray figures, void *report, size_t offset) {
    if (failed(env)) return;
    (*env)->GetLongArrayRegion(env, figures, 0, (*env)->GetArrayLength(env, figures), (jlong *)((char *)report + offset));
}

METHOD(void, MetricsSystem, taskEnded, jlong self, jboolean task_failed, jlongArray figures) {
    cutdeck_task_report report = {.struct_size = sizeof report, .flags = task_failed ? CUTDECK_REPORT_FAILED : 0};
    copy_figures(env, figures, &report, offsetof(cutdeck_task_report, run_nanos));
    CALL(metrics_task_ended, POINTER(self), &report);
}

METHOD(void, MetricsSystem, poolSize, jlong self, jlong size, jlong max_size) {
    CALL(metrics_pool_size, POINTER(self), (uint64_t)size, (uint64_t)max_size);
}

METHOD(void, MetricsSystem, fileSystemUsed, jlong self, jbyteArray scheme_array, jlongArray figures) {
    BYTES(scheme, scheme_array);
    cutdeck_file_system_report report = {.struct_size = sizeof report};
    copy_figures(env, figures, &report, offsetof(cutdeck_file_system_report, read_bytes));
    CALL(metrics_file_system_used, POINTER(self), TEXT(scheme), &report);
}

METHOD(void, MetricsSystem, stop, jlong self) { CALL(metrics_stop, POINTER(self)); }

METHOD(void, MetricsSystem, free, jlong self) { cutdeck_metrics_free(POINTER(self)); }
