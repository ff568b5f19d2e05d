// The metrics system from C: a host's own sources and sinks, its task reports, and living in its process.
#include "records.h"

#include <pthread.h>

#define TEXT(text) text, CUTDECK_NUL_TERMINATED
// A metrics system for `worker`. The arguments are option keys and values, or NULL for none.
#define NEW_METRICS(...) metrics_with(__VA_ARGS__, (const char *)NULL)

static cutdeck_metrics *metrics_with(const char *key, ...) {
    cutdeck_options *options;
    cutdeck_metrics *metrics;
    va_list arguments;
    va_start(arguments, key);
    OK(options_new, &options);
    for (; key; key = va_arg(arguments, const char *)) OK(options_set, options, TEXT(key), TEXT(va_arg(arguments, const char *)));
    va_end(arguments);
    OK(metrics_new, TEXT("worker"), options, &metrics);
    api->options_free(options);
    return metrics;
}

// Copies out the reading that has the name in `user_data`, which is a cutdeck_reading.
static int32_t find_reading(void *user_data, const cutdeck_report *report, cutdeck_reply *reply) {
    cutdeck_reading *wanted = user_data;
    const char *name = wanted->name;
    (void)reply;
    for (size_t i = 0; i < report->count; i++) {
        const cutdeck_reading *each = report->readings[i];
        if (each->name_len == strlen(name) && !memcmp(each->name, name, each->name_len)) *wanted = *each;
    }
    return 0;
}

// Its struct_size is 0 if there is no such metric.
static cutdeck_reading reading_of(cutdeck_metrics *metrics, const char *name) {
    cutdeck_reading found = {.name = name};
    OK(metrics_read, metrics, find_reading, &found);
    return found;
}

static cutdeck_metric *new_metric(cutdeck_metrics *metrics, const char *source, uint32_t type) {
    cutdeck_registry *registry;
    cutdeck_metric *metric;
    OK(registry_new, &registry);
    OK(registry_metric, registry, type, TEXT("m"), &metric);
    OK(metrics_register_source, metrics, TEXT(source), registry);
    api->registry_free(registry);
    return metric;
}

// The sink and source below note each callback here.
static char events[256];

static void note(const char *event) { strcat(strcat(events, event), " "); }
static void note_data(void *user_data) { note(user_data); }

static int32_t open_sink(void *user_data, const cutdeck_section *section, void **state, cutdeck_reply *reply) {
    (void)user_data;
    note(section->name);
    for (size_t i = 0; i < section->count; i++) {
        if (strcmp(section->options[i], "color")) continue;
        note(section->values[i]);
        *reply = (cutdeck_reply){.data = (const uint8_t *)"no red", .len = 6};
        if (!strcmp(section->values[i], "red")) return 7;
    }
    *state = "closed";
    return 0;
}

static int32_t report_size(void *state, const cutdeck_report *report, cutdeck_reply *reply) {
    cutdeck_reading found = {.name = "cache.size"};
    CHECK(!strcmp(state, "closed") && report->unix_millis > 1700000000000);
    find_reading(&found, report, reply);
    note(found.value.integer == 42 ? "42" : "missing");
    return found.struct_size ? 0 : 9;
}

static void read_size(void *user_data, cutdeck_value *value) {
    (void)user_data;
    *value = (cutdeck_value){.value_type = CUTDECK_VALUE_INTEGER, .integer = 42};
}

static int32_t fill_source(void *user_data, const cutdeck_section *section, cutdeck_registry *registry, cutdeck_reply *reply) {
    (void)user_data, (void)reply;
    note(section->name);
    return api->registry_gauge(registry, TEXT("size"), read_size, "gauge", note_data, NULL);
}

static const cutdeck_sink_class SINK = {sizeof SINK, "released", open_sink, report_size, note_data, note_data};

#define CHECK_EVENTS(expected) (CHECK_CONTAINS(events, expected), CHECK_EQ(strlen(events), strlen(expected)), *events = 0)

static void the_configuration_picks_the_hosts_classes(void) {
    cutdeck_metrics *metrics = NEW_METRICS("spark.metrics.conf.*.sink.mine.class", "acme.Sink",
                                           "spark.metrics.conf.*.sink.mine.color", "blue",
                                           "spark.metrics.conf.*.sink.mine.unit", "days",
                                           "spark.metrics.conf.*.sink.other.period", "5",
                                           "spark.metrics.conf.worker.source.cache.class", "acme.Source");
    cutdeck_bytes warnings;
    FAILS(CUTDECK_INVALID_OPTION, "*.sink.mine.class", metrics_start, metrics, &warnings);
    OK(metrics_define_sink, metrics, TEXT("acme.Sink"), &SINK);
    OK(metrics_define_source, metrics, TEXT("acme.Source"), fill_source, "source", note_data);
    OK(metrics_start, metrics, &warnings);
    CHECK(memmem(warnings.data, warnings.len, "\"other\" has no class", 20));
    api->bytes_free(&warnings);
    CHECK_EVENTS("mine blue cache source ");

    OK(metrics_report, metrics);
    OK(metrics_remove_source, metrics, TEXT("cache"));
    FAILS(CUTDECK_CALLBACK_FAILED, "\"mine\" failed: the host's report callback failed with code 9", metrics_report, metrics);
    CHECK_EQ(reading_of(metrics, "sinks.mine.failedReports").count, 1);
    CHECK_EVENTS("42 gauge missing ");
    api->metrics_free(metrics);
    CHECK_EVENTS("missing closed released ");
}

static void a_failed_call_releases_what_it_was_given(void) {
    cutdeck_metrics *metrics = NEW_METRICS("spark.metrics.conf.*.sink.mine.class", "acme.Sink",
                                           "spark.metrics.conf.*.sink.mine.color", "red");
    FAILS(CUTDECK_INVALID_ARGUMENT, "NULL", metrics_define_sink, NULL, TEXT("acme.Sink"), &SINK);
    FAILS(CUTDECK_INVALID_ARGUMENT, "fill", metrics_define_source, metrics, TEXT("a"), NULL, "source", note_data);
    FAILS(CUTDECK_INVALID_ARGUMENT, "NULL", registry_gauge, NULL, TEXT("a"), read_size, "gauge", note_data);
    FAILS(CUTDECK_INVALID_STATE, "not running", metrics_add_sink, metrics, TEXT("early"), 1000, &SINK);
    CHECK_EVENTS("released source gauge early closed released ");

    OK(metrics_define_sink, metrics, TEXT("acme.Sink"), &SINK);
    FAILS(CUTDECK_CALLBACK_FAILED, "sink.mine.class): the host's open callback failed with code 7: no red", metrics_start, metrics, NULL);
    api->metrics_free(metrics);
    CHECK_EVENTS("mine red released ");
}

static void *count_up(void *counter) {
    for (size_t i = 0; i < scaled(1000000, 1000); i++) OK(metric_update, counter, 2);
    return NULL;
}

static void every_type_reads_back(void) {
    cutdeck_metrics *metrics = NEW_METRICS(NULL);
    cutdeck_metric *counter = new_metric(metrics, "counter", CUTDECK_METRIC_COUNTER);
    cutdeck_metric *timer = new_metric(metrics, "timer", CUTDECK_METRIC_TIMER);
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) CHECK_EQ(pthread_create(&threads[i], NULL, count_up, counter), 0);
    for (size_t i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    CHECK_EQ(reading_of(metrics, "counter.m").count, 8 * scaled(1000000, 1000));

    FAILS(CUTDECK_INVALID_ARGUMENT, "negative", metric_update, timer, -1);
    FAILS(CUTDECK_INVALID_ARGUMENT, "NULL", metric_update, NULL, 1);
    OK(metric_update, timer, 100);
    OK(metric_update, timer, 300);
    cutdeck_reading found = reading_of(metrics, "timer.m");
    CHECK(found.metric_type == CUTDECK_METRIC_TIMER && found.count == 2 && found.sample_len == 2);
    CHECK(found.min == 100 && found.max == 300 && found.percentiles[5] == 300 && found.mean_rate > 0);
    api->metrics_free(metrics);
    OK(metric_update, timer, 1);
    api->metric_free(timer);
    api->metric_free(counter);
}

static void the_executor_source_has_the_shuffle_and_the_hosts_reports(void) {
    cutdeck_metrics *metrics = NEW_METRICS(NULL);
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = bytes_dependency(4, 8, 8);
    records input = random_records(&dependency, 500, 1);
    cutdeck_bytes handle;
    OK(metrics_follow, metrics, manager);
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    OK(metrics_task_started, metrics);
    run_map(manager, &handle, 0, &input, &dependency, NULL);
    free_records(&input);
    end_shuffle(manager, &handle);
    CHECK_EQ(reading_of(metrics, "executor.shuffleRecordsWritten").count, 500);
    CHECK_EQ(reading_of(metrics, "shuffle.write.bytesBeforeEncoding").count, 8000);
    CHECK_EQ(reading_of(metrics, "executor.threadpool.activeTasks").value.integer, 1);

    // Each field is its place in the struct, in the unit of its metric.
    const uint64_t ms = 1000000;
    cutdeck_task_report task = {sizeof task, 0, 0, 1 * ms, 2, 3 * ms, 4 * ms, 5, 6 * ms, 7, 8, 9, 10, 11, 12, 13, 14 * ms};
    const char *counters[] = {
        "runTime", "cpuTime", "jvmGCTime", "deserializeTime", "deserializeCpuTime", "resultSerializationTime", "resultSize",
        "bytesRead", "recordsRead", "bytesWritten", "recordsWritten", "memoryBytesSpilled", "diskBytesSpilled", "shuffleFetchWaitTime"};
    OK(metrics_task_ended, metrics, &task);
    task.flags = CUTDECK_REPORT_FAILED;
    OK(metrics_task_ended, metrics, &task);
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        TRYING("executor.%s", counters[i]);
        CHECK_EQ(reading_of(metrics, trying).count, i + 1);
    }

    cutdeck_file_system_report used = {sizeof used, 1, 2, 3, 4, 5};
    const char *gauges[] = {
        "filesystem.hdfs.read_bytes", "filesystem.hdfs.write_bytes", "filesystem.hdfs.read_ops", "filesystem.hdfs.largeRead_ops",
        "filesystem.hdfs.write_ops", "threadpool.currentPool_size", "threadpool.maxPool_size"};
    OK(metrics_file_system_used, metrics, TEXT("hdfs"), &used);
    OK(metrics_pool_size, metrics, 6, 7);
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        TRYING("executor.%s", gauges[i]);
        CHECK_EQ(reading_of(metrics, trying).value.integer, i + 1);
    }
    api->metrics_free(metrics);
}

static void a_closed_standard_output_does_not_kill_the_host(void) {
    int ends[2], saved = dup(STDOUT_FILENO);
    CHECK_EQ(pipe(ends), 0);
    dup2(ends[1], STDOUT_FILENO);
    close(ends[0]), close(ends[1]);
    cutdeck_metrics *metrics = NEW_METRICS("spark.metrics.conf.*.sink.console.class", "org.apache.spark.metrics.sink.ConsoleSink");
    OK(metrics_start, metrics, NULL);
    FAILS(CUTDECK_IO, "standard output", metrics_report, metrics);
    api->metrics_free(metrics);
    dup2(saved, STDOUT_FILENO);
    close(saved);
}

static void a_forked_child_leaves_the_parents_sinks_alone(void) {
    cutdeck_metrics *metrics = NEW_METRICS("spark.cutdeck.metrics.address", "0",
                                           "spark.metrics.conf.*.sink.csv.class", "org.apache.spark.metrics.sink.CsvSink",
                                           "spark.metrics.conf.*.sink.csv.directory", scratch,
                                           "spark.metrics.conf.*.sink.csv.unit", "days");
    uint16_t port;
    OK(metrics_start, metrics, NULL);
    OK(metrics_port, metrics, &port);
    CHECK(port > 0);
    pid_t child = fork();
    if (child == 0) {
        FAILS(CUTDECK_INVALID_STATE, "fork", metrics_report, metrics);
        api->metrics_free(metrics);
        // What the child inherited is not its own to free, so it leaves without a check for leaks.
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    await_success(child);
    CHECK_EQ(files_under(scratch), 0);
    OK(metrics_stop, metrics);
    CHECK(files_under(scratch) > 0);
    api->metrics_free(metrics);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(the_configuration_picks_the_hosts_classes);
    RUN(a_failed_call_releases_what_it_was_given);
    RUN(every_type_reads_back);
    RUN(the_executor_source_has_the_shuffle_and_the_hosts_reports);
    RUN(a_closed_standard_output_does_not_kill_the_host);
    RUN(a_forked_child_leaves_the_parents_sinks_alone);
    return 0;
}
