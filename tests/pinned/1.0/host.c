// A host written for version 1.0, and built against the header beside it. Neither is ever edited.
#define _GNU_SOURCE
#include "cutdeck.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT(text) text, CUTDECK_NUL_TERMINATED
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define GIVES(status, function, ...) CHECK(api->function(__VA_ARGS__, &error) == status)
#define OK(function, ...) GIVES(CUTDECK_OK, function, __VA_ARGS__)

static const cutdeck_api *api;
static cutdeck_error *error;
static cutdeck_manager *manager;

static const cutdeck_batch WORDS = {.struct_size = sizeof WORDS, .count = 4, .keys = (const uint8_t *)"thecutthedeck",
                                    .keys_len = 13, .key_offsets = (const uint32_t[]){0, 3, 6, 9, 13},
                                    .values = (const uint8_t *)(const int64_t[]){1, 20, 300, 4000}, .values_len = 32};

static void fail(int line, const char *condition) {
    fprintf(stderr, "%s:%d: FAILED: %s %s\n", __FILE__, line, condition, error ? api->error_message(error) : "");
    exit(1);
}

static void load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    cutdeck_get_api_fn get_api;
    CHECK(library && (*(void **)&get_api = dlsym(library, "cutdeck_get_api")));
    CHECK((api = get_api(CUTDECK_API_VERSION)));
    // slots.h lists the members of this header's table.
#define SLOT(name) CHECK(*(void *const *)&api->name == dlsym(library, "cutdeck_" #name));
#include "slots.h"
    CHECK(api->version() / 1000000 == CUTDECK_VERSION_MAJOR);
}

static int32_t backwards(void *calls, const uint8_t *left, size_t left_len, const uint8_t *right, size_t right_len,
                         cutdeck_reply *reply) {
    ++*(int *)calls;
    reply->order = left_len && right_len ? *right - *left : 0;
    return 0;
}

static void sum_words_through_the_five_verbs(const char *directory) {
    int calls = 0;
    cutdeck_task_options task = {.struct_size = sizeof task, .user_data = &calls, .compare = backwards};
    cutdeck_dependency dependency = {.struct_size = sizeof dependency, .num_partitions = 3, .value_width = 8,
                                     .partitioner = CUTDECK_PARTITIONER_HASH, .ordering = CUTDECK_ORDERING_HOST,
                                     .aggregator = CUTDECK_AGGREGATOR_SUM_INT64, .flags = CUTDECK_MAP_SIDE_COMBINE};
    cutdeck_bytes handle, status, location;
    cutdeck_shuffle_info shuffle = {.struct_size = sizeof shuffle};
    OK(register_shuffle, manager, 9, 1, &dependency, &handle);
    OK(describe_shuffle, &handle, &shuffle);
    CHECK(shuffle.shuffle_id == 9 && shuffle.num_partitions == 3 && shuffle.writer == CUTDECK_WRITER_SORT);

    cutdeck_reader *reader;
    GIVES(CUTDECK_MISSING_MAP_OUTPUT, open_reader, manager, &handle, 0, CUTDECK_ALL_MAPS, 0, 3, &task, &reader);
    api->error_free(error);

    cutdeck_writer *writer;
    cutdeck_map_info map = {.struct_size = sizeof map};
    uint32_t outcome;
    OK(get_writer, manager, &handle, 0, 77, &task, &writer);
    OK(write_records, writer, &WORDS, NULL);
    OK(writer_commit, writer, &status);
    api->writer_free(writer);
    OK(describe_map_status, &status, &map, &location);
    CHECK(map.map_id == 77 && map.shuffle_id == 9 && map.bytes > 0 && location.len == strlen(directory));
    OK(commit_map_status, manager, &status, &outcome);
    CHECK(outcome == CUTDECK_COMMIT_WON);

    uint8_t keys[16];
    uint32_t offsets[5];
    int64_t sums[4];
    cutdeck_buffers buffers = {sizeof buffers, 4, keys, sizeof keys, offsets, (uint8_t *)sums, sizeof sums, NULL};
    cutdeck_batch batch = {.struct_size = sizeof batch};
    OK(open_reader, manager, &handle, 0, CUTDECK_ALL_MAPS, 0, 3, &task, &reader);
    OK(reader_fill, reader, &buffers, &batch);
    CHECK(batch.count == 3 && !memcmp(keys, "thedeckcut", 10) && offsets[2] == 7 && calls > 0);
    CHECK(sums[0] == 301 && sums[1] == 4000 && sums[2] == 20);
    GIVES(CUTDECK_DONE, reader_next, reader, &batch);
    api->reader_free(reader);

    cutdeck_failed_block block = {.struct_size = sizeof block};
    cutdeck_bytes blocks;
    cutdeck_manager *executor;
    OK(plan_read, manager, &handle, 0, 1, 0, 3, &blocks);
    OK(unregister_shuffle, manager, &handle);
    OK(manager_new, NULL, &executor);
    OK(open_block_reader, executor, &handle, &blocks, &task, &reader);
    GIVES(CUTDECK_FETCH_FAILED, reader_next, reader, &batch);
    CHECK(api->error_block(error, &block) == CUTDECK_OK && block.map_id == 77 && block.shuffle_id == 9);
    api->error_free(error), api->reader_free(reader), api->manager_free(executor);
    api->bytes_free(&handle), api->bytes_free(&status), api->bytes_free(&location), api->bytes_free(&blocks);
}

static void write_and_decode_a_row_in_the_hosts_own_file(void) {
    // Spark's hash puts the int 1 in partition 43 of 200.
    uint64_t row[] = {0, 5, 1}, lengths[200], figures[CUTDECK_FIGURE_COUNT];
    cutdeck_key_field key = {.position = 1, .kind = CUTDECK_KEY_INT32};
    cutdeck_dependency dependency = {.struct_size = sizeof dependency, .num_partitions = 200, .layout = CUTDECK_LAYOUT_ROWS,
                                     .row_fields = 2, .partitioner = CUTDECK_PARTITIONER_HASH, .num_key_fields = 1,
                                     .key_fields = &key};
    cutdeck_output_files files = {sizeof files, TEXT("data"), TEXT("spill"), 0, 0};
    cutdeck_batch batch = {.struct_size = sizeof batch, .count = 1, .values = (uint8_t *)row, .values_len = sizeof row,
                           .value_offsets = (uint32_t[]){0, sizeof row}};
    cutdeck_writer *writer;
    OK(open_output_writer, manager, &dependency, &files, NULL, &writer);
    OK(write_records, writer, &batch, NULL);
    OK(writer_finish, writer, lengths, NULL, 200, NULL);
    OK(writer_figures, writer, figures, CUTDECK_FIGURE_COUNT);
    CHECK(figures[CUTDECK_FIGURE_RECORDS_WRITTEN] == 1 && figures[CUTDECK_FIGURE_BYTES_WRITTEN] == lengths[43]);
    api->writer_free(writer);

    uint8_t block[256];
    size_t taken;
    FILE *data = fopen("data", "rb");
    CHECK(data && fread(block, 1, sizeof block, data) == lengths[43] && !fclose(data) && !remove("data"));
    cutdeck_decoder *decoder;
    OK(open_decoder, manager, &dependency, &decoder);
    OK(decoder_expect, decoder, 43, 44, lengths[43]);
    GIVES(CUTDECK_NEED_INPUT, decoder_next, decoder, &batch);
    OK(decoder_feed, decoder, block, lengths[43], &taken);
    OK(decoder_end_block, decoder);
    OK(decoder_next, decoder, &batch);
    CHECK(batch.count == 1 && batch.value_offsets[1] == sizeof row && !memcmp(batch.values, row, sizeof row));
    GIVES(CUTDECK_DONE, decoder_next, decoder, &batch);
    api->decoder_free(decoder);
}

static void read_gauge(void *user_data, cutdeck_value *value) {
    value->value_type = CUTDECK_VALUE_REAL, value->real = *(double *)user_data;
}

static int32_t count_matches(void *matches, const cutdeck_report *report, cutdeck_reply *reply) {
    (void)reply;
    for (size_t at = 0; at < report->count; at++) {
        const cutdeck_reading *reading = report->readings[at];
        if (!memmem(reading->name, reading->name_len, "frozen.", 7)) continue;
        *(int *)matches += reading->metric_type == CUTDECK_METRIC_GAUGE ? reading->value.real == 0.5
                                                                        : reading->max == 8 && reading->percentiles[5] == 8;
    }
    return 0;
}

static void report_to_a_sink(void) {
    int matches = 0;
    cutdeck_sink_class sink = {.struct_size = sizeof sink, .user_data = &matches, .report = count_matches};
    cutdeck_metrics *metrics;
    cutdeck_registry *registry;
    cutdeck_metric *sizes;
    OK(metrics_new, TEXT("executor"), NULL, &metrics);
    OK(registry_new, &registry);
    double load = 0.5;
    OK(registry_gauge, registry, TEXT("load"), read_gauge, &load, NULL);
    OK(registry_metric, registry, CUTDECK_METRIC_HISTOGRAM, TEXT("sizes"), &sizes);
    OK(metric_update, sizes, 8);
    OK(metrics_register_source, metrics, TEXT("frozen"), registry);
    OK(metrics_start, metrics, NULL);
    OK(metrics_add_sink, metrics, TEXT("mine"), 3600000, &sink);
    OK(metrics_stop, metrics);
    CHECK(matches == 2);
    api->metric_free(sizes), api->registry_free(registry), api->metrics_free(metrics);
}

int main(int argc, char **argv) {
    char directory[] = "/tmp/cutdeck-frozen-XXXXXX";
    cutdeck_options *options;
    CHECK(argc == 2);
    load(argv[1]);
    CHECK(mkdtemp(directory) && !chdir(directory));
    OK(options_new, &options);
    OK(options_set, options, TEXT("spark.local.dir"), TEXT(directory));
    OK(options_set, options, TEXT("spark.cutdeck.memory.budget"), TEXT("64m"));
    OK(manager_new, options, &manager);
    api->options_free(options);
    sum_words_through_the_five_verbs(directory);
    write_and_decode_a_row_in_the_hosts_own_file();
    report_to_a_sink();
    api->manager_free(manager);
    CHECK(!rmdir(directory));
    puts("ok the host of version 1.0");
}
