// A plain list of records, which the C hosts write, read back and compare with a model.
#ifndef TEST_RECORDS_H
#define TEST_RECORDS_H

#include "host.h"

typedef struct {
    uint8_t *data;
    uint32_t *offsets;
    size_t capacity;
} column;

// Zeroed, it is empty.
typedef struct {
    size_t count, capacity;
    column keys, values;
    uint32_t *partitions;
} records;

static inline cutdeck_bytes item_of(const column *from, size_t index) {
    return (cutdeck_bytes){from->data + from->offsets[index], from->offsets[index + 1] - from->offsets[index]};
}

static inline int compare_bytes(cutdeck_bytes left, cutdeck_bytes right) {
    size_t common = left.len < right.len ? left.len : right.len;
    int order = common ? memcmp(left.data, right.data, common) : 0;
    return order ? order : (left.len > right.len) - (left.len < right.len);
}

static inline void append_item(column *to, size_t index, cutdeck_bytes item) {
    if (index == 0) to->offsets[0] = 0;
    size_t end = to->offsets[index] + item.len;
    if (end >= to->capacity) to->data = resized(to->data, to->capacity = 2 * end + 1);
    if (item.len) memcpy(to->data + to->offsets[index], item.data, item.len);
    to->offsets[index + 1] = (uint32_t)end;
}

static inline void add_record(records *to, cutdeck_bytes key, cutdeck_bytes value, uint32_t partition) {
    if (to->count + 1 >= to->capacity) {
        size_t size = (to->capacity = 2 * to->capacity + 16) * sizeof(uint32_t);
        to->keys.offsets = resized(to->keys.offsets, size);
        to->values.offsets = resized(to->values.offsets, size);
        to->partitions = resized(to->partitions, size);
    }
    append_item(&to->keys, to->count, key);
    append_item(&to->values, to->count, value);
    to->partitions[to->count++] = partition;
}

static inline void copy_record(records *to, const records *from, size_t index) {
    add_record(to, item_of(&from->keys, index), item_of(&from->values, index), from->partitions[index]);
}

static inline void free_records(records *list) {
    free(list->keys.data), free(list->keys.offsets), free(list->values.data), free(list->values.offsets);
    free(list->partitions);
    *list = (records){0};
}

static inline cutdeck_dependency bytes_dependency(uint32_t partitions, uint32_t key_width, uint32_t value_width) {
    return (cutdeck_dependency){.struct_size = sizeof(cutdeck_dependency),
                                .num_partitions = partitions,
                                .key_width = key_width,
                                .value_width = value_width};
}

static inline cutdeck_dependency rows_dependency(uint32_t partitions, uint32_t fields) {
    cutdeck_dependency dependency = bytes_dependency(partitions, 0, 0);
    dependency.layout = CUTDECK_LAYOUT_ROWS;
    dependency.row_fields = fields;
    return dependency;
}

static inline uint32_t key_width_of(const cutdeck_dependency *dependency) {
    return dependency->layout == CUTDECK_LAYOUT_ROWS ? CUTDECK_WIDTH_NONE : dependency->key_width;
}

// Text from a few letters, so that it repeats and compresses.
static inline cutdeck_bytes random_item(uint8_t *room, uint32_t width, size_t longest, uint64_t *seed) {
    size_t len = width == CUTDECK_WIDTH_NONE ? 0 : width ? width : next_random(seed) % (longest + 1);
    for (size_t at = 0; at < len; at++) room[at] = (uint8_t)"\0ab\xff"[next_random(seed) % 4];
    return (cutdeck_bytes){room, len};
}

static inline uint32_t null_words(uint32_t fields) { return (fields + 63) / 64; }

// An UnsafeRow whose last field is a string of up to four words, and whose others are numbers or null.
static inline cutdeck_bytes random_row(uint64_t *row, uint32_t fields, uint64_t *seed) {
    const uint32_t tail = null_words(fields) + fields;
    memset(row, 0, 8 * (tail + 4));
    for (uint32_t field = 0; field + 1 < fields; field++) {
        if (next_random(seed) % 8) row[null_words(fields) + field] = next_random(seed) % 1000;
        else row[field / 64] |= (uint64_t)1 << field % 64;
    }
    size_t len = random_item((uint8_t *)(row + tail), CUTDECK_WIDTH_VARIABLE, 32, seed).len;
    row[tail - 1] = (uint64_t)(8 * tail) << 32 | len;
    return (cutdeck_bytes){(uint8_t *)row, 8 * (tail + (len + 7) / 8)};
}

// Records of the dependency's layout, in random partitions. Fixed widths are at most 512 bytes, and rows
// have at most 64 fields.
static inline records random_records(const cutdeck_dependency *dependency, size_t count, uint64_t seed) {
    records list = {0};
    uint64_t key[64], value[72];
    while (list.count < count) {
        cutdeck_bytes new_key = random_item((uint8_t *)key, key_width_of(dependency), 10, &seed);
        cutdeck_bytes new_value = dependency->layout == CUTDECK_LAYOUT_ROWS
                                      ? random_row(value, dependency->row_fields, &seed)
                                      : random_item((uint8_t *)value, dependency->value_width, 40, &seed);
        add_record(&list, new_key, new_value, (uint32_t)(next_random(&seed) % dependency->num_partitions));
    }
    return list;
}

static inline void lend_column(const column *from, size_t start, size_t end, uint32_t width, const uint8_t **data,
                               size_t *len, const uint32_t **offsets) {
    size_t skipped = width == CUTDECK_WIDTH_VARIABLE ? 0 : from->offsets[start];
    *data = from->data + skipped;
    *len = from->offsets[end] - skipped;
    *offsets = width == CUTDECK_WIDTH_VARIABLE ? from->offsets + start : NULL;
}

// The records [start, end) of a list that is not empty.
static inline cutdeck_batch batch_of(const records *list, size_t start, size_t end,
                                     const cutdeck_dependency *dependency) {
    cutdeck_batch batch = {.struct_size = sizeof batch, .count = end - start};
    lend_column(&list->keys, start, end, key_width_of(dependency), &batch.keys, &batch.keys_len, &batch.key_offsets);
    lend_column(&list->values, start, end, dependency->value_width, &batch.values, &batch.values_len,
                &batch.value_offsets);
    if (dependency->partitioner == CUTDECK_PARTITIONER_GIVEN) batch.partitions = list->partitions + start;
    return batch;
}

static inline cutdeck_bytes batch_item(const uint8_t *data, size_t len, const uint32_t *offsets, size_t count,
                                       size_t index) {
    if (!offsets) return (cutdeck_bytes){len ? data + index * (len / count) : NULL, len / count};
    CHECK(offsets[index] <= offsets[index + 1] && offsets[index + 1] <= len);
    return (cutdeck_bytes){data + offsets[index], offsets[index + 1] - offsets[index]};
}

static inline void add_batch(records *to, const cutdeck_batch *batch) {
    CHECK(batch->count > 0);
    for (size_t index = 0; index < batch->count; index++) {
        add_record(to, batch_item(batch->keys, batch->keys_len, batch->key_offsets, batch->count, index),
                   batch_item(batch->values, batch->values_len, batch->value_offsets, batch->count, index), 0);
    }
}

// Writes a list in batches of uneven size.
static inline void write_all(cutdeck_writer *writer, const records *list, const cutdeck_dependency *dependency) {
    uint64_t seed = list->count;
    for (size_t start = 0, taken; start < list->count; start += taken) {
        size_t end = start + 1 + next_random(&seed) % 1500;
        cutdeck_batch batch = batch_of(list, start, end < list->count ? end : list->count, dependency);
        CHECK_EQ(OK(write_records, writer, &batch, &taken), CUTDECK_OK);
        CHECK_EQ(taken, batch.count);
    }
}

// Commits and frees a writer, and tells the driver. Returns the CUTDECK_COMMIT_ outcome.
static inline uint32_t commit_map(cutdeck_manager *driver, cutdeck_writer *writer) {
    cutdeck_bytes status;
    uint32_t outcome;
    OK(writer_commit, writer, &status);
    api->writer_free(writer);
    OK(commit_map_status, driver, &status, &outcome);
    api->bytes_free(&status);
    return outcome;
}

// Runs a whole map task, whose map id is its index.
static inline void run_map(cutdeck_manager *manager, const cutdeck_bytes *handle, uint32_t map, const records *list,
                           const cutdeck_dependency *dependency, const cutdeck_task_options *options) {
    cutdeck_writer *writer;
    OK(get_writer, manager, handle, map, map, options, &writer);
    write_all(writer, list, dependency);
    CHECK_EQ(commit_map(manager, writer), CUTDECK_COMMIT_WON);
}

// Reads to the end, and frees the reader.
static inline records drain(cutdeck_reader *reader) {
    records list = {0};
    SIZED(cutdeck_batch, batch);
    int32_t status;
    while ((status = OK(reader_next, reader, &batch)) == CUTDECK_OK) add_batch(&list, &batch);
    CHECK_EQ(status, CUTDECK_DONE);
    api->reader_free(reader);
    return list;
}

// The partitions [start, end) of every map.
static inline records read_partitions(cutdeck_manager *manager, const cutdeck_bytes *handle, uint32_t start,
                                      uint32_t end, const cutdeck_task_options *options) {
    cutdeck_reader *reader;
    OK(open_reader, manager, handle, 0, CUTDECK_ALL_MAPS, start, end, options, &reader);
    return drain(reader);
}

typedef int (*record_order)(const records *list, size_t left, size_t right);

static inline int by_partition(const records *list, size_t left, size_t right) {
    return (list->partitions[left] > list->partitions[right]) - (list->partitions[left] < list->partitions[right]);
}

static inline int by_key(const records *list, size_t left, size_t right) {
    return compare_bytes(item_of(&list->keys, left), item_of(&list->keys, right));
}

static inline int by_key_and_value(const records *list, size_t left, size_t right) {
    int order = by_key(list, left, right);
    return order ? order : compare_bytes(item_of(&list->values, left), item_of(&list->values, right));
}

typedef struct {
    const records *list;
    record_order order;
} sorting;

static inline int compare_indexes(const void *left, const void *right, void *context) {
    const sorting *how = context;
    size_t first = *(const size_t *)left, second = *(const size_t *)right;
    int order = how->order(how->list, first, second);
    return order ? order : (first > second) - (first < second);
}

// A stable sort, which consumes its list.
static inline records sorted(records list, record_order order) {
    records result = {0};
    size_t *indexes = resized(NULL, list.count * sizeof *indexes);
    for (size_t index = 0; index < list.count; index++) indexes[index] = index;
    qsort_r(indexes, list.count, sizeof *indexes, compare_indexes, &(sorting){&list, order});
    for (size_t index = 0; index < list.count; index++) copy_record(&result, &list, indexes[index]);
    free(indexes);
    free_records(&list);
    return result;
}

// The model of a reader of the partitions [start, end): by map, then by partition, then as written.
static inline records expected_read(const records *maps, size_t map_count, uint32_t start, uint32_t end) {
    records result = {0};
    for (const records *map = maps; map < maps + map_count; map++) {
        records chosen = {0};
        for (size_t index = 0; index < map->count; index++) {
            if (map->partitions[index] >= start && map->partitions[index] < end) copy_record(&chosen, map, index);
        }
        chosen = sorted(chosen, by_partition);
        for (size_t index = 0; index < chosen.count; index++) copy_record(&result, &chosen, index);
        free_records(&chosen);
    }
    return result;
}

// Compares keys and values in order, and consumes both lists.
#define CHECK_SAME(actual, expected) check_same(actual, expected, __FILE__, __LINE__)

static inline void check_same(records actual, records expected, const char *file, int line) {
    check_equal((int64_t)actual.count, (int64_t)expected.count, "the number of records", file, line);
    for (size_t index = 0; index < actual.count; index++) {
        if (compare_bytes(item_of(&actual.keys, index), item_of(&expected.keys, index)) ||
            compare_bytes(item_of(&actual.values, index), item_of(&expected.values, index))) {
            fail_at(file, line, "record %zu of %zu differs", index, actual.count);
        }
    }
    free_records(&actual);
    free_records(&expected);
}

// Unregisters a shuffle and frees its manager. No file may be left, and no memory reserved.
static inline void end_shuffle(cutdeck_manager *manager, cutdeck_bytes *handle) {
    size_t reserved;
    OK(unregister_shuffle, manager, handle);
    OK(manager_memory, manager, NULL, &reserved);
    CHECK_EQ(reserved, 0);
    CHECK_EQ(files_under(scratch), 0);
    api->bytes_free(handle);
    api->manager_free(manager);
}

#endif
