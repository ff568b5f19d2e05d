// A panic reaches the caller as a status, and poisons one object only.
#include "inject.h"

#include "fixture.h"

#include <fcntl.h>

#define PANICKED(...) FAILS(CUTDECK_PANIC, "injected fault", __VA_ARGS__)

// The call panics in a fresh set of objects, and `then` follows. The next set must work.
#define PANICS(then, ...)           \
    do {                            \
        TRYING("%s", #__VA_ARGS__); \
        set_up();                   \
        inject(PANIC_IN_EXPORT, 1); \
        PANICKED(__VA_ARGS__);      \
        then();                     \
    } while (0)

// The call has no status to return.
#define SURVIVES(call)                     \
    do {                                   \
        TRYING("%s", #call);               \
        inject(PANIC_IN_EXPORT, 1);        \
        call;                              \
        CHECK(inject(PANIC_IN_EXPORT, 0)); \
    } while (0)

static cutdeck_batch out = {.struct_size = sizeof out};
static cutdeck_bytes new_bytes;
static cutdeck_writer *new_writer;
static cutdeck_reader *new_reader;
static uint64_t numbers[PARTITIONS];
static size_t size;

static void only_the_manager_is_poisoned(void) {
    PANICKED(manager_memory, manager, NULL, NULL);
    OK(write_records, writer, &batch, NULL);
    CHECK_EQ(OK(reader_next, reader, &out), CUTDECK_OK);
    tear_down();
}

static void only_the_writer_is_poisoned(void) {
    PANICKED(writer_commit, writer, &new_bytes);
    api->writer_free(writer);
    OK(get_writer, manager, &handle, 1, 2, NULL, &writer);
    finish_shuffle();
}

static void only_the_reader_is_poisoned(void) {
    PANICKED(reader_next, reader, &out);
    api->reader_free(reader);
    OK(open_block_reader, manager, &handle, &blocks, NULL, &reader);
    finish_shuffle();
}

static void only_the_decoder_is_poisoned(void) {
    PANICKED(decoder_next, decoder, &out);
    finish_shuffle();
}

static void in_the_managers_exports(void) {
    void (*then)(void) = only_the_manager_is_poisoned;
    cutdeck_decoder *new_decoder;
    SIZED(cutdeck_output_files, files);
    PANICS(then, manager_memory, manager, NULL, NULL);
    PANICS(then, manager_figures, manager, numbers, 1);
    PANICS(then, register_shuffle, manager, 0, 1, &dependency, &new_bytes);
    PANICS(then, unregister_shuffle, manager, &handle);
    PANICS(then, commit_map_status, manager, &status, NULL);
    PANICS(then, report_lost_output, manager, &handle, 0, NULL);
    PANICS(then, report_lost_location, manager, &handle, "x", 1, NULL);
    PANICS(then, missing_maps, manager, &handle, NULL, 0, &size);
    PANICS(then, partition_bytes, manager, &handle, 0, 1, 0, 1, numbers, 1);
    PANICS(then, map_bytes, manager, &handle, 0, 1, 0, 1, numbers, 1);
    PANICS(then, plan_read, manager, &handle, 0, 1, 0, 1, &new_bytes);
    PANICS(then, get_writer, manager, &handle, 0, 9, NULL, &new_writer);
    PANICS(then, open_output_writer, manager, &dependency, &files, NULL, &new_writer);
    PANICS(then, open_reader, manager, &handle, 0, 1, 0, 1, NULL, &new_reader);
    PANICS(then, open_block_reader, manager, &handle, &blocks, NULL, &new_reader);
    PANICS(then, open_decoder, manager, &dependency, &new_decoder);
    CHECK(!new_bytes.data && !new_writer && !new_reader && !new_decoder);
}

static void in_the_tasks_exports(void) {
    SIZED(cutdeck_buffers, buffers);
    void (*then)(void) = only_the_writer_is_poisoned;
    PANICS(then, write_records, writer, &batch, NULL);
    PANICS(then, writer_commit, writer, &new_bytes);
    PANICS(then, writer_finish, writer, numbers, NULL, PARTITIONS, NULL);
    PANICS(then, writer_abort, writer);
    PANICS(then, writer_memory, writer, NULL, NULL);
    PANICS(then, writer_grant, writer, 1);
    PANICS(then, writer_spill, writer, NULL);
    PANICS(then, writer_figures, writer, numbers, 1);
    then = only_the_reader_is_poisoned;
    PANICS(then, reader_next, reader, &out);
    PANICS(then, reader_fill, reader, &buffers, &out);
    PANICS(then, reader_memory, reader, NULL, NULL);
    PANICS(then, reader_grant, reader, 1);
    PANICS(then, reader_spill, reader, NULL);
    PANICS(then, reader_figures, reader, numbers, 1);
    then = only_the_decoder_is_poisoned;
    PANICS(then, decoder_expect, decoder, 0, 1, 1);
    PANICS(then, decoder_feed, decoder, NULL, 0, &size);
    PANICS(then, decoder_end_block, decoder);
    PANICS(then, decoder_next, decoder, &out);
    PANICS(then, decoder_fill, decoder, &buffers, &out);
    PANICS(then, decoder_figures, decoder, numbers, 1);
}

static void in_the_other_exports(void) {
    SIZED(cutdeck_shuffle_info, info);
    SIZED(cutdeck_map_info, map_info);
    cutdeck_options *options;
    cutdeck_manager *new_manager;
    PANICS(finish_shuffle, manager_new, NULL, &new_manager);
    PANICS(finish_shuffle, describe_shuffle, &handle, &info);
    PANICS(finish_shuffle, describe_map_status, &status, &map_info, NULL);
    PANICS(finish_shuffle, log_to_callback, CUTDECK_LOG_OFF, NULL, NULL);
    PANICS(finish_shuffle, options_new, &options);
    OK(options_new, &options);
    PANICS(finish_shuffle, options_set, options, "spark.local.dir", 15, "x", 1);
    PANICKED(manager_new, options, &new_manager);
    SURVIVES(api->options_free(options));
    SURVIVES(CHECK_EQ(api->log_to_stderr(NULL), CUTDECK_PANIC));

    set_up();
    OK(write_records, writer, &batch, NULL);
    OK(writer_spill, writer, NULL);
    SURVIVES(api->writer_cancel(writer));
    SURVIVES(api->reader_cancel(reader));
    SURVIVES(api->writer_free(writer));
    SURVIVES(api->reader_free(reader));
    SURVIVES(api->decoder_free(decoder));
    OK(manager_memory, manager, NULL, &size);
    CHECK_EQ(size, 0);
    SURVIVES(api->manager_free(manager));
    SURVIVES(api->bytes_free(&status));
    writer = NULL, reader = NULL, decoder = NULL, manager = NULL;
    tear_down();
}

static void on_a_pool_thread(void) {
    dependency = bytes_dependency(PARTITIONS, 8, 500);
    input = random_records(&dependency, 12000, 0);
    batch = batch_of(&input, 0, input.count, &dependency);
    manager = NEW_MANAGER("spark.cutdeck.threads", "1", "spark.cutdeck.codec", "lz4");
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    uint64_t nth = 1;
    for (;; nth++) {
        TRYING("job %d", (int)nth);
        inject(PANIC_ON_WORKER, nth);
        OK(get_writer, manager, &handle, 0, nth, NULL, &writer);
        int32_t result = TRY(write_records, writer, &batch, NULL);
        if (result == CUTDECK_OK) result = TRY(writer_commit, writer, &status);
        if (!inject(PANIC_ON_WORKER, 0)) break;
        check_failure(result, CUTDECK_PANIC, "injected fault", __FILE__, __LINE__);
        PANICKED(writer_commit, writer, &status);
        OK(manager_memory, manager, NULL, &size);
        CHECK(size == 0 && files_under(scratch) == 0);
        api->writer_free(writer);
    }
    CHECK(nth > 1 && !last_error);
    OK(commit_map_status, manager, &status, NULL);
    CHECK_SAME(read_partitions(manager, &handle, 0, PARTITIONS, NULL), expected_read(&input, 1, 0, PARTITIONS));
    api->writer_free(writer), api->bytes_free(&status);
    free_records(&input);
    end_shuffle(manager, &handle);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    // Rust prints each panic, which would bury a failure among hundreds of lines.
    stderr = fdopen(dup(STDERR_FILENO), "w");
    setvbuf(stderr, NULL, _IONBF, 0);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    RUN(in_the_managers_exports);
    RUN(in_the_tasks_exports);
    RUN(in_the_other_exports);
    RUN(on_a_pool_thread);
    return 0;
}
