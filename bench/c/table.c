#include "table.h"

#include <arpa/inet.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

typedef struct {
    uint8_t *bytes;
    size_t size;
} mapping;

static mapping map_file(const char *stem, const char *suffix) {
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s%s", stem, suffix);
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &status)) err(1, "opening %s", path);
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fileno(file), 0);
    if (bytes == MAP_FAILED) err(1, "mapping %s", path);
    fclose(file);
    return (mapping){bytes, status.st_size};
}

/* The part of `capacity` that stays unused is never touched, so it takes no memory. */
static column new_column(long width, size_t records, size_t capacity) {
    return (column){width, allocate(capacity, 1), width < 0 ? allocate(records + 1, 4) : NULL, 0};
}

static void append(column *to, size_t record, const uint8_t *item, size_t size) {
    memcpy((uint8_t *)to->data + to->size, item, size);
    to->size += size;
    if (to->offsets) ((uint32_t *)to->offsets)[record + 1] = (uint32_t)to->size;
}

table load_table(const request *load) {
    mapping rows = map_file(setting(load, "table"), ".rows");
    mapping hashes = map_file(setting(load, "table"), ".hashes");
    size_t records = number(load, "records");
    long partitions = number(load, "partitions");
    table loaded = {
        records,
        new_column(number(load, "key"), records, rows.size),
        new_column(number(load, "value"), records, rows.size),
        allocate(records, sizeof(uint32_t)),
    };
    const uint8_t *next = rows.bytes;
    for (size_t record = 0; record < records; record++) {
        uint32_t size;
        int32_t hash;
        memcpy(&size, next, sizeof size);
        memcpy(&hash, hashes.bytes + record * sizeof hash, sizeof hash);
        size = ntohl(size);
        next += sizeof size;
        size_t key_size = loaded.keys.width < 0 ? size - loaded.values.width : loaded.keys.width;
        append(&loaded.keys, record, next, key_size);
        append(&loaded.values, record, next + key_size, size - key_size);
        loaded.partitions[record] = (hash % partitions + partitions) % partitions;
        next += size;
    }
    munmap(rows.bytes, rows.size);
    munmap(hashes.bytes, hashes.size);
    return loaded;
}

column column_from(column whole, size_t first) {
    if (whole.offsets) return (column){whole.width, whole.data, whole.offsets + first, whole.size};
    size_t skipped = first * whole.width;
    return (column){whole.width, whole.data + skipped, NULL, whole.size - skipped};
}

size_t table_bytes(const table *of) {
    size_t arrays = 1 + (of->keys.width < 0) + (of->values.width < 0);
    return of->keys.size + of->values.size + arrays * of->records * sizeof(uint32_t);
}
