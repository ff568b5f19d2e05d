// The callbacks of cutdeck.h that lead to a Java gauge, sink or source. Their data is a global reference.
#ifndef CUTDECK_METRICS_CALLBACKS_H
#define CUTDECK_METRICS_CALLBACKS_H

#include "glue.h"

void release_object(void *object);
// For a Supplier.
void read_gauge(void *supplier, cutdeck_value *value);
// For a MetricsSystem.SourceClass.
int32_t fill_source(void *source_class, const cutdeck_section *section, cutdeck_registry *registry,
                    cutdeck_reply *reply);
// For a Map, which gets the readings.
int32_t collect_report(void *map, const cutdeck_report *report, cutdeck_reply *reply);
cutdeck_sink_class sink_class_of(JNIEnv *env, jobject sink_class);

#endif
