// A panic reaches the caller as a status, and poisons one object only.
#include "inject.h"

#include "fixture.h"

#include <errno.h>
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
    PANICS(then, decoder_last_partition, decoder, &(uint32_t){0});
    PANICS(then, decoder_figures, decoder, numbers, 1);
}

static cutdeck_sorter *sorter;

static void only_the_sorter_is_poisoned(void) {
    PANICKED(sorter_finish, sorter);
    SURVIVES(api->sorter_cancel(sorter));
    SURVIVES(api->sorter_free(sorter));
    finish_shuffle();
}

static cutdeck_sorter *new_sorter(void) {
    cutdeck_dependency ordered = dependency;
    ordered.ordering = CUTDECK_ORDERING_KEY;
    inject(PANIC_IN_EXPORT, 0);
    OK(open_sorter, manager, &ordered, NULL, 0, NULL, &sorter);
    inject(PANIC_IN_EXPORT, 1);
    return sorter;
}

static void in_the_sorters_exports(void) {
    SIZED(cutdeck_buffers, buffers);
    PANICS(only_the_manager_is_poisoned, open_sorter, manager, &dependency, NULL, 0, NULL, &sorter);
    CHECK(!sorter);
    void (*then)(void) = only_the_sorter_is_poisoned;
    PANICS(then, sorter_write, new_sorter(), &batch, NULL);
    PANICS(then, sorter_expect, new_sorter(), 0, 1, 1);
    PANICS(then, sorter_feed, new_sorter(), NULL, 0, NULL);
    PANICS(then, sorter_end_block, new_sorter());
    PANICS(then, sorter_finish, new_sorter());
    PANICS(then, sorter_next, new_sorter(), &out);
    PANICS(then, sorter_fill, new_sorter(), &buffers, &out);
    PANICS(then, sorter_memory, new_sorter(), NULL, NULL);
    PANICS(then, sorter_grant, new_sorter(), 1);
    PANICS(then, sorter_spill, new_sorter(), NULL);
    PANICS(then, sorter_figures, new_sorter(), numbers, 1);
}

static void in_the_exports_for_errors_and_loading(void) {
    SIZED(cutdeck_failed_block, block);
    cutdeck_get_api_fn get_api;
    *(void **)&get_api = dlsym(library, "cutdeck_get_api");
    SURVIVES(CHECK(!get_api(CUTDECK_API_VERSION)));
    CHECK_EQ(TRY(options_new, NULL), CUTDECK_INVALID_ARGUMENT);
    cutdeck_error *error = take_error();
    SURVIVES(CHECK_EQ(api->error_status(error), CUTDECK_PANIC));
    SURVIVES(CHECK(api->error_message(error)));
    SURVIVES(CHECK_EQ(api->error_block(error, &block), CUTDECK_PANIC));
    SURVIVES(api->error_free(error));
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

static void wake(void *user_data) { (void)user_data; }

static void in_the_network_exports(void) {
    uint32_t number;
    PANICS(only_the_manager_is_poisoned, manager_server_url, manager, &new_bytes);
    PANICS(only_the_manager_is_poisoned, set_mergers, manager, "", 0);
    PANICS(only_the_manager_is_poisoned, finalize_merge, manager, &handle, &number);
    PANICS(only_the_reader_is_poisoned, reader_set_waker, reader, wake, NULL);
}

static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }

static void in_the_arrow_exports(void) {
    struct ArrowSchema column = {.format = "l", .name = "n", .release = release_schema}, *columns = &column;
    struct ArrowSchema schema = {.format = "+s", .n_children = 1, .children = &columns, .release = release_schema};
    struct ArrowArray array = {0};
    struct ArrowArrayStream stream = {0};
    PANICS(only_the_writer_is_poisoned, write_arrow, writer, &schema, &array, NULL, 0, &size);
    PANICS(only_the_reader_is_poisoned, reader_next_arrow, reader, 1, &array);
    PANICS(only_the_reader_is_poisoned, reader_arrow_stream, reader, 1, &stream);
    PANICS(only_the_decoder_is_poisoned, decoder_next_arrow, decoder, 1, &array);
    CHECK(!array.release && !stream.release);

    // A stream's callbacks are entries to the library too.
    dependency = (cutdeck_dependency){
        .struct_size = sizeof dependency, .num_partitions = 1, .layout = CUTDECK_LAYOUT_ARROW, .arrow_schema = &schema};
    manager = NEW_MANAGER(NULL);
    OK(register_shuffle, manager, 0, 0, &dependency, &handle);
    for (int in_schema = 0; in_schema < 2; in_schema++) {
        struct ArrowSchema exported;
        OK(open_reader, manager, &handle, 0, 0, 0, 1, NULL, &reader);
        OK(reader_arrow_stream, reader, 1, &stream);
        SURVIVES(CHECK_EQ(in_schema ? stream.get_schema(&stream, &exported) : stream.get_next(&stream, &array), EIO));
        CHECK_CONTAINS(stream.get_last_error(&stream), "injected fault");
        SURVIVES(stream.release(&stream));
        CHECK(!stream.release);
        PANICKED(reader_next_arrow, reader, 1, &array);
        api->reader_free(reader);
    }
    end_shuffle(manager, &handle);
}

static cutdeck_metrics *metrics;
static cutdeck_registry *registry;
static cutdeck_metric *counter;
static int released;

static void note_release(void *user_data) { (void)user_data, released++; }

static void set_up_metrics(void) {
    OK(metrics_new, "executor", 8, NULL, &metrics);
    OK(registry_new, &registry);
    OK(registry_metric, registry, CUTDECK_METRIC_COUNTER, "n", 1, &counter);
    OK(metrics_register_source, metrics, "host", 4, registry);
}

// The call panics and poisons `victim`, which may be NULL. The other objects go on.
#define METRICS_PANIC(victim, ...)                             \
    do {                                                       \
        TRYING("%s", #__VA_ARGS__);                            \
        set_up_metrics();                                      \
        inject(PANIC_IN_EXPORT, 1);                            \
        PANICKED(__VA_ARGS__);                                 \
        check_poisoned(victim);                                \
    } while (0)

static void check_poisoned(const void *victim) {
    if (victim == metrics) PANICKED(metrics_task_started, metrics);
    else OK(metrics_task_started, metrics);
    OK(metric_update, counter, 1);
    if (victim == registry) PANICKED(registry_remove, registry, "n", 1);
    else OK(registry_remove, registry, "n", 1);
    SURVIVES(api->metric_free(counter));
    SURVIVES(api->registry_free(registry));
    SURVIVES(api->metrics_free(metrics));
}

static void in_the_metrics_exports(void) {
    SIZED(cutdeck_sink_class, sink);
    SIZED(cutdeck_task_report, task);
    SIZED(cutdeck_file_system_report, file_system);
    cutdeck_metrics *new_metrics;
    cutdeck_registry *new_registry;
    cutdeck_metric *new_metric;
    uint16_t port;
    sink.release = note_release;
    manager = NEW_MANAGER(NULL);
    METRICS_PANIC(NULL, metrics_new, "driver", 6, NULL, &new_metrics);
    METRICS_PANIC(metrics, metrics_follow, metrics, manager);
    METRICS_PANIC(metrics, metrics_define_sink, metrics, "a", 1, &sink);
    METRICS_PANIC(metrics, metrics_define_source, metrics, "a", 1, NULL, NULL, note_release);
    METRICS_PANIC(metrics, metrics_register_source, metrics, "a", 1, registry);
    METRICS_PANIC(metrics, metrics_remove_source, metrics, "host", 4);
    METRICS_PANIC(metrics, metrics_start, metrics, &new_bytes);
    METRICS_PANIC(metrics, metrics_add_sink, metrics, "a", 1, 1000, &sink);
    METRICS_PANIC(metrics, metrics_port, metrics, &port);
    METRICS_PANIC(metrics, metrics_report, metrics);
    METRICS_PANIC(metrics, metrics_read, metrics, NULL, NULL);
    METRICS_PANIC(metrics, metrics_stop, metrics);
    METRICS_PANIC(metrics, metrics_task_started, metrics);
    METRICS_PANIC(metrics, metrics_task_ended, metrics, &task);
    METRICS_PANIC(metrics, metrics_pool_size, metrics, 1, 1);
    METRICS_PANIC(metrics, metrics_file_system_used, metrics, "file", 4, &file_system);
    METRICS_PANIC(NULL, registry_new, &new_registry);
    METRICS_PANIC(registry, registry_metric, registry, CUTDECK_METRIC_COUNTER, "a", 1, &new_metric);
    METRICS_PANIC(registry, registry_gauge, registry, "a", 1, NULL, NULL, note_release);
    METRICS_PANIC(registry, registry_remove, registry, "n", 1);
    METRICS_PANIC(NULL, metric_update, counter, 1);
    CHECK(!new_metrics && !new_registry && !new_metric && !new_bytes.data);
    // The library owns the host's data from the call on, however that ends.
    CHECK_EQ(released, 4);
    OK(manager_memory, manager, NULL, NULL);
    api->manager_free(manager);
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
    RUN(in_the_sorters_exports);
    RUN(in_the_exports_for_errors_and_loading);
    RUN(in_the_other_exports);
    RUN(in_the_network_exports);
    RUN(in_the_arrow_exports);
    RUN(in_the_metrics_exports);
    RUN(on_a_pool_thread);
    return 0;
}
