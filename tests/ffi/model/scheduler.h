// Runs the job as a careless scheduler would: attempts race, fail and are lost, on several threads.
#ifndef TEST_MODEL_SCHEDULER_H
#define TEST_MODEL_SCHEDULER_H

#include "cluster.h"
#include "tasks.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>

enum fate { REPORTED, COMMITTED_UNREPORTED, ABORTED, CANCELLED, DROPPED, FATES };
enum { NEVER_READ = UINT16_MAX };

typedef struct {
    uint32_t map, variant;
    uint64_t id, seed;
    enum fate fate;
    size_t manager;
    // What came of it: 0 unless the driver was told.
    uint32_t outcome;
} attempt;

typedef struct {
    uint32_t start_map, end_map, start, end;
    uint64_t seed;
} reading;

// The scheduler's own record of the shuffle.
static struct {
    const cluster *cluster;
    cutdeck_bytes handle;
    uint64_t attempts;
    // An outcome of 0 means that the map has no output.
    attempt winners[MOST_MAPS];
    records outputs[MOST_MAPS];
    uint32_t variants_read[MOST_MAPS];
} run;

// How often things happened, which shows that a run of seeds has reached them.
static struct {
    size_t writers[CUTDECK_WRITER_SORT + 1], outcomes[CUTDECK_COMMIT_RERUN_READERS + 1], fetch_failures;
} seen;

static inline cutdeck_manager *driver(void) { return run.cluster->managers[0]; }

// Values that the host joins grow, and then need more than the minimum.
static inline ballast draw_ballast(cutdeck_manager *manager, uint64_t *seed) {
    ballast held = {0};
    bool may_fill = run.cluster->threads == 1 && !run.cluster->has_plenty_of_memory && job.dependency.aggregator != CUTDECK_AGGREGATOR_HOST;
    if (may_fill && !ONE_IN(seed, 3)) fill_budget(&held, manager);
    return held;
}

typedef struct {
    void (*work)(void *);
    char *items;
    size_t item_size, count, next;
} queue;

static inline void *work_through(void *argument) {
    queue *tasks = argument;
    for (size_t at; (at = __atomic_fetch_add(&tasks->next, 1, __ATOMIC_RELAXED)) < tasks->count;)
        tasks->work(tasks->items + at * tasks->item_size);
    return NULL;
}

static inline void in_parallel(queue tasks) {
    pthread_t threads[MOST_THREADS];
    for (size_t at = 1; at < run.cluster->threads; at++) CHECK_EQ(pthread_create(threads + at, NULL, work_through, &tasks), 0);
    work_through(&tasks);
    for (size_t at = 1; at < run.cluster->threads; at++) CHECK_EQ(pthread_join(threads[at], NULL), 0);
}

static inline void run_attempt(void *argument) {
    attempt *task = argument;
    task_host host;
    draw_host(&host, task->seed);
    records input = input_of(task->map, task->variant);
    cutdeck_manager *manager = run.cluster->managers[task->manager];
    cutdeck_writer *writer;
    ballast held = draw_ballast(manager, &host.seed);
    while (must_wait(TRY(get_writer, manager, &run.handle, task->map, task->id, &host.options, &writer),
                     run.cluster->threads == 1, &held))
        continue;
    write_input(writer, &host, &input, task->fate < ABORTED ? input.count : BELOW(&host.seed, input.count + 1));
    size_t budget, reserved;
    OK(manager_memory, manager, &budget, &reserved);
    // A task on another thread gives its buffers up only at the end of its call, and until then they pass the budget.
    CHECK(reserved <= (run.cluster->threads == 1 ? budget : 2 * budget));
    cutdeck_bytes status = {0};
    if (task->fate < ABORTED) OK(writer_commit, writer, &status);
    if (task->fate == REPORTED) OK(commit_map_status, driver(), &status, &task->outcome);
    if (task->fate == ABORTED) {
        OK(writer_abort, writer);
        FAILS(CUTDECK_INVALID_STATE, "aborted", writer_commit, writer, &status);
    }
    if (task->fate == CANCELLED) {
        api->writer_cancel(writer);
        FAILS(CUTDECK_CANCELLED, "cancelled", writer_commit, writer, &status);
    }
    api->writer_free(writer), api->bytes_free(&status), free_ballast(&held);
    free_records(&input), free(host.joined);
}

static inline void note_outcome(const attempt *task) {
    seen.outcomes[task->outcome]++;
    if (!task->outcome || task->outcome == CUTDECK_COMMIT_SUPERSEDED) return;
    uint32_t read = run.variants_read[task->map];
    CHECK_EQ(task->outcome, read == NEVER_READ || read == task->variant ? CUTDECK_COMMIT_WON : CUTDECK_COMMIT_RERUN_READERS);
    CHECK(!run.winners[task->map].outcome);
    run.winners[task->map] = *task;
    free_records(run.outputs + task->map);
    run.outputs[task->map] = input_of(task->map, task->variant);
}

static inline void run_missing_maps(uint64_t *seed) {
    for (;;) {
        uint32_t missing[MOST_MAPS];
        attempt tasks[2 * MOST_MAPS];
        size_t missing_count, listed = 0, count = 0;
        OK(missing_maps, driver(), &run.handle, missing, MOST_MAPS, &missing_count);
        for (uint32_t map = 0; map < job.maps; map++) {
            if (run.winners[map].outcome) continue;
            CHECK(listed < missing_count && missing[listed++] == map);
            for (int copies = 1 + ONE_IN(seed, 4); copies--; count++) {
                attempt *task = tasks + count;
                *task = (attempt){.map = map, .id = ++run.attempts << 31, .seed = next_random(seed)};
                if (!(job.dependency.flags & CUTDECK_DETERMINISTIC)) task->variant = PICK(seed, uint32_t, 0, 0, 1, 2);
                if (ONE_IN(seed, 3)) task->fate = BELOW(seed, FATES);
                task->manager = BELOW(seed, run.cluster->size);
            }
        }
        CHECK_EQ(missing_count, listed);
        if (!count) return;
        in_parallel((queue){run_attempt, (char *)tasks, sizeof *tasks, count, 0});
        for (attempt *task = tasks; task < tasks + count; task++) note_outcome(task);
        for (attempt *task = tasks; task < tasks + count; task++) CHECK(!task->outcome || run.winners[task->map].outcome);
    }
}

// Returns the reader's last status.
static inline int32_t read_range(const reading *task, size_t most, records *found) {
    task_host host;
    draw_host(&host, task->seed);
    cutdeck_manager *manager = run.cluster->managers[BELOW(&host.seed, run.cluster->size)];
    uint32_t end_map = task->end_map == job.maps && ONE_IN(&host.seed, 2) ? CUTDECK_ALL_MAPS : task->end_map;
    cutdeck_bytes blocks;
    cutdeck_reader *reader;
    ballast held = draw_ballast(manager, &host.seed);
    OK(plan_read, driver(), &run.handle, task->start_map, end_map, task->start, task->end, &blocks);
    while (must_wait(manager == driver() ? TRY(open_reader, manager, &run.handle, task->start_map, end_map, task->start,
                                               task->end, &host.options, &reader)
                                         : TRY(open_block_reader, manager, &run.handle, &blocks, &host.options, &reader),
                     run.cluster->threads == 1, &held))
        continue;
    api->bytes_free(&blocks);
    int32_t status = read_output(reader, &host, most, found);
    free(host.joined), free_ballast(&held);
    return status;
}

static inline void check_reading(void *argument) {
    const reading *task = argument;
    records found = {0};
    // Some readers are given up after their first records, and run again.
    if (task->seed % 5 == 0) check_success(read_range(task, 1, &found), "reading", __FILE__, __LINE__), free_records(&found);
    CHECK_EQ(check_success(read_range(task, SIZE_MAX, &found), "reading", __FILE__, __LINE__), CUTDECK_DONE);
    const records *maps = run.outputs + task->start_map;
    size_t map_count = task->end_map - task->start_map;
    bool dealt = job.dependency.partitioner == CUTDECK_PARTITIONER_ROUND_ROBIN;
    for (size_t at = 1; sorts() && at < found.count; at++) CHECK(by_subject(&found, at - 1, at) <= 0);
    if (dealt && task->end - task->start < job.dependency.num_partitions) {
        // Which records a partition is dealt is not promised, but how many is.
        size_t least = 0;
        for (size_t map = 0; map < map_count; map++) least += maps[map].count / job.dependency.num_partitions;
        CHECK(found.count >= least * (task->end - task->start) && found.count <= (least + map_count) * (task->end - task->start));
        free_records(&found);
        return;
    }
    records due = due_from(maps, map_count, task->start, task->end);
    task_host host;
    draw_host(&host, task->seed);
    bool in_map_order = run.cluster->topology < SERVED || sorts() || host.options.flags & CUTDECK_TASK_MAP_ORDER;
    if (dealt || !in_map_order) found = sorted(found, by_key_and_value), due = sorted(due, by_key_and_value);
    CHECK_SAME(found, due);
}

static inline void draw_range(uint64_t *seed, uint32_t count, uint32_t *start, uint32_t *end) {
    *start = BELOW(seed, count + 1);
    *end = *start + BELOW(seed, count + 1 - *start);
    if (ONE_IN(seed, 3)) *start = 0, *end = count;
}

static inline void note_reading(const reading *task) {
    for (uint32_t map = task->start_map; map < task->end_map; map++) run.variants_read[map] = run.winners[map].variant;
}

// The last stage reads everything, so that no output goes unchecked.
static inline void run_readers(uint64_t *seed, bool is_last) {
    reading tasks[3];
    for (reading *task = tasks; task < tasks + COUNT_OF(tasks); task++) {
        *task = (reading){0, job.maps, 0, job.dependency.num_partitions, next_random(seed)};
        if (!is_last || task > tasks) {
            draw_range(seed, job.maps, &task->start_map, &task->end_map);
            draw_range(seed, job.dependency.num_partitions, &task->start, &task->end);
        }
        note_reading(task);
    }
    in_parallel((queue){check_reading, (char *)tasks, sizeof *tasks, COUNT_OF(tasks), 0});
}

// Removes the attempt's data file, cuts it, or changes one of its bytes.
static inline void damage(const attempt *victim, uint64_t *seed) {
    char pattern[400];
    glob_t paths;
    snprintf(pattern, sizeof pattern, "%s/*/shuffle_*_%" PRIu64 "_0.data", run.cluster->directories[victim->manager], victim->id);
    CHECK(!glob(pattern, 0, NULL, &paths) && paths.gl_pathc == 1);
    int file = open(*paths.gl_pathv, O_RDWR);
    off_t place = BELOW(seed, lseek(file, 0, SEEK_END));
    uint8_t byte;
    CHECK_EQ(pread(file, &byte, 1, place), 1);
    byte ^= 1 << BELOW(seed, 8);
    if (ONE_IN(seed, 3)) CHECK_EQ(unlink(*paths.gl_pathv), 0);
    else if (ONE_IN(seed, 2)) CHECK_EQ(ftruncate(file, place), 0);
    else CHECK_EQ(pwrite(file, &byte, 1, place), 1);
    close(file), globfree(&paths);
}

static inline void lose_an_output(uint64_t *seed) {
    attempt *victim = run.winners + BELOW(seed, job.maps);
    reading task = {victim->map, victim->map + 1, 0, job.dependency.num_partitions, next_random(seed)};
    // A merger may stand in for the damaged file.
    if (run.outputs[victim->map].count && (run.cluster->topology != MERGED || job.maps > 1)) {
        records found = {0};
        SIZED(cutdeck_failed_block, block);
        damage(victim, seed), note_reading(&task);
        int32_t status = read_range(&task, SIZE_MAX, &found);
        if (status != CUTDECK_FETCH_FAILED) fail_at(__FILE__, __LINE__, "a damaged output gave %d: %s", status, api->error_message(last_error));
        CHECK_EQ(api->error_block(last_error, &block), CUTDECK_OK);
        CHECK(block.map_id == victim->id && block.map_index == victim->map);
        api->error_free(take_error()), free_records(&found);
        seen.fetch_failures++;
    }
    for (uint32_t report = 0, removed; report < 2; report++) {
        OK(report_lost_output, driver(), &run.handle, victim->id, &removed);
        CHECK_EQ(removed, report == 0);
    }
    victim->outcome = 0;
    cutdeck_bytes blocks;
    FAILS(CUTDECK_MISSING_MAP_OUTPUT, "no committed output", plan_read, driver(), &run.handle, 0, job.maps, 0, 1, &blocks);
}

static inline void register_job(uint32_t id) {
    cutdeck_dependency dependency = job.dependency;
    cutdeck_batch samples;
    arrow_batch arrow = {0};
    arrow_schema schema;
    task_host host;
    draw_host(&host, 0);
    cutdeck_task_options comparing = {.struct_size = sizeof comparing, .compare = host.options.compare};
    if (has_arrow()) dependency.key_width = dependency.value_width = 0, dependency.arrow_schema = lend_schema(&schema);
    if (job.bounds.count && has_arrow()) {
        lend_arrow(&arrow, &job.bounds, 0, job.bounds.count);
        dependency.arrow_samples = &arrow.all;
    } else if (job.bounds.count) {
        samples = batch_of(&job.bounds, 0, job.bounds.count, &dependency);
        dependency.samples = &samples, dependency.sample_options = comparing.compare ? &comparing : NULL;
    }
    OK(register_shuffle, driver(), id, job.maps, &dependency, &run.handle);
    free(arrow.valid);
    SIZED(cutdeck_shuffle_info, info);
    OK(describe_shuffle, &run.handle, &info);
    seen.writers[info.writer]++;
}

// Runs one random shuffle whose maps have at most `most` records. It must leave no file and no reserved memory.
static inline void run_shuffle(const cluster *where, uint32_t id, uint64_t *seed, size_t most) {
    memset(&run, 0, sizeof run);
    run.cluster = where;
    for (size_t map = 0; map < MOST_MAPS; map++) run.variants_read[map] = NEVER_READ;
    draw_job(seed, most, where->has_plenty_of_memory);
    register_job(id);
    for (int losses = PICK(seed, int, 0, 0, 1, 2); losses >= 0; losses--) {
        run_missing_maps(seed);
        if (where->topology == MERGED && (!losses || ONE_IN(seed, 2))) OK(finalize_merge, driver(), &run.handle, NULL);
        run_readers(seed, !losses);
        if (losses) lose_an_output(seed);
    }
    for (size_t at = 0, reserved; at < where->size; at++) {
        OK(unregister_shuffle, where->managers[at], &run.handle);
        OK(manager_memory, where->managers[at], NULL, &reserved);
        CHECK_EQ(reserved, 0);
    }
    CHECK_EQ(files_under(scratch), 0);
    for (size_t map = 0; map < MOST_MAPS; map++) free_records(run.outputs + map);
    api->bytes_free(&run.handle), free_records(&job.bounds);
}

#endif
