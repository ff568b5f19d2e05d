// Shuffles at the edges of memory, descriptors, record size and partition count.
#include "stream.h"

#include <sys/resource.h>

static void resident_memory_stays_within_the_budget(void) { check_every_writers_memory(240, 24); }

static void thousands_of_spills_need_few_descriptors(void) {
    struct rlimit usual;
    size_t spills = scaled(2000, 40), before = open_descriptors();
    CHECK(!getrlimit(RLIMIT_NOFILE, &usual));
    struct rlimit few = {128, usual.rlim_max};
    CHECK(!setrlimit(RLIMIT_NOFILE, &few));
    for (uint32_t ordering = CUTDECK_ORDERING_NONE; ordering <= CUTDECK_ORDERING_KEY; ordering++) {
        cutdeck_manager *manager = NEW_MANAGER("spark.shuffle.spill.numElementsForceSpillThreshold", "10",
                                               "spark.cutdeck.memory.budget", "8m");
        cutdeck_dependency dependency = bytes_dependency(5000, 0, 0);
        dependency.ordering = ordering, dependency.flags = ordering ? CUTDECK_NOT_RELOCATABLE : 0;
        records input = random_records(&dependency, 10 * spills, 0), due = expected_read(&input, 1, 0, 5000);
        cutdeck_bytes handle;
        cutdeck_writer *writer;
        uint64_t figures[CUTDECK_FIGURE_COUNT];
        OK(register_shuffle, manager, 0, 1, &dependency, &handle);
        OK(get_writer, manager, &handle, 0, 0, NULL, &writer);
        write_all(writer, &input, &dependency);
        OK(writer_figures, writer, figures, COUNT_OF(figures));
        CHECK_EQ(figures[CUTDECK_FIGURE_SPILLS], spills);
        // Past 1,024 spills, a second file holds those that have been joined.
        CHECK_EQ(open_descriptors(), before + (spills > 1024 ? 2 : 1));
        commit_map(manager, writer);
        CHECK_SAME(read_partitions(manager, &handle, 0, 5000, NULL), ordering ? sorted(due, by_key) : due);
        free_records(&input);
        end_shuffle(manager, &handle);
    }
    CHECK(!setrlimit(RLIMIT_NOFILE, &usual));
}

static void a_huge_record_between_two_tiny_ones(void) {
    size_t len = scaled(100 * MIB, MIB);
    uint64_t *huge = resized(NULL, len), seed = 0;
    for (size_t at = 0; at < len / 8; at++) huge[at] = at % 3 ? at : next_random(&seed);
    records input = {0};
    add_record(&input, (cutdeck_bytes){(const uint8_t *)"a", 1}, (cutdeck_bytes){0}, 1);
    add_record(&input, (cutdeck_bytes){(const uint8_t *)"b", 1}, (cutdeck_bytes){(uint8_t *)huge, len}, 1);
    add_record(&input, (cutdeck_bytes){(const uint8_t *)"c", 1}, (cutdeck_bytes){0}, 1);
    free(huge);
    for (uint32_t writer = CUTDECK_WRITER_BYPASS; writer <= CUTDECK_WRITER_SORT; writer++) {
        TRYING("writer %u", writer);
        cutdeck_manager *manager =
            NEW_MANAGER("spark.cutdeck.memory.budget", "1g", "spark.shuffle.spill.numElementsForceSpillThreshold", "2");
        cutdeck_dependency dependency = bytes_dependency(writer == CUTDECK_WRITER_BYPASS ? 2 : 201, 0, 0);
        if (writer == CUTDECK_WRITER_SORT)
            dependency.ordering = CUTDECK_ORDERING_KEY, dependency.flags = CUTDECK_NOT_RELOCATABLE;
        cutdeck_bytes handle;
        OK(register_shuffle, manager, 0, 1, &dependency, &handle);
        run_map(manager, &handle, 0, &input, &dependency, NULL);
        CHECK_SAME(read_partitions(manager, &handle, 1, 2, NULL), expected_read(&input, 1, 1, 2));
        end_shuffle(manager, &handle);
    }
    free_records(&input);
}

static void both_sides_of_two_to_the_24_partitions(void) {
    for (uint32_t beyond = 0; beyond < 2; beyond++) {
        cutdeck_manager *manager =
            NEW_MANAGER("spark.cutdeck.memory.budget", "512m", "spark.shuffle.checksum.enabled", "false");
        cutdeck_dependency dependency = bytes_dependency((1 << 24) + beyond, 0, 0);
        uint32_t last = dependency.num_partitions - 1;
        records input = random_records(&dependency, 1000, 0);
        input.partitions[0] = input.partitions[2] = last, input.partitions[1] = 0;
        cutdeck_bytes handle;
        SIZED(cutdeck_shuffle_info, info);
        OK(register_shuffle, manager, 0, 1, &dependency, &handle);
        OK(describe_shuffle, &handle, &info);
        CHECK_EQ(info.writer, beyond ? CUTDECK_WRITER_SORT : CUTDECK_WRITER_SERIALIZED);
        run_map(manager, &handle, 0, &input, &dependency, NULL);
        CHECK_SAME(read_partitions(manager, &handle, 0, last + 1, NULL), expected_read(&input, 1, 0, last + 1));
        CHECK_SAME(read_partitions(manager, &handle, last, last + 1, NULL), expected_read(&input, 1, last, last + 1));
        free_records(&input);
        end_shuffle(manager, &handle);
    }
}

// Valgrind sees the heap but not mappings, of which each of these tasks has several megabytes.
static void tasks_that_end_early_leave_no_mapping(void) {
    cutdeck_manager *manager = NEW_MANAGER("spark.cutdeck.threads", "0");
    cutdeck_dependency dependency = stream_dependency(8);
    cutdeck_bytes handle, status;
    cutdeck_writer *writers[60];
    size_t mapped = 0;
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    for (size_t round = 0; round < COUNT_OF(writers); round++) {
        if (round == 6) mapped = process_bytes("VmSize");
        OK(get_writer, manager, &handle, 0, round, NULL, &writers[round]);
        write_stream(writers[round], &dependency, 3 * MIB);
        if (round % 2) {
            OK(writer_abort, writers[round]);
        } else {
            api->writer_cancel(writers[round]);
            FAILS(CUTDECK_CANCELLED, "cancelled", writer_commit, writers[round], &status);
        }
    }
    CHECK(process_bytes("VmSize") < mapped + 16 * MIB);
    end_shuffle(manager, &handle);
    for (size_t round = 0; round < COUNT_OF(writers); round++) api->writer_free(writers[round]);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    // These measure the process, or take too long, under valgrind. The first needs a heap that is still small.
    if (scaled(true, false)) {
        RUN(resident_memory_stays_within_the_budget);
        RUN(tasks_that_end_early_leave_no_mapping);
        RUN(both_sides_of_two_to_the_24_partitions);
    }
    RUN(thousands_of_spills_need_few_descriptors);
    RUN(a_huge_record_between_two_tiny_ones);
    return 0;
}
