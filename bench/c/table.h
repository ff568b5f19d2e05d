/* A shuffle's input in memory, with each record's partition. */
#ifndef TABLE_H
#define TABLE_H

#include <stdint.h>

#include "harness.h"

/* The keys or the values. A negative width means that `offsets` gives each item's place. */
typedef struct {
    long width;
    const uint8_t *data;
    const uint32_t *offsets;
    size_t size;
} column;

typedef struct {
    size_t records;
    column keys, values;
    uint32_t *partitions;
} table;

table load_table(const request *load);
size_t table_bytes(const table *of);
/* The items from `first` on. */
column column_from(column whole, size_t first);

#endif
