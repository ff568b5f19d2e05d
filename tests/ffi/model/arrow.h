// Records as Arrow batches of the job's width: the key as a long, the value as binary, null if it is empty, and
// then copies of the key.
#ifndef TEST_MODEL_ARROW_H
#define TEST_MODEL_ARROW_H

#include "job.h"

static inline void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static inline void release_array(struct ArrowArray *array) { array->release = NULL; }

typedef struct {
    struct ArrowSchema all, key, value, *children[MOST_FIELDS];
} arrow_schema;

static inline const struct ArrowSchema *lend_schema(arrow_schema *schema) {
    schema->all = (struct ArrowSchema){"+s", "", .n_children = job.fields, schema->children, .release = release_schema};
    schema->key = (struct ArrowSchema){"l", "key", .release = release_schema};
    schema->value = (struct ArrowSchema){"z", "value", .flags = ARROW_FLAG_NULLABLE, .release = release_schema};
    for (size_t at = 0; at < job.fields; at++) schema->children[at] = at == 1 ? &schema->value : &schema->key;
    return &schema->all;
}

typedef struct {
    struct ArrowArray all, key, value, *children[MOST_FIELDS];
    const void *buffers[6];
    uint8_t *valid;
} arrow_batch;

// The records [start, end) of a list that is not empty, as a slice. The caller frees `valid`.
static inline void lend_arrow(arrow_batch *batch, const records *list, size_t start, size_t end) {
    uint8_t *valid = calloc(end / 8 + 1, 1);
    for (size_t at = start; at < end; at++) valid[at / 8] |= (item_of(&list->values, at).len > 0) << at % 8;
    int64_t length = end - start;
    *batch = (arrow_batch){
        {length, 0, 0, 1, job.fields, batch->buffers, batch->children, .release = release_array},
        {length, 0, start, 2, 0, batch->buffers + 1, .release = release_array},
        {length, -1, start, 3, 0, batch->buffers + 3, .release = release_array},
        {NULL},
        {NULL, NULL, list->keys.data, valid, list->values.offsets, list->values.data},
        valid,
    };
    for (size_t at = 0; at < job.fields; at++) batch->children[at] = at == 1 ? &batch->value : &batch->key;
}

static inline cutdeck_bytes longs_of(const struct ArrowArray *column, int64_t row, int64_t count) {
    return (cutdeck_bytes){(const uint8_t *)column->buffers[1] + 8 * (column->offset + row), 8 * count};
}

static inline cutdeck_bytes binary_of(const struct ArrowArray *column, int64_t row) {
    const uint8_t *valid = column->buffers[0], *data = column->buffers[2];
    const int32_t *offsets = column->buffers[1];
    int64_t at = column->offset + row;
    CHECK_EQ(!valid || valid[at / 8] >> at % 8 & 1, offsets[at + 1] > offsets[at]);
    return (cutdeck_bytes){data + offsets[at], offsets[at + 1] - offsets[at]};
}

// Adds a batch's rows, and releases it.
static inline void add_arrow(records *to, struct ArrowArray *batch) {
    struct ArrowArray **columns = batch->children;
    CHECK(batch->length > 0 && batch->n_children == job.fields);
    for (int64_t row = batch->offset; row < batch->offset + batch->length; row++)
        add_record(to, longs_of(*columns, row, 1), job.fields > 1 ? binary_of(columns[1], row) : (cutdeck_bytes){0}, 0);
    cutdeck_bytes keys = longs_of(*columns, batch->offset, batch->length);
    for (size_t at = 2; at < job.fields; at++) CHECK(!compare_bytes(longs_of(columns[at], batch->offset, batch->length), keys));
    batch->release(batch);
}

#endif
