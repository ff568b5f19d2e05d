/* What the C harnesses share: the runner's requests (see ../README.md), the clock, and failure. */
#ifndef HARNESS_H
#define HARNESS_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_SETTINGS = 64 };

typedef struct {
    const char *verb;
    size_t count;
    const char *keys[MAX_SETTINGS];
    const char *values[MAX_SETTINGS];
} request;

/* Reads the next line of standard input, if there is one. Its text lives as long as the process. */
bool next_request(request *next);
const char *setting(const request *from, const char *key);
long number(const request *from, const char *key);

double now(void);
/* Zeroed memory, or the process exits. */
void *allocate(size_t count, size_t size);

#endif
