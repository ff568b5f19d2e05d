// Memory that the host grants, and spills that it asks for, as Spark's memory manager does.
#include "records.h"

#include <pthread.h>

static void the_host_grants_memory_and_takes_it_back(void) {
    cutdeck_manager *manager = NEW_MANAGER("spark.cutdeck.codec", "none");
    cutdeck_dependency dependency = bytes_dependency(300, 8, 500);
    dependency.ordering = CUTDECK_ORDERING_KEY;
    cutdeck_task_options options = {sizeof options, .flags = CUTDECK_TASK_HOST_MEMORY};
    records input = random_records(&dependency, 10000, 0);
    cutdeck_bytes handle;
    cutdeck_writer *writer;
    cutdeck_reader *reader;
    size_t taken, needed, freed, requests = 0;
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, &options, &writer);
    for (size_t start = 0, granted = 0; start < input.count; start += taken) {
        cutdeck_batch batch = batch_of(&input, start, input.count, &dependency);
        if (OK(write_records, writer, &batch, &taken) == CUTDECK_OK) continue;
        OK(writer_memory, writer, &needed, NULL);
        CHECK(needed > 0 && taken < batch.count);
        if (requests++ % 2) {
            OK(writer_spill, writer, &freed);
            CHECK_EQ(freed, granted);
        } else {
            OK(writer_grant, writer, granted = needed);
        }
    }
    CHECK(requests >= 2);
    commit_map(manager, writer);
    SIZED(cutdeck_batch, batch);
    OK(open_reader, manager, &handle, 0, 1, 0, 300, &options, &reader);
    for (requests = 0; OK(reader_next, reader, &batch) == CUTDECK_NEED_MEMORY; requests++) {
        OK(reader_memory, reader, &needed, NULL);
        OK(reader_grant, reader, needed);
    }
    // The batch that was lent stays valid through a spill.
    OK(reader_spill, reader, &freed);
    CHECK(requests > 0 && freed > 0);
    records found = {0};
    do add_batch(&found, &batch);
    while (OK(reader_next, reader, &batch) == CUTDECK_OK);
    api->reader_free(reader);
    CHECK_SAME(found, sorted(expected_read(&input, 1, 0, 300), by_key));
    free_records(&input);
    end_shuffle(manager, &handle);
}

typedef struct {
    cutdeck_writer *writer;
    records input;
    bool done;
} map_task;

static cutdeck_dependency dependency;
static size_t rounds;
// The host holds this when it grants memory, and also when it asks for a spill.
static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;

static void *write_rounds(void *argument) {
    map_task *task = argument;
    size_t per_round = task->input.count / rounds;
    for (size_t start = 0, taken; start < task->input.count; start += taken) {
        cutdeck_batch batch = batch_of(&task->input, start, (start / per_round + 1) * per_round, &dependency);
        OK(write_records, task->writer, &batch, &taken);
        pthread_mutex_lock(&host_lock);
        OK(writer_grant, task->writer, 1 << 20);
        task->done = start + taken == task->input.count;
        pthread_mutex_unlock(&host_lock);
        usleep(1);
    }
    return NULL;
}

static void *ask_for_spills(void *argument) {
    map_task *task = argument;
    for (bool done = false; !done; usleep(1)) {
        pthread_mutex_lock(&host_lock);
        OK(writer_spill, task->writer, NULL);
        done = task->done;
        pthread_mutex_unlock(&host_lock);
    }
    return NULL;
}

static void spills_from_other_threads_finish_and_are_charged_to_their_owner(void) {
    cutdeck_manager *manager = NEW_MANAGER("spark.cutdeck.memory.budget", "8m", "spark.cutdeck.codec", "none");
    cutdeck_task_options options = {sizeof options, .flags = CUTDECK_TASK_HOST_MEMORY};
    cutdeck_bytes handle;
    map_task tasks[2] = {{0}};
    pthread_t threads[4];
    dependency = bytes_dependency(4, 8, 92);
    rounds = scaled(1000, 50);
    OK(register_shuffle, manager, 0, 2, &dependency, &handle);
    for (uint32_t map = 0; map < 2; map++) {
        tasks[map].input = random_records(&dependency, rounds * (map ? 10 : 40), map);
        OK(get_writer, manager, &handle, map, map, &options, &tasks[map].writer);
    }
    for (size_t at = 0; at < 4; at++)
        CHECK(!pthread_create(&threads[at], NULL, at < 2 ? write_rounds : ask_for_spills, &tasks[at % 2]));
    for (size_t at = 0; at < 4; at++) pthread_join(threads[at], NULL);
    for (map_task *task = tasks; task < tasks + 2; task++) {
        uint64_t figures[CUTDECK_FIGURE_COUNT], bytes = 100 * task->input.count;
        OK(writer_figures, task->writer, figures, COUNT_OF(figures));
        // So many spills are joined on the way, which writes their bytes a second time.
        CHECK(figures[CUTDECK_FIGURE_DISK_BYTES_SPILLED] >= bytes &&
              figures[CUTDECK_FIGURE_DISK_BYTES_SPILLED] < 3 * bytes);
        commit_map(manager, task->writer);
    }
    CHECK_SAME(read_partitions(manager, &handle, 0, 4, NULL),
               expected_read((records[]){tasks[0].input, tasks[1].input}, 2, 0, 4));
    free_records(&tasks[0].input), free_records(&tasks[1].input);
    end_shuffle(manager, &handle);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(the_host_grants_memory_and_takes_it_back);
    RUN(spills_from_other_threads_finish_and_are_charged_to_their_owner);
    return 0;
}
