// One map task or reduce task of the job, driven in random ways that must not change its result.
#ifndef TEST_MODEL_TASKS_H
#define TEST_MODEL_TASKS_H

#include "arrow.h"
#include "job.h"

#include <pthread.h>
#include <semaphore.h>

typedef struct {
    uint64_t seed;
    // The host asks for a spill at one in this many chances.
    uint64_t spill_odds;
    cutdeck_task_options options;
    uint8_t *joined;
    cutdeck_bytes first_key;
    uint8_t first_bytes[8];
} task_host;

static inline bool has_arrow(void) { return job.dependency.layout == CUTDECK_LAYOUT_ARROW; }

static inline int32_t compare_backwards(void *host, const uint8_t *left, size_t left_len, const uint8_t *right,
                                        size_t right_len, cutdeck_reply *reply) {
    (void)host;
    reply->order = compare_bytes((cutdeck_bytes){right, right_len}, (cutdeck_bytes){left, left_len});
    return 0;
}

static inline int32_t compare_pairs_backwards(void *host, const cutdeck_pair *pairs, size_t count, uint32_t flags,
                                              int64_t *orders, cutdeck_reply *reply) {
    // The first key of a series of calls must stay as it was.
    task_host *state = host;
    if (!(flags & CUTDECK_PAIRS_CONTINUED)) {
        state->first_key = (cutdeck_bytes){pairs->left, pairs->left_len < 8 ? pairs->left_len : 8};
        if (state->first_key.len) memcpy(state->first_bytes, pairs->left, state->first_key.len);
    }
    CHECK(count > 0 && !compare_bytes(state->first_key, (cutdeck_bytes){state->first_bytes, state->first_key.len}));
    for (size_t at = 0; at < count; at++) {
        compare_backwards(host, pairs[at].left, pairs[at].left_len, pairs[at].right, pairs[at].right_len, reply);
        orders[at] = reply->order;
    }
    return 0;
}

static inline int32_t join_values(void *user_data, const uint8_t *left, size_t left_len, const uint8_t *right,
                                  size_t right_len, cutdeck_reply *reply) {
    task_host *host = user_data;
    reply->data = host->joined = resized(host->joined, reply->len = left_len + right_len);
    if (left_len) memcpy(host->joined, left, left_len);
    memcpy(host->joined + left_len, right, right_len);
    return 0;
}

// The caller frees `joined` after the task.
static inline void draw_host(task_host *host, uint64_t seed) {
    *host = (task_host){.seed = seed, .options = {.struct_size = sizeof host->options, .user_data = host}};
    host->spill_odds = PICK(&host->seed, uint64_t, 5, 50, UINT64_MAX, UINT64_MAX);
    cutdeck_task_options *options = &host->options;
    if (ONE_IN(&host->seed, 4)) options->flags = CUTDECK_TASK_HOST_MEMORY;
    if (ONE_IN(&host->seed, 2)) options->flags |= CUTDECK_TASK_MAP_ORDER;
    if (job.dependency.ordering == CUTDECK_ORDERING_HOST) options->compare = compare_backwards;
    if (options->compare && seed % 2) options->compare = NULL, options->compare_pairs = compare_pairs_backwards;
    if (job.dependency.aggregator == CUTDECK_AGGREGATOR_HOST)
        options->create_combiner = options->merge_value = options->merge_combiners = join_values;
}

// Idle decoders that fill the budget, so that a task has little more than its minimum.
typedef struct {
    cutdeck_decoder *decoders[256];
    size_t count;
} ballast;

static inline void fill_budget(ballast *held, cutdeck_manager *manager) {
    cutdeck_dependency plain = bytes_dependency(1, 8, 8);
    while (TRY(open_decoder, manager, &plain, held->decoders + held->count) == CUTDECK_OK) CHECK(++held->count < COUNT_OF(held->decoders));
    CHECK_EQ(api->error_status(last_error), CUTDECK_OUT_OF_MEMORY);
    api->error_free(take_error());
}

static inline void free_ballast(ballast *held) {
    while (held->count) api->decoder_free(held->decoders[--held->count]);
}

// A task may fail to open while others hold the budget. It is then tried again, as a scheduler would.
static inline bool must_wait(int32_t status, bool alone, ballast *held) {
    if (status != CUTDECK_OUT_OF_MEMORY || (alone && !held->count)) return check_success(status, "opening a task", __FILE__, __LINE__);
    api->error_free(take_error());
    if (held->count) api->decoder_free(held->decoders[--held->count]);
    else usleep(1000);
    return true;
}

// Answers a request for memory, if `status` is one, and perhaps asks for a spill.
#define MEDDLE(host, kind, task, status)                                                    \
    do {                                                                                    \
        size_t needed = 0;                                                                  \
        if (status == CUTDECK_NEED_MEMORY) {                                                \
            OK(kind##_memory, task, &needed, NULL);                                         \
            CHECK(needed > 0 && host->options.flags & CUTDECK_TASK_HOST_MEMORY);            \
        }                                                                                   \
        size_t grant = PICK(&host->seed, size_t, 0, needed / 2, needed, needed, 4 * needed); \
        if (grant) OK(kind##_grant, task, grant);                                           \
        else if (needed || ONE_IN(&host->seed, host->spill_odds)) OK(kind##_spill, task, NULL); \
    } while (0)

static inline int32_t write_some(cutdeck_writer *writer, const records *input, size_t start, size_t end, size_t *taken) {
    cutdeck_batch batch = batch_of(input, start, end, &job.dependency);
    if (!has_arrow()) return OK(write_records, writer, &batch, taken);
    arrow_batch arrow;
    arrow_schema schema;
    lend_arrow(&arrow, input, start, end);
    lend_schema(&schema);
    // The number of partition ids, given by mistake.
    if (batch.count) FAILS(CUTDECK_INVALID_ARGUMENT, "first_row", write_arrow, writer, &schema.all, &arrow.all, batch.partitions, batch.count, taken);
    int32_t status = OK(write_arrow, writer, &schema.all, &arrow.all, batch.partitions, 0, taken);
    free(arrow.valid);
    return status;
}

static inline void *spill_thrice(void *writer) {
    for (int times = 0; times < 3; times++) OK(writer_spill, writer, NULL), usleep(200);
    return NULL;
}

// Writes the first `count` records.
static inline void write_input(cutdeck_writer *writer, task_host *host, const records *input, size_t count) {
    pthread_t other;
    bool shared = !(host->options.flags & CUTDECK_TASK_HOST_MEMORY) && ONE_IN(&host->seed, 6);
    if (shared) CHECK_EQ(pthread_create(&other, NULL, spill_thrice, writer), 0);
    size_t largest = PICK(&host->seed, size_t, 1 + count / 300, 1000, 8192, 100000);
    for (size_t start = 0, taken; start < count; start += taken) {
        size_t end = start + BELOW(&host->seed, largest + 1);
        if (end > count) end = count;
        int32_t status = write_some(writer, input, start, end, &taken);
        CHECK_EQ(status, taken == end - start ? CUTDECK_OK : CUTDECK_NEED_MEMORY);
        if (status == CUTDECK_NEED_MEMORY) FAILS(CUTDECK_INVALID_STATE, "never written", writer_commit, writer, &(cutdeck_bytes){0});
        MEDDLE(host, writer, writer, status);
    }
    if (shared) CHECK_EQ(pthread_join(other, NULL), 0);
}

// Takes the next records, lent or copied into buffers that start too small.
static inline int32_t read_some(cutdeck_reader *reader, task_host *host, cutdeck_buffers *buffers, records *found) {
    buffers->max_records = 1 + BELOW(&host->seed, 1000);
    if (has_arrow()) {
        struct ArrowArray arrow;
        int32_t status = TRY(reader_next_arrow, reader, buffers->max_records, &arrow);
        if (status == CUTDECK_OK) CHECK(arrow.length <= (int64_t)buffers->max_records), add_arrow(found, &arrow);
        return status;
    }
    SIZED(cutdeck_batch, batch);
    int32_t status = ONE_IN(&host->seed, 2) ? TRY(reader_next, reader, &batch) : TRY(reader_fill, reader, buffers, &batch);
    if (status == CUTDECK_OK) add_batch(found, &batch);
    if (status == CUTDECK_NEED_ROOM) {
        CHECK(batch.keys_len > buffers->keys_capacity || batch.values_len > buffers->values_capacity);
        buffers->keys = resized(buffers->keys, buffers->keys_capacity += batch.keys_len);
        buffers->values = resized(buffers->values, buffers->values_capacity += batch.values_len);
    }
    return status;
}

static inline void post(void *semaphore) { sem_post(semaphore); }

// Reads until the end, a failure, or `most` records. Returns the last status, and frees the reader.
static inline int32_t read_output(cutdeck_reader *reader, task_host *host, size_t most, records *found) {
    uint32_t key_offsets[1001], value_offsets[1001];
    size_t key_room = BELOW(&host->seed, 2000), value_room = PICK(&host->seed, size_t, 0, 500, 50000);
    cutdeck_buffers buffers = {sizeof buffers, 0, resized(NULL, key_room), key_room, key_offsets,
                               resized(NULL, value_room), value_room, value_offsets};
    int32_t status;
    sem_t woken;
    sem_init(&woken, 0, 0);
    if (ONE_IN(&host->seed, 2)) OK(reader_set_waker, reader, post, &woken);
    while ((status = read_some(reader, host, &buffers, found)) >= 0 && status != CUTDECK_DONE && found->count < most) {
        MEDDLE(host, reader, reader, status);
        if (status == CUTDECK_WOULD_BLOCK) sem_wait(&woken);
    }
    free(buffers.keys), free(buffers.values);
    api->reader_free(reader);
    sem_destroy(&woken);
    return status;
}

#endif
