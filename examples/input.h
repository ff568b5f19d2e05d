// Reads the examples' text files in chunks, for any number of threads.
#ifndef EXAMPLE_INPUT_H
#define EXAMPLE_INPUT_H

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host.h"

enum { CHUNK_BYTES = 256 << 10 };

typedef struct {
    char **paths; // ends with NULL
    int (*is_boundary)(int byte);
    FILE *file;
    pthread_mutex_t lock;
} Input;

typedef struct {
    uint8_t *bytes;
    size_t len, capacity;
} Chunk;

// Checks the files before the shuffle starts, so that a mistyped name leaves nothing behind.
static inline Input open_input(char **paths, int (*is_boundary)(int byte)) {
    for (char **path = paths; *path; path++) {
        struct stat info;
        if (stat(*path, &info) || access(*path, R_OK)) die(*path, strerror(errno));
        if (S_ISDIR(info.st_mode)) die(*path, strerror(EISDIR));
    }
    return (Input){.paths = paths, .is_boundary = is_boundary, .lock = PTHREAD_MUTEX_INITIALIZER};
}

// Reads on to the next boundary, or to the end of a file. Returns 0 once every file is used up.
static inline int next_chunk(Input *input, Chunk *chunk) {
    pthread_mutex_lock(&input->lock);
    if (!chunk->bytes) chunk->bytes = resize(NULL, chunk->capacity = 2 * CHUNK_BYTES);
    for (chunk->len = 0; chunk->len == 0 && *input->paths;) {
        const char *path = *input->paths;
        int at_start = !input->file;
        if (at_start && !(input->file = fopen(path, "rb"))) die(path, strerror(errno));
        chunk->len = fread(chunk->bytes, 1, CHUNK_BYTES, input->file);
        if (at_start && chunk->len >= 3 && !memcmp(chunk->bytes, "\xEF\xBB\xBF", 3))
            memmove(chunk->bytes, chunk->bytes + 3, chunk->len -= 3); // a byte order mark is not text
        int byte;
        while ((byte = getc(input->file)) != EOF) {
            if (chunk->len == INT32_MAX) die(path, "a single record is larger than 2 GiB");
            if (chunk->len == chunk->capacity) chunk->bytes = resize(chunk->bytes, chunk->capacity *= 2);
            chunk->bytes[chunk->len++] = (uint8_t)byte;
            if (input->is_boundary(byte)) break;
        }
        if (ferror(input->file)) die(path, strerror(errno));
        if (byte == EOF) {
            fclose(input->file);
            input->file = NULL;
            input->paths++;
        }
    }
    pthread_mutex_unlock(&input->lock);
    return chunk->len > 0;
}

#endif
