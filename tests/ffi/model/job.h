// A random shuffle, and what its readers must deliver. This knows nothing of settings, spills or retries.
#ifndef TEST_MODEL_JOB_H
#define TEST_MODEL_JOB_H

#include "records.h"

#define BELOW(seed, bound) (next_random(seed) % (bound))
#define ONE_IN(seed, odds) (BELOW(seed, odds) == 0)
#define PICK(seed, type, ...) ((type[]){__VA_ARGS__})[BELOW(seed, COUNT_OF(((type[]){__VA_ARGS__})))]

enum { MOST_MAPS = 6, MOST_FIELDS = 2000, LARGE_VALUE = 3000000 };

// The job that the comparisons below follow. It changes only while no task runs.
static struct {
    uint64_t seed;
    // An Arrow job has the widths of its key and value here: see arrow.h.
    cutdeck_dependency dependency;
    // The fields of a row, or the columns of an Arrow batch.
    uint32_t fields;
    // If there is a key field, it is a long: the start of the key, or the first field of a row.
    cutdeck_key_field field;
    uint32_t maps;
    size_t sizes[MOST_MAPS];
    bool has_large_values;
    records bounds;
} job;

static inline bool combines(void) { return job.dependency.aggregator > CUTDECK_AGGREGATOR_GROUP; }
static inline bool sorts(void) { return job.dependency.ordering || job.dependency.aggregator; }
static inline bool has_rows(void) { return job.dependency.layout == CUTDECK_LAYOUT_ROWS; }

static inline int64_t long_at(const uint8_t *bytes) {
    int64_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

// What a record is placed and ordered by.
static inline cutdeck_bytes subject_of(const records *list, size_t index) {
    return item_of(has_rows() ? &list->values : &list->keys, index);
}

static inline bool is_null(cutdeck_bytes subject) { return has_rows() && subject.data[0] & 1; }
static inline const uint8_t *field_in(cutdeck_bytes subject) { return subject.data + (has_rows() ? 8 * null_words(job.fields) : 0); }
static inline int64_t field_of(cutdeck_bytes subject) { return long_at(field_in(subject)); }

static inline int by_subject(const records *list, size_t left_index, size_t right_index) {
    cutdeck_bytes left = subject_of(list, left_index), right = subject_of(list, right_index);
    if (job.dependency.ordering == CUTDECK_ORDERING_HOST) return compare_bytes(right, left);
    if (!job.dependency.num_key_fields) return compare_bytes(left, right);
    if (is_null(left) || is_null(right))
        return (is_null(right) - is_null(left)) * (job.field.flags & CUTDECK_NULLS_LAST ? -1 : 1);
    int order = (field_of(left) > field_of(right)) - (field_of(left) < field_of(right));
    return job.field.flags & CUTDECK_DESCENDING ? -order : order;
}

static inline uint32_t murmur_step(uint32_t hash, uint32_t word) {
    word *= 0xcc9e2d51;
    hash ^= (word << 15 | word >> 17) * 0x1b873593;
    return (hash << 13 | hash >> 19) * 5 + 0xe6546b64;
}

// Spark's hash, under which a long is the same as its eight bytes.
static inline int32_t spark_hash(cutdeck_bytes subject) {
    if (is_null(subject)) return 42;
    if (job.dependency.num_key_fields) subject = (cutdeck_bytes){field_in(subject), 8};
    uint32_t hash = 42, word;
    size_t at = 0;
    for (; at + 4 <= subject.len; at += 4) memcpy(&word, subject.data + at, 4), hash = murmur_step(hash, word);
    for (; at < subject.len; at++) hash = murmur_step(hash, (uint32_t)(int8_t)subject.data[at]);
    hash ^= (uint32_t)subject.len;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return (int32_t)(hash ^ hash >> 16);
}

static inline void add_random_record(records *to, uint64_t *seed) {
    static uint8_t zeros[LARGE_VALUE];
    const cutdeck_dependency *dependency = &job.dependency;
    uint64_t key_room[8], value_room[MOST_FIELDS + 40];
    *value_room = 1 + BELOW(seed, UINT32_MAX);
    // Keys repeat in half of the jobs.
    uint64_t key_seed = job.seed % 2 ? next_random(seed) : BELOW(seed, 300);
    cutdeck_bytes key = random_item((uint8_t *)key_room, key_width_of(dependency), 12, &key_seed);
    cutdeck_bytes value = combines() ? (cutdeck_bytes){(uint8_t *)value_room, 8}
                          : has_rows() ? random_row(value_room, dependency->row_fields, seed)
                                       : random_item((uint8_t *)value_room, dependency->value_width, 120, seed);
    if (job.has_large_values && ONE_IN(seed, 2000))
        value = (cutdeck_bytes){zeros, next_random(seed) % LARGE_VALUE / (ONE_IN(seed, 8) ? 1 : 10)};
    // Some jobs have a hot partition.
    bool hot = job.seed % 3 == 0 && !ONE_IN(seed, 8);
    add_record(to, key, value, hot ? dependency->num_partitions / 2 : BELOW(seed, dependency->num_partitions));
    // Large values differ at both ends.
    uint8_t *end = to->values.data + to->values.offsets[to->count];
    if (value.data == zeros && value.len) *(end - value.len) = next_random(seed), end[-1] = next_random(seed);
}

// The records of one variant of a map, each with the partition that it is due in. Variants differ.
static inline records input_of(uint32_t map, uint32_t variant) {
    uint64_t seed = job.seed << 24 | map << 16 | variant;
    int64_t partitions = job.dependency.num_partitions;
    // The bounds come first, since the comparison takes two places of one list.
    records all = {0}, input = {0};
    while (all.count < job.bounds.count) copy_record(&all, &job.bounds, all.count);
    while (input.count < job.sizes[map] + variant) {
        size_t index = all.count;
        add_random_record(&all, &seed);
        uint32_t *partition = all.partitions + index;
        if (job.dependency.partitioner == CUTDECK_PARTITIONER_HASH)
            *partition = (spark_hash(subject_of(&all, index)) % partitions + partitions) % partitions;
        if (job.dependency.partitioner == CUTDECK_PARTITIONER_RANGE) {
            for (*partition = 0; *partition < job.bounds.count && by_subject(&all, *partition, index) < 0;) ++*partition;
        }
        copy_record(&input, &all, index);
    }
    free_records(&all);
    return input;
}

// Consumes a sorted list. The host's aggregator joins values end to end, so their order shows.
static inline records combined(records list) {
    records result = {0};
    for (size_t start = 0, end; start < list.count; start = end) {
        int64_t sum = 0;
        for (end = start; end < list.count && !by_subject(&list, start, end); end++)
            sum += job.dependency.aggregator == CUTDECK_AGGREGATOR_COUNT ? 1 : long_at(item_of(&list.values, end).data);
        cutdeck_bytes joined = {item_of(&list.values, start).data, 8 * (end - start)};
        bool joins = job.dependency.aggregator == CUTDECK_AGGREGATOR_HOST;
        add_record(&result, item_of(&list.keys, start), joins ? joined : (cutdeck_bytes){(uint8_t *)&sum, 8}, 0);
    }
    free_records(&list);
    return result;
}

static inline records due_from(const records *maps, size_t map_count, uint32_t start, uint32_t end) {
    records due = expected_read(maps, map_count, start, end);
    if (sorts()) due = sorted(due, by_subject);
    return combines() ? combined(due) : due;
}

static inline void draw_layout(cutdeck_dependency *dependency, uint64_t *seed, bool may_be_wide) {
    const uint32_t variable = CUTDECK_WIDTH_VARIABLE, none = CUTDECK_WIDTH_NONE;
    dependency->layout = PICK(seed, uint32_t, CUTDECK_LAYOUT_BYTES, CUTDECK_LAYOUT_BYTES, CUTDECK_LAYOUT_ROWS,
                              CUTDECK_LAYOUT_ARROW);
    if (dependency->layout != CUTDECK_LAYOUT_BYTES) job.fields = PICK(seed, uint32_t, 1, 2, 2, 9, 9, 65);
    if (job.fields && may_be_wide && ONE_IN(seed, 2)) job.fields = ONE_IN(seed, 3) ? MOST_FIELDS : 1 + BELOW(seed, MOST_FIELDS);
    if (has_rows()) dependency->row_fields = job.fields;
    else if (job.fields) dependency->key_width = 8, dependency->value_width = job.fields > 1 ? variable : none;
    else {
        dependency->key_width = PICK(seed, uint32_t, variable, variable, 8, 8, 3, 19, none);
        dependency->value_width = PICK(seed, uint32_t, variable, variable, 8, 100, dependency->key_width == none ? 1 : none);
    }
}

static inline void draw_keys(cutdeck_dependency *dependency, uint64_t *seed) {
    bool bytes = dependency->layout == CUTDECK_LAYOUT_BYTES, arrow = dependency->layout == CUTDECK_LAYOUT_ARROW;
    dependency->partitioner = PICK(seed, uint32_t, CUTDECK_PARTITIONER_GIVEN, CUTDECK_PARTITIONER_GIVEN,
                                   CUTDECK_PARTITIONER_HASH, CUTDECK_PARTITIONER_HASH, CUTDECK_PARTITIONER_RANGE,
                                   CUTDECK_PARTITIONER_ROUND_ROBIN);
    if (ONE_IN(seed, 3)) dependency->ordering = !arrow && ONE_IN(seed, 3) ? CUTDECK_ORDERING_HOST : CUTDECK_ORDERING_KEY;
    if (dependency->partitioner != CUTDECK_PARTITIONER_ROUND_ROBIN && ONE_IN(seed, 3)) {
        dependency->aggregator = PICK(seed, uint32_t, CUTDECK_AGGREGATOR_GROUP, CUTDECK_AGGREGATOR_COUNT,
                                      CUTDECK_AGGREGATOR_SUM_INT64, CUTDECK_AGGREGATOR_HOST);
        if (!bytes) dependency->aggregator = CUTDECK_AGGREGATOR_GROUP;
    }
    if (combines()) dependency->value_width = 8, dependency->flags |= ONE_IN(seed, 3) ? 0 : CUTDECK_MAP_SIDE_COMBINE;
    bool ordered = sorts() || dependency->partitioner == CUTDECK_PARTITIONER_RANGE;
    bool uses_fields = dependency->partitioner == CUTDECK_PARTITIONER_HASH ||
                       (ordered && dependency->ordering != CUTDECK_ORDERING_HOST);
    if (uses_fields && (!bytes || dependency->key_width == 8 || dependency->key_width == 19)) {
        job.field = (cutdeck_key_field){0, arrow ? 0 : CUTDECK_KEY_INT64, BELOW(seed, 4)};
        dependency->key_fields = &job.field, dependency->num_key_fields = 1;
    }
}

// A map has at most `most` records. Wide rows and large values need plenty of memory.
static inline void draw_job(uint64_t *seed, size_t most, bool has_plenty_of_memory) {
    memset(&job, 0, sizeof job);
    job.seed = next_random(seed) >> 24;
    job.maps = 1 + BELOW(seed, MOST_MAPS);
    cutdeck_dependency *dependency = &job.dependency;
    *dependency = bytes_dependency(PICK(seed, uint32_t, 1, 2, 7, 7, 200, 201, 5000), 0, 0);
    dependency->flags = (ONE_IN(seed, 4) ? CUTDECK_NOT_RELOCATABLE : 0) | (ONE_IN(seed, 4) ? CUTDECK_DETERMINISTIC : 0);
    draw_layout(dependency, seed, has_plenty_of_memory);
    most = 1 + most / (1 + job.fields / 16);
    for (uint32_t map = 0; map < job.maps; map++) job.sizes[map] = BELOW(seed, most) / PICK(seed, size_t, 1, 1, 4, 100, most);
    if (dependency->key_width != CUTDECK_WIDTH_NONE) draw_keys(dependency, seed);
    if (dependency->partitioner == CUTDECK_PARTITIONER_RANGE) {
        if (dependency->num_partitions == 1 || dependency->num_partitions > 201) dependency->num_partitions = 30;
        while (job.bounds.count + 1 < dependency->num_partitions) add_random_record(&job.bounds, seed);
        job.bounds = sorted(job.bounds, by_subject);
    }
    job.has_large_values = has_plenty_of_memory && !has_rows() && dependency->value_width == CUTDECK_WIDTH_VARIABLE;
}

#endif
