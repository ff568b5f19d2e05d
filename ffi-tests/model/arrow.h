// Records as Arrow batches of two columns: the key as a long, and the value as binary, null if it is empty.
#ifndef TEST_MODEL_ARROW_H
#define TEST_MODEL_ARROW_H

#include "records.h"

static inline void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static inline void release_array(struct ArrowArray *array) { array->release = NULL; }

static inline const struct ArrowSchema *two_columns(void) {
    static struct ArrowSchema key = {"l", "key", .release = release_schema};
    static struct ArrowSchema value = {"z", "value", .flags = ARROW_FLAG_NULLABLE, .release = release_schema};
    static struct ArrowSchema *columns[] = {&key, &value};
    static struct ArrowSchema schema = {"+s", "", .n_children = 2, columns, .release = release_schema};
    return &schema;
}

typedef struct {
    struct ArrowArray all, columns[2], *children[2];
    const void *buffers[6];
    uint8_t *valid;
} arrow_batch;

// The records [start, end) of a list that is not empty, as a slice. The caller frees `valid`.
static inline void lend_arrow(arrow_batch *batch, const records *list, size_t start, size_t end) {
    uint8_t *valid = calloc(end / 8 + 1, 1);
    for (size_t at = start; at < end; at++) valid[at / 8] |= (item_of(&list->values, at).len > 0) << at % 8;
    int64_t length = end - start;
    *batch = (arrow_batch){
        {length, 0, 0, 1, 2, batch->buffers, batch->children, .release = release_array},
        {{length, 0, start, 2, 0, batch->buffers + 1, .release = release_array},
         {length, -1, start, 3, 0, batch->buffers + 3, .release = release_array}},
        {batch->columns, batch->columns + 1},
        {NULL, NULL, list->keys.data, valid, list->values.offsets, list->values.data},
        valid,
    };
}

// Adds a batch's rows, and releases it.
static inline void add_arrow(records *to, struct ArrowArray *batch) {
    const struct ArrowArray *keys = batch->children[0], *values = batch->children[1];
    const uint8_t *valid = values->buffers[0], *key_data = keys->buffers[1], *value_data = values->buffers[2];
    const int32_t *offsets = values->buffers[1];
    CHECK(batch->length > 0);
    for (int64_t row = batch->offset; row < batch->offset + batch->length; row++) {
        int64_t at = values->offset + row;
        cutdeck_bytes value = {value_data + offsets[at], offsets[at + 1] - offsets[at]};
        CHECK_EQ(!valid || valid[at / 8] >> at % 8 & 1, value.len > 0);
        add_record(to, (cutdeck_bytes){key_data + 8 * (keys->offset + row), 8}, value, 0);
    }
    batch->release(batch);
}

#endif
