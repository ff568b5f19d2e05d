// Each disk operation of a task fails in turn, as on a full disk.
#include "inject.h"

#include "records.h"

static cutdeck_dependency dependency;
static cutdeck_manager *manager;
static cutdeck_bytes handle;
static records input;

// Returns the first failure, with its error to take, or CUTDECK_OK once map 1 is committed.
static int32_t try_map(uint64_t map_id) {
    cutdeck_writer *writer;
    cutdeck_bytes status;
    cutdeck_batch batch = batch_of(&input, 0, input.count, &dependency);
    size_t reserved;
    int32_t result = TRY(get_writer, manager, &handle, 1, map_id, NULL, &writer);
    if (result == CUTDECK_OK) result = TRY(write_records, writer, &batch, NULL);
    if (result == CUTDECK_OK) result = TRY(writer_commit, writer, &status);
    if (result == CUTDECK_OK) OK(commit_map_status, manager, &status, NULL), api->bytes_free(&status);
    CHECK(!api->manager_memory(manager, NULL, &reserved, NULL) && reserved == 0);
    api->writer_free(writer);
    return result;
}

static records expected_maps(size_t count) {
    records due = expected_read((records[]){input, input}, count, 0, dependency.num_partitions);
    return dependency.ordering ? sorted(due, by_key) : due;
}

static void check_full_disk(int32_t result) {
    CHECK_CONTAINS(api->error_message(last_error), scratch);
    check_failure(result, result == CUTDECK_FETCH_FAILED ? result : CUTDECK_IO, "No space left", __FILE__, __LINE__);
}

static void fail_each_step_of_a_map(void) {
    size_t files = files_under(scratch);
    uint64_t nth = 1;
    for (;; nth++) {
        TRYING("step %d of a map with %u partitions", (int)nth, dependency.num_partitions);
        inject(FULL_DISK, nth);
        int32_t result = try_map(7);
        if (!inject(FULL_DISK, 0)) break;
        check_full_disk(result);
        CHECK_EQ(result, CUTDECK_IO);
        CHECK_EQ(files_under(scratch), files);
        cutdeck_reader *reader;
        OK(open_reader, manager, &handle, 0, 1, 0, dependency.num_partitions, NULL, &reader);
        CHECK_SAME(drain(reader), expected_maps(1));
    }
    CHECK(nth > 15 && !last_error);
}

// A commit that finds its map id taken must leave the winner alone, however it fails.
static void fail_each_step_of_a_repeated_map(void) {
    size_t files = files_under(scratch);
    for (uint64_t nth = 1;; nth++) {
        TRYING("step %d of a repeated map", (int)nth);
        inject(FULL_DISK, nth);
        int32_t result = try_map(7);
        CHECK_EQ(files_under(scratch), files);
        if (!inject(FULL_DISK, 0)) break;
        check_full_disk(result);
    }
}

static void fail_each_step_of_a_reader(void) {
    for (uint64_t nth = 1;; nth++) {
        TRYING("step %d of a reader with %u partitions", (int)nth, dependency.num_partitions);
        cutdeck_reader *reader;
        records found = {0};
        int32_t result;
        SIZED(cutdeck_batch, batch);
        OK(open_reader, manager, &handle, 0, 2, 0, dependency.num_partitions, NULL, &reader);
        inject(FULL_DISK, nth);
        while ((result = TRY(reader_next, reader, &batch)) == CUTDECK_OK) add_batch(&found, &batch);
        api->reader_free(reader);
        if (!inject(FULL_DISK, 0)) {
            CHECK(nth > 2 && result == CUTDECK_DONE);
            CHECK_SAME(found, expected_maps(2));
            return;
        }
        // A reader's own spill must not be blamed on a map.
        CHECK_EQ(result == CUTDECK_IO, strstr(api->error_message(last_error), "spill") != NULL);
        check_full_disk(result);
        free_records(&found);
    }
}

static void every_step_of_every_writer_and_reader(void) {
    for (uint32_t writer = CUTDECK_WRITER_BYPASS; writer <= CUTDECK_WRITER_SORT; writer++) {
        manager = NEW_MANAGER("spark.shuffle.spill.numElementsForceSpillThreshold", "400", "spark.shuffle.sync", "true",
                              "spark.cutdeck.codec", "none");
        dependency = bytes_dependency(writer == CUTDECK_WRITER_BYPASS ? 4 : 201, 0, 300);
        if (writer == CUTDECK_WRITER_SORT)
            dependency.ordering = CUTDECK_ORDERING_KEY, dependency.flags = CUTDECK_NOT_RELOCATABLE;
        input = random_records(&dependency, 1000, 0);
        OK(register_shuffle, manager, 0, 2, &dependency, &handle);
        run_map(manager, &handle, 0, &input, &dependency, NULL);
        fail_each_step_of_a_map();
        fail_each_step_of_a_repeated_map();
        fail_each_step_of_a_reader();
        inject(FULL_DISK, 1);
        FAILS(CUTDECK_IO, scratch, unregister_shuffle, manager, &handle);
        free_records(&input);
        end_shuffle(manager, &handle);
    }
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(every_step_of_every_writer_and_reader);
    return 0;
}
