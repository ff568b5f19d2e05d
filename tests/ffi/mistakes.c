// Mistakes that come naturally to a C host. Each must be an error, never a short or stale result.
#include "model/arrow.h"
#include "output.h"

static void a_rerun_that_readers_must_follow_needs_an_outcome(void) {
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = bytes_dependency(2, 8, 8);
    records first = random_records(&dependency, 50, 1), second = random_records(&dependency, 50, 2);
    cutdeck_bytes handle, status;
    cutdeck_writer *writer;
    cutdeck_reader *reader;
    uint32_t outcome;
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    run_map(manager, &handle, 0, &first, &dependency, NULL);
    CHECK_SAME(read_partitions(manager, &handle, 0, 1, NULL), expected_read(&first, 1, 0, 1));
    FAILS(CUTDECK_INVALID_ARGUMENT, "NUL byte", report_lost_location, manager, &handle, scratch, sizeof scratch, NULL);
    OK(report_lost_output, manager, &handle, 0, NULL);
    OK(get_writer, manager, &handle, 0, 1, NULL, &writer);
    write_all(writer, &second, &dependency);
    OK(writer_commit, writer, &status);
    FAILS(CUTDECK_INVALID_ARGUMENT, "run every reader again", commit_map_status, manager, &status, NULL);
    FAILS(CUTDECK_MISSING_MAP_OUTPUT, "map 0", open_reader, manager, &handle, 0, 1, 1, 2, NULL, &reader);
    OK(commit_map_status, manager, &status, &outcome);
    CHECK_EQ(outcome, CUTDECK_COMMIT_RERUN_READERS);
    CHECK_SAME(read_partitions(manager, &handle, 0, 2, NULL), expected_read(&second, 1, 0, 2));
    api->writer_free(writer), api->bytes_free(&status), free_records(&first), free_records(&second);
    end_shuffle(manager, &handle);
}

static void an_output_writer_does_not_finish_without_refused_records(void) {
    cutdeck_manager *manager = NEW_MANAGER("spark.cutdeck.codec", "none");
    cutdeck_dependency dependency = bytes_dependency(1, 8, 500);
    cutdeck_task_options options = {sizeof options, .flags = CUTDECK_TASK_HOST_MEMORY};
    cutdeck_output_files files = output_files(0);
    records input = random_records(&dependency, 6000, 0);
    cutdeck_batch batch = batch_of(&input, 0, input.count, &dependency);
    cutdeck_writer *writer;
    uint64_t length;
    OK(open_output_writer, manager, &dependency, &files, &options, &writer);
    CHECK_EQ(OK(write_records, writer, &batch, NULL), CUTDECK_NEED_MEMORY);
    FAILS(CUTDECK_INVALID_STATE, "never written", writer_finish, writer, &length, NULL, 1, NULL);
    api->writer_free(writer), api->manager_free(manager), free_records(&input);
    CHECK_EQ(files_under(scratch), 0);
}

static void an_arrow_batch_goes_on_only_where_it_stopped_and_streams_once(void) {
    cutdeck_manager *manager = NEW_MANAGER("spark.cutdeck.codec", "none");
    cutdeck_dependency dependency = bytes_dependency(1, 8, 500);
    cutdeck_task_options options = {sizeof options, .flags = CUTDECK_TASK_HOST_MEMORY};
    records input = random_records(&dependency, 6000, 0), found = {0};
    arrow_schema schema;
    arrow_batch batch;
    cutdeck_bytes handle;
    cutdeck_writer *writer;
    size_t taken, first = 0;
    job.fields = 2;
    dependency = bytes_dependency(1, 0, 0);
    dependency.layout = CUTDECK_LAYOUT_ARROW, dependency.arrow_schema = lend_schema(&schema);
    lend_arrow(&batch, &input, 0, input.count);
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, &options, &writer);
    while (OK(write_arrow, writer, &schema.all, &batch.all, input.partitions, first, &taken) == CUTDECK_NEED_MEMORY) {
        first += taken;
        FAILS(CUTDECK_INVALID_ARGUMENT, "first_row", write_arrow, writer, &schema.all, &batch.all, input.partitions, first + 1, NULL);
        OK(writer_spill, writer, NULL);
    }
    CHECK(first > 0);
    FAILS(CUTDECK_INVALID_ARGUMENT, "first_row", write_arrow, writer, &schema.all, &batch.all, input.partitions, first, NULL);
    commit_map(manager, writer);

    cutdeck_reader *reader;
    struct ArrowArrayStream stream;
    struct ArrowArray rows;
    OK(open_reader, manager, &handle, 0, 1, 0, 1, NULL, &reader);
    OK(reader_arrow_stream, reader, 1000, &stream);
    while (!stream.get_next(&stream, &rows) && rows.release) add_arrow(&found, &rows);
    stream.release(&stream);
    FAILS(CUTDECK_INVALID_STATE, "open another", reader_arrow_stream, reader, 1000, &stream);
    api->reader_free(reader), free(batch.valid);
    CHECK_SAME(found, input);
    end_shuffle(manager, &handle);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(a_rerun_that_readers_must_follow_needs_an_outcome);
    RUN(an_output_writer_does_not_finish_without_refused_records);
    RUN(an_arrow_batch_goes_on_only_where_it_stopped_and_streams_once);
}
