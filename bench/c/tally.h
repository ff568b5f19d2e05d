/* What one reduce task saw. The runner compares it with its model. */
#ifndef TALLY_H
#define TALLY_H

#include "table.h"

enum { MAX_KEY = 256 };

typedef struct {
    uint64_t records, sum, digest, descents;
    size_t last_key_size;
    uint8_t last_key[MAX_KEY];
} tally;

/* The work that every run does: count the records and add up the last eight bytes of each. */
void tally_add(tally *seen, column values, size_t count);
void tally_check(tally *seen, column keys, column values, size_t count);
/* Ends the reply to a run. */
void print_tallies(const tally *tallies, size_t count);

#endif
