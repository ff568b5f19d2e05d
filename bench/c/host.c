/* Times cutdeck through its C interface, on the runner's requests. Usage: host LIBRARY */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cutdeck.h"
#include "table.h"
#include "tally.h"

enum { BATCH_RECORDS = 4096 };

static const cutdeck_api *api;
static _Thread_local cutdeck_error *error;

/* The loaded case. */
static table input;
static cutdeck_manager *manager;
static cutdeck_metrics *metrics;
static cutdeck_dependency dependency;
static uint32_t maps, threads, repeat;

/* The running shuffle. */
static cutdeck_bytes handle;
static bool checking;
static tally *tallies;
static atomic_uint_fast64_t stored;

static int32_t must(int32_t status) {
    if (status != CUTDECK_OK && status != CUTDECK_DONE) {
        errx(1, "cutdeck gave status %d: %s", status, api->error_message(error));
    }
    return status;
}

static uint32_t width_of(const column *part) {
    if (part->width < 0) return CUTDECK_WIDTH_VARIABLE;
    return part->width == 0 ? CUTDECK_WIDTH_NONE : (uint32_t)part->width;
}

static cutdeck_dependency describe(const request *load) {
    cutdeck_dependency described = {
        .struct_size = sizeof described,
        .num_partitions = number(load, "partitions"),
        .flags = number(load, "relocatable") ? 0 : CUTDECK_NOT_RELOCATABLE,
    };
    if (input.keys.width == 0) {
        described.layout = CUTDECK_LAYOUT_ROWS;
        described.row_fields = number(load, "fields");
    } else {
        described.key_width = width_of(&input.keys);
        described.value_width = width_of(&input.values);
    }
    const char *operation = setting(load, "operation");
    if (strcmp(operation, "sort") == 0) described.ordering = CUTDECK_ORDERING_KEY;
    if (strcmp(operation, "count") == 0) described.aggregator = CUTDECK_AGGREGATOR_COUNT;
    if (strcmp(operation, "sum") == 0) described.aggregator = CUTDECK_AGGREGATOR_SUM_INT64;
    if (described.aggregator) described.flags |= CUTDECK_MAP_SIDE_COMBINE;
    return described;
}

static void set_option(cutdeck_options *options, const char *key, const char *value) {
    must(api->options_set(options, key, strlen(key), value, strlen(value), &error));
}

static void log_line(void *file, uint32_t level, const char *target, const char *message) {
    fprintf(file, "%u %s %s\n", level, target, message);
}

/* The Console sink and the log write to descriptor 1, so the replies move to another. */
static void start_metrics(cutdeck_options *options) {
    FILE *discarded = stdout;
    stdout = fdopen(dup(STDOUT_FILENO), "w");
    if (!stdout || !freopen("/dev/null", "w", discarded)) err(1, "standard output");
    must(api->log_to_callback(CUTDECK_LOG_INFO, log_line, discarded, &error));
    must(api->metrics_new("executor", CUTDECK_NUL_TERMINATED, options, &metrics, &error));
    must(api->metrics_follow(metrics, manager, &error));
    must(api->metrics_start(metrics, NULL, &error));
}

static void load_case(const request *load) {
    input = load_table(load);
    dependency = describe(load);
    maps = number(load, "maps");
    threads = number(load, "threads");
    repeat = number(load, "repeat");
    tallies = allocate(dependency.num_partitions, sizeof *tallies);
    cutdeck_options *options;
    must(api->options_new(&options, &error));
    set_option(options, "spark.local.dir", setting(load, "directory"));
    for (size_t i = 0; i < load->count; i++) {
        if (strncmp(load->keys[i], "spark.", 6) == 0) set_option(options, load->keys[i], load->values[i]);
    }
    must(api->manager_new(options, &manager, &error));
    for (size_t i = 0; i < load->count; i++) {
        if (strcmp(load->keys[i], "metrics") == 0) start_metrics(options);
    }
    api->options_free(options);
    printf("input=%zu\n", table_bytes(&input));
}

static void map_task(uint32_t map) {
    cutdeck_writer *writer;
    must(api->get_writer(manager, &handle, map, map, NULL, &writer, &error));
    size_t end = input.records * (map + 1) / maps;
    for (size_t first = input.records * map / maps; first < end; first += BATCH_RECORDS) {
        column keys = column_from(input.keys, first), values = column_from(input.values, first);
        cutdeck_batch batch = {
            .struct_size = sizeof batch,
            .count = end - first < BATCH_RECORDS ? end - first : BATCH_RECORDS,
            .keys = keys.data,
            .keys_len = keys.size,
            .key_offsets = keys.offsets,
            .values = values.data,
            .values_len = values.size,
            .value_offsets = values.offsets,
            .partitions = input.partitions + first,
        };
        must(api->write_records(writer, &batch, NULL, &error));
    }
    cutdeck_bytes status;
    uint64_t figures[CUTDECK_FIGURE_BYTES_WRITTEN + 1];
    must(api->writer_commit(writer, &status, &error));
    must(api->writer_figures(writer, figures, CUTDECK_FIGURE_BYTES_WRITTEN + 1, &error));
    stored += figures[CUTDECK_FIGURE_BYTES_WRITTEN];
    api->writer_free(writer);
    must(api->commit_map_status(manager, &status, NULL, &error));
    api->bytes_free(&status);
}

static column delivered(const uint8_t *data, size_t size, const uint32_t *offsets, size_t count) {
    return (column){offsets ? -1 : (long)(size / count), data, offsets, size};
}

static void reduce_task(uint32_t partition) {
    cutdeck_reader *reader;
    cutdeck_batch batch = {.struct_size = sizeof batch};
    tally seen = {0};
    must(api->open_reader(manager, &handle, 0, INT32_MAX, partition, partition + 1, NULL, &reader, &error));
    while (must(api->reader_next(reader, &batch, &error)) != CUTDECK_DONE) {
        column keys = delivered(batch.keys, batch.keys_len, batch.key_offsets, batch.count);
        column values = delivered(batch.values, batch.values_len, batch.value_offsets, batch.count);
        tally_add(&seen, values, batch.count);
        if (checking) tally_check(&seen, keys, values, batch.count);
    }
    api->reader_free(reader);
    tallies[partition] = seen;
}

typedef struct {
    void (*task)(uint32_t index);
    uint32_t count;
    atomic_uint next;
} stage;

static void *work(void *shared) {
    stage *running = shared;
    for (uint32_t index; (index = running->next++) < running->count;) running->task(index);
    return NULL;
}

static void run_stage(void (*task)(uint32_t), uint32_t count) {
    stage running = {task, count, 0};
    pthread_t others[threads];
    for (uint32_t i = 1; i < threads; i++) {
        if (pthread_create(&others[i], NULL, work, &running)) errx(1, "cannot start a thread");
    }
    work(&running);
    for (uint32_t i = 1; i < threads; i++) pthread_join(others[i], NULL);
}

static void run_shuffles(void) {
    static uint32_t shuffle_id;
    double seconds = 0, writing = 0;
    for (uint32_t round = 0; round < repeat; round++) {
        stored = 0;
        double start = now();
        must(api->register_shuffle(manager, shuffle_id++, maps, &dependency, &handle, &error));
        run_stage(map_task, maps);
        writing += now() - start;
        run_stage(reduce_task, dependency.num_partitions);
        seconds += now() - start;
        must(api->unregister_shuffle(manager, &handle, &error));
        api->bytes_free(&handle);
    }
    printf("seconds=%.9f\twrite=%.9f\tbytes=%" PRIu64 "\t", seconds / repeat, writing / repeat, (uint64_t)stored);
    print_tallies(tallies, dependency.num_partitions);
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: host LIBRARY");
    void *library = dlopen(argv[1], RTLD_NOW);
    cutdeck_get_api_fn get_api = library ? (cutdeck_get_api_fn)dlsym(library, "cutdeck_get_api") : NULL;
    if (!get_api) errx(1, "%s", dlerror());
    if (!(api = get_api(CUTDECK_API_VERSION))) errx(1, "%s is older than its header", argv[1]);
    for (request next; next_request(&next);) {
        checking = strcmp(next.verb, "check") == 0;
        if (strcmp(next.verb, "load") == 0) {
            load_case(&next);
        } else if (manager && (checking || strcmp(next.verb, "run") == 0)) {
            run_shuffles();
        } else {
            errx(1, "cannot `%s` now", next.verb);
        }
    }
    api->metrics_free(metrics);
    api->manager_free(manager);
    return 0;
}
