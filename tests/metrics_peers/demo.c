// A driver that writes one map output and has a source with every type of metric: demo KEY=VALUE...
// It prints its HTTP port, logs to standard error, and stops when its input ends.
#include <string.h>

#include "host.h"

#define TEXT(text) text, CUTDECK_NUL_TERMINATED
#define MUST(function, ...) check(cutdeck->function(__VA_ARGS__, &error), &error)

static cutdeck_error *error;

static void log_line(void *user_data, uint32_t level, const char *target, const char *message) {
    (void)user_data, (void)level;
    if (!strcmp(target, "metrics")) fprintf(stderr, "%s\n", message);
}

static void constant(void *user_data, cutdeck_value *value) { *value = *(cutdeck_value *)user_data; }

static void update(cutdeck_registry *registry, uint32_t type, const char *name, int64_t value) {
    cutdeck_metric *metric;
    MUST(registry_metric, registry, type, TEXT(name), &metric);
    MUST(metric_update, metric, value);
    cutdeck->metric_free(metric);
}

static void add_demo_source(cutdeck_metrics *metrics) {
    static cutdeck_value large = {.value_type = CUTDECK_VALUE_REAL, .real = 1.5e10},
                         tie = {.value_type = CUTDECK_VALUE_REAL, .real = 0.125},
                         flag = {.value_type = CUTDECK_VALUE_BOOLEAN, .integer = 1},
                         text = {.value_type = CUTDECK_VALUE_TEXT, .text = "hello", .text_len = 5};
    cutdeck_registry *registry;
    MUST(registry_new, &registry);
    MUST(metrics_register_source, metrics, TEXT("demo"), registry);
    update(registry, CUTDECK_METRIC_COUNTER, "count", 3);
    update(registry, CUTDECK_METRIC_COUNTER, "with space/and-slash", -4);
    update(registry, CUTDECK_METRIC_GAUGE, "whole", 7);
    MUST(registry_gauge, registry, TEXT("large"), constant, &large, NULL);
    MUST(registry_gauge, registry, TEXT("tie"), constant, &tie, NULL);
    MUST(registry_gauge, registry, TEXT("flag"), constant, &flag, NULL);
    MUST(registry_gauge, registry, TEXT("text"), constant, &text, NULL);
    update(registry, CUTDECK_METRIC_METER, "meter", 3);
    for (int64_t value = 1; value <= 10; value++) {
        update(registry, CUTDECK_METRIC_HISTOGRAM, "histogram", value);
        update(registry, CUTDECK_METRIC_TIMER, "timer", value * 1250000);
    }
    cutdeck->registry_free(registry);
}

static void write_one_map(cutdeck_manager *manager) {
    static uint64_t keys[10000];
    for (uint64_t i = 0; i < 10000; i++) keys[i] = i * i;
    cutdeck_dependency dependency = {
        .struct_size = sizeof dependency,
        .num_partitions = 8,
        .key_width = sizeof *keys,
        .value_width = CUTDECK_WIDTH_NONE,
        .partitioner = CUTDECK_PARTITIONER_HASH,
    };
    cutdeck_batch batch = {.struct_size = sizeof batch, .count = 10000, .keys = (uint8_t *)keys, .keys_len = sizeof keys};
    cutdeck_bytes handle, status;
    cutdeck_writer *writer;
    MUST(register_shuffle, manager, 0, 1, &dependency, &handle);
    MUST(get_writer, manager, &handle, 0, 0, NULL, &writer);
    MUST(write_records, writer, &batch, NULL);
    MUST(writer_commit, writer, &status);
    cutdeck->writer_free(writer);
    cutdeck->bytes_free(&status);
    cutdeck->bytes_free(&handle);
}

int main(int argc, char **argv) {
    cutdeck_options *options;
    cutdeck_manager *manager;
    cutdeck_metrics *metrics;
    uint16_t port;
    load_cutdeck();
    MUST(log_to_callback, CUTDECK_LOG_INFO, log_line, NULL);
    MUST(options_new, &options);
    for (int i = 1; i < argc; i++) {
        const char *equals = strchr(argv[i], '=');
        if (!equals) die("usage", "demo KEY=VALUE...");
        MUST(options_set, options, argv[i], (size_t)(equals - argv[i]), TEXT(equals + 1));
    }
    MUST(manager_new, options, &manager);
    MUST(metrics_new, TEXT("driver"), options, &metrics);
    MUST(metrics_follow, metrics, manager);
    MUST(metrics_start, metrics, NULL);
    add_demo_source(metrics);
    write_one_map(manager);

    MUST(metrics_port, metrics, &port);
    printf("%u\n", port);
    fflush(stdout);
    while (getchar() != EOF) continue;
    cutdeck->metrics_free(metrics);
    cutdeck->manager_free(manager);
    cutdeck->options_free(options);
    return 0;
}
