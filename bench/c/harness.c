#include "harness.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool next_request(request *next) {
    char *line = NULL;
    size_t capacity = 0;
    fflush(stdout);
    if (getline(&line, &capacity, stdin) < 0) return false;
    line[strcspn(line, "\n")] = '\0';
    next->verb = strsep(&line, "\t");
    for (next->count = 0; line; next->count++) {
        if (next->count == MAX_SETTINGS) errx(1, "more than %d settings", MAX_SETTINGS);
        next->keys[next->count] = strsep(&line, "=");
        next->values[next->count] = strsep(&line, "\t");
    }
    return true;
}

const char *setting(const request *from, const char *key) {
    for (size_t i = 0; i < from->count; i++) {
        if (strcmp(from->keys[i], key) == 0) return from->values[i];
    }
    errx(1, "the request has no setting `%s`", key);
}

long number(const request *from, const char *key) { return strtol(setting(from, key), NULL, 10); }

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) err(1, "allocating %zu items of %zu bytes", count, size);
    return memory;
}
