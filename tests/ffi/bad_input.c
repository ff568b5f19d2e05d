// Bad input gets a status and a message that names the cause, and harms nothing.
#include "fixture.h"

#include <glob.h>

#define REFUSED(cause, ...) FAILS(CUTDECK_INVALID_ARGUMENT, cause, __VA_ARGS__)
#define OUT_OF_ORDER(cause, ...) FAILS(CUTDECK_INVALID_STATE, cause, __VA_ARGS__)

static cutdeck_bytes new_bytes;
static cutdeck_writer *new_writer;
static cutdeck_reader *new_reader;
static uint64_t numbers[PARTITIONS];
static size_t size;

static void null_arguments(void) {
    set_up();
    SIZED(cutdeck_batch, out);
    SIZED(cutdeck_shuffle_info, info);
    SIZED(cutdeck_map_info, map_info);
    SIZED(cutdeck_buffers, buffers);
    cutdeck_options *options;
    cutdeck_decoder *new_decoder;
    OK(options_new, &options);
    REFUSED("options is NULL", options_new, NULL);
    REFUSED("options is NULL", options_set, NULL, "a", 1, "b", 1);
    REFUSED("key is NULL", options_set, options, NULL, CUTDECK_NUL_TERMINATED, "b", 1);
    REFUSED("value is NULL", options_set, options, "a", 1, NULL, 1);
    REFUSED("not UTF-8", options_set, options, "\xff", 1, "b", 1);
    FAILS(CUTDECK_INVALID_OPTION, "nearest is spark.local.dir", options_set, options, "spark.local.dirs", 16, "b", 1);
    api->options_free(options);
    REFUSED("manager is NULL", manager_new, NULL, NULL);
    REFUSED("manager is NULL", manager_memory, NULL, &size, &size);
    REFUSED("figures is NULL", manager_figures, manager, NULL, 1);
    REFUSED("manager is NULL", register_shuffle, NULL, 0, 1, &dependency, &new_bytes);
    REFUSED("dependency is NULL", register_shuffle, manager, 0, 1, NULL, &new_bytes);
    REFUSED("handle is NULL", register_shuffle, manager, 0, 1, &dependency, NULL);
    REFUSED("handle is NULL", unregister_shuffle, manager, NULL);
    REFUSED("handle is NULL", describe_shuffle, NULL, &info);
    REFUSED("is NULL", describe_shuffle, &(cutdeck_bytes){NULL, 9}, &info);
    REFUSED("info is NULL", describe_shuffle, &handle, NULL);
    REFUSED("status is NULL", commit_map_status, manager, NULL, NULL);
    REFUSED("status is NULL", describe_map_status, NULL, &map_info, NULL);
    REFUSED("handle is NULL", report_lost_output, manager, NULL, 0, NULL);
    REFUSED("location is NULL", report_lost_location, manager, &handle, NULL, 1, NULL);
    REFUSED("count is NULL", missing_maps, manager, &handle, NULL, 0, NULL);
    REFUSED("indexes is NULL", missing_maps, manager, &handle, NULL, 1, &size);
    REFUSED("sizes is NULL", partition_bytes, manager, &handle, 0, 1, 0, 1, NULL, 1);
    REFUSED("sizes is NULL", map_bytes, manager, &handle, 0, 1, 0, 1, NULL, 1);
    REFUSED("blocks is NULL", plan_read, manager, &handle, 0, 1, 0, 1, NULL);
    REFUSED("handle is NULL", get_writer, manager, NULL, 0, 9, NULL, &new_writer);
    REFUSED("writer is NULL", get_writer, manager, &handle, 0, 9, NULL, NULL);
    REFUSED("files is NULL", open_output_writer, manager, &dependency, NULL, NULL, &new_writer);
    REFUSED("writer is NULL", write_records, NULL, &batch, NULL);
    REFUSED("batch is NULL", write_records, writer, NULL, NULL);
    REFUSED("status is NULL", writer_commit, writer, NULL);
    REFUSED("writer is NULL", writer_finish, NULL, numbers, NULL, PARTITIONS, NULL);
    REFUSED("writer is NULL", writer_abort, NULL);
    REFUSED("writer is NULL", writer_memory, NULL, NULL, NULL);
    REFUSED("writer is NULL", writer_grant, NULL, 1);
    REFUSED("writer is NULL", writer_spill, NULL, NULL);
    REFUSED("figures is NULL", writer_figures, writer, NULL, 1);
    REFUSED("reader is NULL", open_reader, manager, &handle, 0, 1, 0, 1, NULL, NULL);
    REFUSED("blocks is NULL", open_block_reader, manager, &handle, NULL, NULL, &new_reader);
    REFUSED("reader is NULL", reader_next, NULL, &out);
    REFUSED("batch is NULL", reader_next, reader, NULL);
    REFUSED("buffers is NULL", reader_fill, reader, NULL, &out);
    REFUSED("offsets is NULL", reader_fill, reader, &buffers, &out);
    buffers.key_offsets = (uint32_t[]){0}, buffers.value_offsets = (uint32_t[]){0};
    REFUSED("at least one record", reader_fill, reader, &buffers, &out);
    REFUSED("reader is NULL", reader_memory, NULL, NULL, NULL);
    REFUSED("reader is NULL", reader_grant, NULL, 1);
    REFUSED("reader is NULL", reader_spill, NULL, NULL);
    REFUSED("figures is NULL", reader_figures, reader, NULL, 1);
    REFUSED("dependency is NULL", open_decoder, manager, NULL, &new_decoder);
    REFUSED("decoder is NULL", decoder_expect, NULL, 0, 1, 1);
    REFUSED("data is NULL", decoder_feed, decoder, NULL, 1, &size);
    REFUSED("taken is NULL", decoder_feed, decoder, (const uint8_t *)"x", 1, NULL);
    REFUSED("decoder is NULL", decoder_end_block, NULL);
    REFUSED("batch is NULL", decoder_next, decoder, NULL);
    REFUSED("buffers is NULL", decoder_fill, decoder, NULL, &out);
    REFUSED("figures is NULL", decoder_figures, decoder, NULL, 1);
    CHECK_EQ(api->write_records(NULL, NULL, NULL, NULL), CUTDECK_INVALID_ARGUMENT);
    CHECK_EQ(api->error_status(NULL), CUTDECK_OK);
    CHECK_EQ(*api->error_message(NULL), 0);
    CHECK_EQ(api->error_block(NULL, NULL), CUTDECK_INVALID_ARGUMENT);
    api->error_free(NULL), api->bytes_free(NULL), api->options_free(NULL), api->manager_free(NULL);
    api->writer_cancel(NULL), api->writer_free(NULL), api->reader_cancel(NULL), api->reader_free(NULL);
    api->decoder_free(NULL);
    CHECK(!new_bytes.data && !new_writer && !new_reader && !new_decoder);
    finish_shuffle();
}

// Three good records, but for the change to `bad`.
#define BAD_BATCH(expected, cause, ...)                                                                       \
    do {                                                                                                      \
        const uint32_t offsets[] = {0, 1, 2, 3}, ids[] = {0, 1, 2};                                           \
        cutdeck_batch bad = {sizeof bad, 3,       (const uint8_t *)"abc", 3, offsets, (const uint8_t *)"def", \
                             3,          offsets, .partitions = ids};                                         \
        __VA_ARGS__;                                                                                          \
        size = 1;                                                                                             \
        FAILS(expected, cause, write_records, writer, &bad, &size);                                           \
        CHECK_EQ(size, 0);                                                                                    \
    } while (0)

static void a_rejected_batch_writes_nothing(void) {
    set_up();
    const int32_t invalid = CUTDECK_INVALID_ARGUMENT;
    BAD_BATCH(invalid, "record 2 has partition id 3", bad.partitions = (uint32_t[]){0, 1, PARTITIONS});
    BAD_BATCH(invalid, "partition id 4294967295", bad.partitions = (uint32_t[]){0, UINT32_MAX, 0});
    BAD_BATCH(invalid, "needs a partition id", bad.partitions = NULL);
    BAD_BATCH(invalid, "key offsets run backwards at record 1", bad.key_offsets = (uint32_t[]){0, 2, 1, 3});
    BAD_BATCH(invalid, "value offsets run backwards at record 2",
              bad.value_offsets = (uint32_t[]){0, 1, UINT32_MAX, 3});
    BAD_BATCH(invalid, "past their buffer of 3 bytes", bad.value_offsets = (uint32_t[]){0, 1, 2, 4});
    BAD_BATCH(invalid, "past their buffer of 2 bytes", bad.keys_len = 2);
    BAD_BATCH(invalid, "keys is NULL", bad.keys = NULL);
    BAD_BATCH(invalid, "offsets are NULL", bad.value_offsets = NULL);
    BAD_BATCH(invalid, "misaligned", bad.key_offsets = (const uint32_t *)((const char *)offsets + 1));
    BAD_BATCH(invalid, "impossible length", bad.count = SIZE_MAX);
    BAD_BATCH(invalid, "impossible length", bad.values_len = SIZE_MAX);
    BAD_BATCH(invalid, "struct_size", bad.struct_size = 0);
    BAD_BATCH(invalid, "struct_size", bad.struct_size = sizeof &bad);
    // Refused by its offsets, before a byte is read.
    BAD_BATCH(CUTDECK_LIMIT_EXCEEDED, "bytes in a record", bad.values_len = UINT32_MAX,
              bad.value_offsets = (uint32_t[]){0, 1, 2, UINT32_MAX});
    OK(write_records, writer, &(cutdeck_batch){.struct_size = sizeof(cutdeck_batch)}, NULL);
    finish_shuffle();
}

static void a_row_must_hold_its_key(void) {
    manager = NEW_MANAGER(NULL);
    dependency = rows_dependency(1, 1);
    dependency.partitioner = CUTDECK_PARTITIONER_HASH;
    dependency.key_fields = &(cutdeck_key_field){.kind = CUTDECK_KEY_BYTES};
    dependency.num_key_fields = 1;
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, NULL, &writer);
    uint64_t row[] = {0, (uint64_t)16 << 32 | 9, 0};
    uint32_t offsets[] = {0, 8};
    cutdeck_batch rows = {sizeof rows, 1, .values = (uint8_t *)row, sizeof row, offsets};
    REFUSED("row 0 has 8 bytes", write_records, writer, &rows, NULL);
    offsets[1] = sizeof row;
    REFUSED("pointing outside the row", write_records, writer, &rows, NULL);
    row[1]--;
    rows.partitions = offsets;
    REFUSED("partitioner computes them", write_records, writer, &rows, NULL);
    rows.partitions = NULL;
    OK(write_records, writer, &rows, NULL);
    commit_map(manager, writer);
    records due = {0};
    add_batch(&due, &rows);
    CHECK_SAME(read_partitions(manager, &handle, 0, 1, NULL), due);
    end_shuffle(manager, &handle);
}

#define BAD_DEPENDENCY(expected, cause, ...)                                       \
    do {                                                                           \
        cutdeck_dependency bad = dependency;                                       \
        __VA_ARGS__;                                                               \
        FAILS(expected, cause, register_shuffle, manager, 0, 1, &bad, &new_bytes); \
    } while (0)

static void impossible_shuffles_and_ranges(void) {
    set_up();
    const int32_t invalid = CUTDECK_INVALID_ARGUMENT, limit = CUTDECK_LIMIT_EXCEEDED;
    BAD_DEPENDENCY(invalid, "at least one partition", bad.num_partitions = 0);
    BAD_DEPENDENCY(limit, "partitions is past the limit", bad.num_partitions = UINT32_MAX);
    BAD_DEPENDENCY(limit, "bytes in a record", bad.value_width = INT32_MAX);
    BAD_DEPENDENCY(limit, "fields", bad = rows_dependency(1, UINT32_MAX));
    BAD_DEPENDENCY(invalid, "layout has the unknown value 99", bad.layout = 99);
    BAD_DEPENDENCY(invalid, "partitioner has the unknown value 99", bad.partitioner = 99);
    BAD_DEPENDENCY(invalid, "ordering has the unknown value 99", bad.ordering = 99);
    BAD_DEPENDENCY(invalid, "aggregator has the unknown value 99", bad.aggregator = 99);
    BAD_DEPENDENCY(invalid, "unknown bits", bad.flags = 1 << 30);
    BAD_DEPENDENCY(invalid, "neither keys nor values", bad.key_width = bad.value_width = CUTDECK_WIDTH_NONE);
    BAD_DEPENDENCY(invalid, "fixed width of 8", bad.aggregator = CUTDECK_AGGREGATOR_SUM_INT64);
    BAD_DEPENDENCY(invalid, "needs an aggregator", bad.flags = CUTDECK_MAP_SIDE_COMBINE);
    BAD_DEPENDENCY(invalid, "samples is NULL", bad.partitioner = CUTDECK_PARTITIONER_RANGE);
    BAD_DEPENDENCY(invalid, "key_fields is NULL", bad.num_key_fields = 1);
    BAD_DEPENDENCY(invalid, "ends at byte 12", bad.key_width = 8, bad.ordering = CUTDECK_ORDERING_KEY,
                   bad.num_key_fields = 1, bad.key_fields = &(cutdeck_key_field){4, CUTDECK_KEY_INT64, 0});
    FAILS(limit, "maps is past the limit", register_shuffle, manager, 0, UINT32_MAX, &dependency, &new_bytes);
    REFUSED("map index 2 is out of range", get_writer, manager, &handle, 2, 9, NULL, &new_writer);
    REFUSED("map range [0, 3)", open_reader, manager, &handle, 0, 3, 0, 1, NULL, &new_reader);
    REFUSED("map range [1, 0)", plan_read, manager, &handle, 1, 0, 0, 1, &new_bytes);
    REFUSED("partition range [0, 4)", open_reader, manager, &handle, 0, 1, 0, 4, NULL, &new_reader);
    REFUSED("partition range [2, 1)", map_bytes, manager, &handle, 0, 1, 2, 1, numbers, 1);
    REFUSED("room for 2", partition_bytes, manager, &handle, 0, 1, 0, PARTITIONS, numbers, 2);
    REFUSED("partition range [0, 4)", decoder_expect, decoder, 0, 4, 1);
    finish_shuffle();
}

static void calls_out_of_order(void) {
    set_up();
    OUT_OF_ORDER("already registered", register_shuffle, manager, 5, 2, &dependency, &new_bytes);
    FAILS(CUTDECK_MISSING_MAP_OUTPUT, "map 1 of shuffle 5", open_reader, manager, &handle, 0, 2, 0, 1, NULL,
          &new_reader);
    OUT_OF_ORDER("cutdeck_writer_commit", writer_finish, writer, numbers, NULL, PARTITIONS, NULL);
    OUT_OF_ORDER("without host memory", writer_grant, writer, 1);
    OK(writer_commit, writer, &new_bytes);
    api->bytes_free(&new_bytes);
    OUT_OF_ORDER("already finished", write_records, writer, &batch, NULL);
    OUT_OF_ORDER("already finished", writer_commit, writer, &new_bytes);
    size_t files = files_under(scratch);
    OK(writer_abort, writer);
    CHECK_EQ(files_under(scratch), files);
    OK(get_writer, manager, &handle, 1, 2, NULL, &new_writer);
    OK(writer_abort, new_writer);
    OUT_OF_ORDER("aborted", write_records, new_writer, &batch, NULL);
    api->writer_free(new_writer);
    OUT_OF_ORDER("expect before each block", decoder_feed, decoder, (const uint8_t *)"x", 1, &size);
    OUT_OF_ORDER("expect before each block", decoder_end_block, decoder);
    OK(decoder_expect, decoder, 0, 1, 9);
    OK(decoder_feed, decoder, (const uint8_t *)"\x10", 1, &size);
    OUT_OF_ORDER("has started", decoder_expect, decoder, 0, 1, 1);
    OK(decoder_end_block, decoder);
    OUT_OF_ORDER("has ended", decoder_feed, decoder, (const uint8_t *)"x", 1, &size);
    FAILS(CUTDECK_CORRUPT, "cut", decoder_next, decoder, &batch);
    OK(unregister_shuffle, manager, &handle);
    OK(unregister_shuffle, manager, &handle);
    FAILS(CUTDECK_NOT_FOUND, "not registered", get_writer, manager, &handle, 0, 9, NULL, &new_writer);
    FAILS(CUTDECK_NOT_FOUND, "not registered", commit_map_status, manager, &status, NULL);
    FAILS(CUTDECK_FETCH_FAILED, "shuffle 5", reader_next, reader, &batch);
    tear_down();
}

static void refuse_as(const cutdeck_bytes *kind, const cutdeck_bytes *garbage) {
    if (kind == &handle) REFUSED("not a shuffle handle", get_writer, manager, garbage, 0, 9, NULL, &new_writer);
    if (kind == &status) REFUSED("not a map status", commit_map_status, manager, garbage, NULL);
    if (kind == &blocks) REFUSED("not a block list", open_block_reader, manager, &handle, garbage, NULL, &new_reader);
}

static void garbage_for_a_handle_status_or_block_list(void) {
    set_up();
    const cutdeck_bytes *kinds[] = {&handle, &status, &blocks};
    for (size_t kind = 0; kind < 3; kind++) {
        const cutdeck_bytes *good = kinds[kind];
        uint8_t *copy = memcpy(resized(NULL, good->len), good->data, good->len);
        refuse_as(good, kinds[(kind + 1) % 3]);
        for (size_t at = 0; at < good->len; at++) {
            refuse_as(good, &(cutdeck_bytes){copy, at});
            copy[at] ^= 1 << at % 8;
            refuse_as(good, &(cutdeck_bytes){copy, good->len});
            copy[at] ^= 1 << at % 8;
        }
        free(copy);
    }
    OK(register_shuffle, manager, 6, 2, &dependency, &new_bytes);
    REFUSED("different shuffles", open_block_reader, manager, &new_bytes, &blocks, NULL, &new_reader);
    api->bytes_free(&new_bytes);
    finish_shuffle();
}

// The host learns which output is bad, reports it, and reruns that map.
static void a_cut_or_damaged_file_leads_to_a_rerun(void) {
    for (int cut = 0; cut < 2; cut++) {
        set_up();
        char pattern[300];
        glob_t found;
        snprintf(pattern, sizeof pattern, "%s/*/shuffle_5_0_0.data", scratch);
        CHECK(!glob(pattern, 0, NULL, &found));
        FILE *file = fopen(found.gl_pathv[0], "r+b");
        CHECK(file && (cut ? !ftruncate(fileno(file), 9) : fputs("\x10\x01\x01\x01junk", file) >= 0) && !fclose(file));
        globfree(&found);

        SIZED(cutdeck_batch, out);
        SIZED(cutdeck_failed_block, failed);
        CHECK_EQ(TRY(reader_next, reader, &out), CUTDECK_FETCH_FAILED);
        cutdeck_error *error = take_error();
        CHECK_CONTAINS(api->error_message(error), cut ? "cut short" : "checksum");
        CHECK_EQ(api->error_block(error, &failed), CUTDECK_OK);
        CHECK(failed.shuffle_id == 5 && failed.map_index == 0 && failed.map_id == 0 && failed.partition == 0);
        uint32_t removed, missing[2];
        if (cut) OK(report_lost_output, manager, &handle, failed.map_id, &removed);
        else OK(report_lost_location, manager, &handle, failed.location, failed.location_len, &removed);
        api->error_free(error);
        CHECK_EQ(removed, 1);
        OK(missing_maps, manager, &handle, missing, 2, &size);
        CHECK(size == 2 && missing[0] == 0 && missing[1] == 1);

        OK(get_writer, manager, &handle, 0, 2, NULL, &new_writer);
        batch.count -= cut;
        OK(write_records, new_writer, &batch, NULL);
        CHECK_EQ(commit_map(manager, new_writer), cut ? CUTDECK_COMMIT_RERUN_READERS : CUTDECK_COMMIT_WON);
        tear_down();
    }
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(null_arguments);
    RUN(a_rejected_batch_writes_nothing);
    RUN(a_row_must_hold_its_key);
    RUN(impossible_shuffles_and_ranges);
    RUN(calls_out_of_order);
    RUN(garbage_for_a_handle_status_or_block_list);
    RUN(a_cut_or_damaged_file_leads_to_a_rerun);
    return 0;
}
