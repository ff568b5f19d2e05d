/* Times cutdeck through its C interface, on the runner's requests. Usage: host LIBRARY */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

static const cutdeck_api *api;
static _Thread_local cutdeck_error *error;
static cutdeck_manager *manager;
static cutdeck_metrics *metrics;
static cutdeck_bytes handle;

static int32_t must(int32_t status) {
    if (status != CUTDECK_OK && status != CUTDECK_DONE) {
        errx(1, "cutdeck gave status %d: %s", status, api->error_message(error));
    }
    return status;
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

void open_manager(const request *given, const request *load) {
    cutdeck_options *options;
    must(api->options_new(&options, &error));
    for (size_t i = 0; i < given->count; i++) {
        const char *key = given->keys[i], *value = given->values[i];
        must(api->options_set(options, key, strlen(key), value, strlen(value), &error));
    }
    must(api->manager_new(options, &manager, &error));
    for (size_t i = 0; i < load->count; i++) {
        if (strcmp(load->keys[i], "metrics") == 0) start_metrics(options);
    }
    api->options_free(options);
}

void register_shuffle(uint32_t id) {
    must(api->register_shuffle(manager, id, current.maps, &current.dependency, &handle, &error));
}

uint64_t map_task(uint32_t map) {
    cutdeck_writer *writer;
    must(api->get_writer(manager, &handle, map, map, &current.task, &writer, &error));
    for (size_t first = first_record(map), end = first_record(map + 1); first < end;) {
        cutdeck_batch batch = batch_at(first, end);
        must(api->write_records(writer, &batch, NULL, &error));
        first += batch.count;
    }
    cutdeck_bytes status;
    uint64_t figures[CUTDECK_FIGURE_BYTES_WRITTEN + 1];
    must(api->writer_commit(writer, &status, &error));
    must(api->writer_figures(writer, figures, CUTDECK_FIGURE_BYTES_WRITTEN + 1, &error));
    api->writer_free(writer);
    must(api->commit_map_status(manager, &status, NULL, &error));
    api->bytes_free(&status);
    return figures[CUTDECK_FIGURE_BYTES_WRITTEN];
}

static column delivered(const uint8_t *data, size_t size, const uint32_t *offsets, size_t count) {
    return (column){offsets ? -1 : (long)(size / count), data, offsets, size};
}

void reduce_task(uint32_t partition, tally *seen) {
    cutdeck_reader *reader;
    cutdeck_batch batch = {.struct_size = sizeof batch};
    must(api->open_reader(manager, &handle, 0, INT32_MAX, partition, partition + 1, &current.task, &reader, &error));
    while (must(api->reader_next(reader, &batch, &error)) != CUTDECK_DONE) {
        column keys = delivered(batch.keys, batch.keys_len, batch.key_offsets, batch.count);
        column values = delivered(batch.values, batch.values_len, batch.value_offsets, batch.count);
        tally_add(seen, values, batch.count);
        if (current.checking) tally_check(seen, keys, values, batch.count);
    }
    api->reader_free(reader);
}

void unregister_shuffle(void) {
    must(api->unregister_shuffle(manager, &handle, &error));
    api->bytes_free(&handle);
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: host LIBRARY");
    void *library = dlopen(argv[1], RTLD_NOW);
    cutdeck_get_api_fn get_api = library ? (cutdeck_get_api_fn)dlsym(library, "cutdeck_get_api") : NULL;
    if (!get_api) errx(1, "%s", dlerror());
    if (!(api = get_api(CUTDECK_API_VERSION))) errx(1, "%s is older than its header", argv[1]);
    serve();
    api->metrics_free(metrics);
    api->manager_free(manager);
    return 0;
}
