#include "job.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

job current;

static table input;
static uint32_t threads, repeat, batch_records;
static tally *tallies;
static atomic_uint_fast64_t stored;

size_t first_record(uint32_t map) { return input.records * map / current.maps; }

static cutdeck_batch records_at(size_t first, size_t count) {
    column keys = column_from(input.keys, first), values = column_from(input.values, first);
    return (cutdeck_batch){
        .struct_size = sizeof(cutdeck_batch),
        .count = count,
        .keys = keys.data,
        .keys_len = keys.size,
        .key_offsets = keys.offsets,
        .values = values.data,
        .values_len = values.size,
        .value_offsets = values.offsets,
    };
}

cutdeck_batch batch_at(size_t first, size_t end) {
    cutdeck_batch batch = records_at(first, end - first < batch_records ? end - first : batch_records);
    if (current.dependency.partitioner == CUTDECK_PARTITIONER_GIVEN) batch.partitions = input.partitions + first;
    return batch;
}

static int32_t compare(void *unused, const uint8_t *left, size_t left_len, const uint8_t *right, size_t right_len,
                       cutdeck_reply *reply) {
    (void)unused;
    int order = memcmp(left, right, left_len < right_len ? left_len : right_len);
    reply->order = order ? order : (int64_t)left_len - (int64_t)right_len;
    return 0;
}

static int32_t add(void *unused, const uint8_t *left, size_t left_len, const uint8_t *right, size_t right_len,
                   cutdeck_reply *reply) {
    static _Thread_local uint64_t total;
    uint64_t earlier = 0;
    (void)unused;
    if (right_len != sizeof total) return 1;
    if (left_len) memcpy(&earlier, left, sizeof earlier);
    memcpy(&total, right, sizeof total);
    total += earlier;
    *reply = (cutdeck_reply){.data = (const uint8_t *)&total, .len = sizeof total};
    return 0;
}

static uint32_t width_of(const column *part) {
    if (part->width < 0) return CUTDECK_WIDTH_VARIABLE;
    return part->width == 0 ? CUTDECK_WIDTH_NONE : (uint32_t)part->width;
}

static bool is(const request *load, const char *key, const char *value) { return !strcmp(setting(load, key), value); }

static void describe_operation(const request *load, cutdeck_dependency *described, cutdeck_task_options *task) {
    bool callbacks = number(load, "callbacks");
    if (is(load, "operation", "sort")) {
        described->ordering = callbacks ? CUTDECK_ORDERING_HOST : CUTDECK_ORDERING_KEY;
        if (callbacks) task->compare = compare;
    }
    if (is(load, "operation", "count")) described->aggregator = CUTDECK_AGGREGATOR_COUNT;
    if (is(load, "operation", "sum")) {
        described->aggregator = callbacks ? CUTDECK_AGGREGATOR_HOST : CUTDECK_AGGREGATOR_SUM_INT64;
        if (callbacks) task->create_combiner = task->merge_value = task->merge_combiners = add;
    }
    if (described->aggregator) described->flags |= CUTDECK_MAP_SIDE_COMBINE;
}

static void describe_partitioner(const request *load, cutdeck_dependency *described) {
    static const cutdeck_key_field first_field = {.kind = CUTDECK_KEY_INT64};
    static cutdeck_batch bounds;
    if (is(load, "partitioner", "given")) return;
    if (is(load, "partitioner", "round-robin")) {
        described->partitioner = CUTDECK_PARTITIONER_ROUND_ROBIN;
        return;
    }
    described->partitioner = CUTDECK_PARTITIONER_HASH;
    if (described->layout == CUTDECK_LAYOUT_ROWS) {
        described->num_key_fields = 1;
        described->key_fields = &first_field;
    }
    if (is(load, "partitioner", "range")) {
        bounds = records_at(0, described->num_partitions - 1);
        described->partitioner = CUTDECK_PARTITIONER_RANGE;
        described->samples = &bounds;
        if (current.task.compare) described->sample_options = &current.task;
    }
}

static void describe(const request *load, cutdeck_dependency *described) {
    described->num_partitions = number(load, "partitions");
    described->flags = number(load, "relocatable") ? 0 : CUTDECK_NOT_RELOCATABLE;
    if (input.keys.width == 0) {
        described->layout = CUTDECK_LAYOUT_ROWS;
        described->row_fields = number(load, "fields");
    } else {
        described->key_width = width_of(&input.keys);
        described->value_width = width_of(&input.values);
    }
    describe_operation(load, described, &current.task);
    describe_partitioner(load, described);
}

static void load_case(const request *load) {
    input = load_table(load);
    current.dependency.struct_size = sizeof current.dependency;
    current.task.struct_size = sizeof current.task;
    current.maps = number(load, "maps");
    describe(load, &current.dependency);
    threads = number(load, "threads");
    repeat = number(load, "repeat");
    batch_records = number(load, "batch");
    tallies = allocate(current.dependency.num_partitions, sizeof *tallies);
    request options = {.count = 1, .keys = {"spark.local.dir"}, .values = {setting(load, "directory")}};
    for (size_t i = 0; i < load->count; i++) {
        if (strncmp(load->keys[i], "spark.", 6) != 0) continue;
        options.keys[options.count] = load->keys[i];
        options.values[options.count++] = load->values[i];
    }
    open_manager(&options, load);
    printf("input=%zu\n", table_bytes(&input));
}

static void run_map(uint32_t map) { stored += map_task(map); }

static void run_reduce(uint32_t partition) {
    tally seen = {0};
    reduce_task(partition, &seen);
    tallies[partition] = seen;
}

typedef struct {
    void (*task)(uint32_t index);
    uint32_t count;
    atomic_uint next;
} stage;

static void *work(void *shared) {
    stage *running = shared;
    for (uint32_t index; (index = running->next++) < running->count;) running->task(index);
    return NULL;
}

static void run_stage(void (*task)(uint32_t), uint32_t count) {
    stage running = {task, count, 0};
    pthread_t others[threads];
    for (uint32_t i = 1; i < threads; i++) {
        if (pthread_create(&others[i], NULL, work, &running)) errx(1, "cannot start a thread");
    }
    work(&running);
    for (uint32_t i = 1; i < threads; i++) pthread_join(others[i], NULL);
}

static void run_shuffles(void) {
    static uint32_t shuffle_id;
    double seconds = 0, writing = 0;
    for (uint32_t round = 0; round < repeat; round++) {
        stored = 0;
        double start = now();
        register_shuffle(shuffle_id++);
        run_stage(run_map, current.maps);
        writing += now() - start;
        run_stage(run_reduce, current.dependency.num_partitions);
        seconds += now() - start;
        unregister_shuffle();
    }
    printf("seconds=%.9f\twrite=%.9f\tbytes=%" PRIu64 "\t", seconds / repeat, writing / repeat, (uint64_t)stored);
    print_tallies(tallies, current.dependency.num_partitions);
}

void serve(void) {
    for (request next; next_request(&next);) {
        current.checking = strcmp(next.verb, "check") == 0;
        if (!tallies && strcmp(next.verb, "load") == 0) {
            load_case(&next);
        } else if (tallies && (current.checking || strcmp(next.verb, "run") == 0)) {
            run_shuffles();
        } else {
            errx(1, "cannot `%s` now", next.verb);
        }
    }
}
