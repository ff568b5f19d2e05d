// Sorts lines by their bytes, in a fixed amount of memory: sort [-m SIZE] FILE...
// Lines end in LF or CRLF, and are printed with LF. SIZE is a memory budget, such as 64m.
#define _POSIX_C_SOURCE 200809L
#include "input.h"

enum { PARTITIONS = 8, BATCH_LINES = 4096 };

static int is_newline(int byte) { return byte == '\n'; }

// Makes a batch of the lines from `*at` on, which close up in place.
static cutdeck_batch next_lines(Chunk *chunk, size_t *at, uint32_t offsets[BATCH_LINES + 1]) {
    uint32_t count = 0, end = offsets[0] = (uint32_t)*at;
    while (*at < chunk->len && count < BATCH_LINES) {
        uint8_t *line = chunk->bytes + *at, *newline = memchr(line, '\n', chunk->len - *at);
        size_t len = newline ? (size_t)(newline - line) : chunk->len - *at;
        *at += len + 1;
        if (newline && len > 0 && line[len - 1] == '\r') len--;
        memmove(chunk->bytes + end, line, len);
        offsets[++count] = end += (uint32_t)len;
    }
    return (cutdeck_batch){
        .struct_size = sizeof(cutdeck_batch), .count = count, .keys = chunk->bytes, .keys_len = end, .key_offsets = offsets};
}

int main(int argc, char **argv) {
    const char *budget = argc > 2 && !strcmp(argv[1], "-m") ? argv[2] : NULL;
    char **paths = argv + (budget ? 3 : 1);
    if (!*paths) die("usage", "sort [-m SIZE] FILE...");
    Input input = open_input(paths, is_newline);

    load_cutdeck();
    cutdeck_error *error;
    cutdeck_options *options;
    cutdeck_manager *manager;
    check(cutdeck->options_new(&options, &error), &error);
    if (budget)
        check(cutdeck->options_set(options, "spark.cutdeck.memory.budget", CUTDECK_NUL_TERMINATED, budget,
                                   CUTDECK_NUL_TERMINATED, &error),
              &error);
    check(cutdeck->manager_new(options, &manager, &error), &error);
    cutdeck->options_free(options);

    // The first lines are the samples. Poor samples make uneven partitions, never a wrong order.
    Chunk chunk = {0};
    size_t at = 0;
    uint32_t offsets[BATCH_LINES + 1];
    next_chunk(&input, &chunk);
    cutdeck_batch batch = next_lines(&chunk, &at, offsets);
    cutdeck_dependency dependency = {
        .struct_size = sizeof dependency,
        .num_partitions = PARTITIONS,
        .value_width = CUTDECK_WIDTH_NONE,
        .partitioner = CUTDECK_PARTITIONER_RANGE,
        .ordering = CUTDECK_ORDERING_KEY,
        .samples = &batch,
    };
    cutdeck_bytes handle, status;
    check(cutdeck->register_shuffle(manager, 0, 1, &dependency, &handle, &error), &error);

    cutdeck_writer *writer;
    check(cutdeck->get_writer(manager, &handle, 0, 0, NULL, &writer, &error), &error);
    for (; batch.count > 0; batch = next_lines(&chunk, &at, offsets)) {
        check(cutdeck->write_records(writer, &batch, NULL, &error), &error);
        if (at >= chunk.len) next_chunk(&input, &chunk), at = 0;
    }
    check(cutdeck->writer_commit(writer, &status, &error), &error);
    check(cutdeck->commit_map_status(manager, &status, NULL, &error), &error);
    cutdeck->bytes_free(&status);
    cutdeck->writer_free(writer);

    // Each partition comes sorted, and the ranges follow one another.
    for (uint32_t partition = 0; partition < PARTITIONS; partition++) {
        cutdeck_reader *reader;
        check(cutdeck->open_reader(manager, &handle, 0, 1, partition, partition + 1, NULL, &reader, &error), &error);
        while (check(cutdeck->reader_next(reader, &batch, &error), &error) == CUTDECK_OK) {
            for (size_t i = 0; i < batch.count; i++) {
                fwrite(batch.keys + batch.key_offsets[i], 1, batch.key_offsets[i + 1] - batch.key_offsets[i], stdout);
                putchar('\n');
            }
        }
        cutdeck->reader_free(reader);
    }
    check(cutdeck->unregister_shuffle(manager, &handle, &error), &error);
    cutdeck->bytes_free(&handle);
    cutdeck->manager_free(manager);
    free(chunk.bytes);
    if (fflush(stdout) || ferror(stdout)) die("standard output", strerror(errno));
    return 0;
}
