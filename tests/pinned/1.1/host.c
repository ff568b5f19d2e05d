// A host of what version 1.1 added, built against the header beside it. Neither is ever edited.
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

static const cutdeck_dependency LETTERS = {.struct_size = sizeof LETTERS, .num_partitions = 1, .key_width = 1,
                                           .value_width = CUTDECK_WIDTH_NONE, .partitioner = CUTDECK_PARTITIONER_HASH};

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
}

static cutdeck_batch batch_of(const char *letters) {
    return (cutdeck_batch){.struct_size = sizeof(cutdeck_batch), .count = strlen(letters),
                           .keys = (const uint8_t *)letters, .keys_len = strlen(letters)};
}

static int32_t backwards(void *user_data, const cutdeck_pair *pairs, size_t count, uint32_t flags, int64_t *orders,
                         cutdeck_reply *reply) {
    (void)user_data, (void)flags, (void)reply;
    for (size_t at = 0; at < count; at++) orders[at] = *pairs[at].right - *pairs[at].left;
    return 0;
}

static void sort_a_block_and_a_batch_by_pairs(void) {
    cutdeck_output_files files = {sizeof files, TEXT("data"), TEXT("spill"), 0, 0};
    cutdeck_batch batch = batch_of("deck");
    cutdeck_writer *writer;
    uint64_t length, figures[CUTDECK_FIGURE_COUNT];
    OK(open_output_writer, manager, &LETTERS, &files, NULL, &writer);
    OK(write_records, writer, &batch, NULL);
    OK(writer_finish, writer, &length, NULL, 1, NULL);
    api->writer_free(writer);
    uint8_t block[256];
    FILE *data = fopen("data", "rb");
    CHECK(data && fread(block, 1, sizeof block, data) == length && !fclose(data) && !remove("data"));

    cutdeck_dependency sorted = LETTERS;
    sorted.ordering = CUTDECK_ORDERING_HOST;
    cutdeck_task_options task = {.struct_size = sizeof task, .compare_pairs = backwards};
    cutdeck_sorter *sorter;
    OK(open_sorter, manager, &sorted, NULL, 0, &task, &sorter);
    OK(sorter_expect, sorter, 0, 1, length);
    OK(sorter_feed, sorter, block, length, NULL);
    OK(sorter_end_block, sorter);
    batch = batch_of("cut");
    OK(sorter_write, sorter, &batch, NULL);
    OK(sorter_finish, sorter);
    OK(sorter_next, sorter, &batch);
    CHECK(batch.count == 7 && !memcmp(batch.keys, "utkedcc", 7));
    GIVES(CUTDECK_DONE, sorter_next, sorter, &batch);
    OK(sorter_figures, sorter, figures, CUTDECK_FIGURE_COUNT);
    CHECK(figures[CUTDECK_FIGURE_SPILLS] == 0);
    api->sorter_free(sorter);
}

static void read_in_map_order(void) {
    cutdeck_bytes handle, status;
    cutdeck_batch batch;
    OK(register_shuffle, manager, 0, 2, &LETTERS, &handle);
    for (uint32_t map = 2; map--;) {
        cutdeck_writer *writer;
        batch = batch_of(map ? "deck" : "cut");
        OK(get_writer, manager, &handle, map, 9 - map, NULL, &writer);
        OK(write_records, writer, &batch, NULL);
        OK(writer_commit, writer, &status);
        OK(commit_map_status, manager, &status, NULL);
        api->writer_free(writer), api->bytes_free(&status);
    }

    cutdeck_task_options task = {.struct_size = sizeof task, .flags = CUTDECK_TASK_MAP_ORDER};
    cutdeck_reader *reader;
    const char *rest = "cutdeck";
    OK(open_reader, manager, &handle, 0, CUTDECK_ALL_MAPS, 0, 1, &task, &reader);
    for (; *rest; rest += batch.count) {
        OK(reader_next, reader, &batch);
        CHECK(batch.count <= strlen(rest) && !memcmp(batch.keys, rest, batch.count));
    }
    GIVES(CUTDECK_DONE, reader_next, reader, &batch);
    api->reader_free(reader);
    OK(unregister_shuffle, manager, &handle);
    api->bytes_free(&handle);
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
    sort_a_block_and_a_batch_by_pairs();
    read_in_map_order();
    api->manager_free(manager);
    CHECK(!rmdir(directory));
    puts("ok the host of version 1.1");
}
