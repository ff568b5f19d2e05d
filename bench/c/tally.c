#include "tally.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

static size_t start_of(column part, size_t index) {
    return part.offsets ? part.offsets[index] : index * part.width;
}

static size_t size_of(column part, size_t index) { return start_of(part, index + 1) - start_of(part, index); }

void tally_add(tally *seen, column values, size_t count) {
    uint64_t sum = 0, word;
    for (size_t i = 0; i < count; i++) {
        memcpy(&word, values.data + start_of(values, i + 1) - sizeof word, sizeof word);
        sum += word;
    }
    seen->records += count;
    seen->sum += sum;
}

static void check_order(tally *seen, const uint8_t *key, size_t size) {
    if (size > MAX_KEY) errx(1, "a key has %zu bytes, more than %d", size, MAX_KEY);
    int order = memcmp(seen->last_key, key, size < seen->last_key_size ? size : seen->last_key_size);
    seen->descents += order > 0 || (order == 0 && seen->last_key_size > size);
    memcpy(seen->last_key, key, size);
    seen->last_key_size = size;
}

void tally_check(tally *seen, column keys, column values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uLong crc = 0;
        if (keys.size) {
            crc = crc32_z(crc, keys.data + start_of(keys, i), size_of(keys, i));
            check_order(seen, keys.data + start_of(keys, i), size_of(keys, i));
        }
        seen->digest += crc32_z(crc, values.data + start_of(values, i), size_of(values, i));
    }
}

void print_tallies(const tally *tallies, size_t count) {
    uint64_t sum = 0, descents = 0;
    for (size_t i = 0; i < count; i++) printf("%s%" PRIu64, i ? "," : "counts=", tallies[i].records);
    for (size_t i = 0; i < count; i++) printf("%s%" PRIu64, i ? "," : "\tdigests=", tallies[i].digest);
    for (size_t i = 0; i < count; i++) {
        sum += tallies[i].sum;
        descents += tallies[i].descents;
    }
    printf("\tsum=%" PRIu64 "\tdescents=%" PRIu64 "\n", sum, descents);
}
