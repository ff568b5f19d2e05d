// Counts words on several threads: wordcount [-o FILE] FILE...
// A word is a run of bytes between ASCII white space. With -o, FILE gets every "count<TAB>word" line.
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>

#include "input.h"

enum { THREADS = 4, PARTITIONS = 16, BATCH_WORDS = 4096 };

typedef struct {
    int64_t count;
    uint8_t *text;
    size_t len;
} Word;

typedef struct {
    uint32_t index;
    Word *words;
    size_t len, capacity;
} Task;

static cutdeck_manager *manager;
static cutdeck_bytes handle;
static Input input;

static int is_space(int byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

// A map task: each word is a key with no value. The writer counts them before they reach the disk.
static void *map(void *argument) {
    const Task *task = argument;
    cutdeck_error *error;
    cutdeck_writer *writer;
    check(cutdeck->get_writer(manager, &handle, task->index, task->index, NULL, &writer, &error), &error);
    Chunk chunk = {0};
    while (next_chunk(&input, &chunk)) {
        for (size_t at = 0; at < chunk.len;) {
            // The words close up in place, since a batch's keys lie back to back.
            uint32_t offsets[BATCH_WORDS + 1], count = 0, end = offsets[0] = (uint32_t)at;
            while (at < chunk.len && count < BATCH_WORDS) {
                while (at < chunk.len && !is_space(chunk.bytes[at])) chunk.bytes[end++] = chunk.bytes[at++];
                if (end > offsets[count]) offsets[++count] = end;
                at++;
            }
            cutdeck_batch batch = {
                .struct_size = sizeof batch, .count = count, .keys = chunk.bytes, .keys_len = end, .key_offsets = offsets};
            check(cutdeck->write_records(writer, &batch, NULL, &error), &error);
        }
    }
    cutdeck_bytes status;
    check(cutdeck->writer_commit(writer, &status, &error), &error);
    check(cutdeck->commit_map_status(manager, &status, NULL, &error), &error);
    cutdeck->bytes_free(&status);
    cutdeck->writer_free(writer);
    free(chunk.bytes);
    return NULL;
}

// A reduce task: its share of the partitions arrives as one record for each word.
static void *reduce(void *argument) {
    Task *task = argument;
    cutdeck_error *error;
    cutdeck_reader *reader;
    uint32_t first = task->index * (PARTITIONS / THREADS), end = first + PARTITIONS / THREADS;
    check(cutdeck->open_reader(manager, &handle, 0, CUTDECK_ALL_MAPS, first, end, NULL, &reader, &error), &error);
    cutdeck_batch batch = {.struct_size = sizeof batch};
    while (check(cutdeck->reader_next(reader, &batch, &error), &error) == CUTDECK_OK) {
        if (task->len + batch.count > task->capacity)
            task->words = resize(task->words, (task->capacity = 2 * (task->len + batch.count)) * sizeof(Word));
        for (size_t i = 0; i < batch.count; i++) {
            Word *word = &task->words[task->len++];
            word->len = batch.key_offsets[i + 1] - batch.key_offsets[i];
            word->text = memcpy(resize(NULL, word->len), batch.keys + batch.key_offsets[i], word->len);
            memcpy(&word->count, batch.values + i * sizeof word->count, sizeof word->count);
        }
    }
    cutdeck->reader_free(reader);
    return NULL;
}

static void run_stage(void *(*run)(void *), Task *tasks) {
    pthread_t threads[THREADS];
    for (uint32_t i = 0; i < THREADS; i++) {
        tasks[i].index = i;
        if ((errno = pthread_create(&threads[i], NULL, run, &tasks[i]))) die("pthread_create", strerror(errno));
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static int by_count_then_text(const void *first, const void *second) {
    const Word *a = first, *b = second;
    if (a->count != b->count) return a->count > b->count ? -1 : 1;
    int order = memcmp(a->text, b->text, a->len < b->len ? a->len : b->len);
    return order ? order : (a->len > b->len) - (a->len < b->len);
}

static void print_words(FILE *out, const Word *words, size_t len) {
    for (size_t i = 0; i < len; i++) {
        fprintf(out, "%" PRId64 "\t", words[i].count);
        fwrite(words[i].text, 1, words[i].len, out);
        fputc('\n', out);
    }
}

int main(int argc, char **argv) {
    const char *out_path = argc > 2 && !strcmp(argv[1], "-o") ? argv[2] : NULL;
    char **paths = argv + (out_path ? 3 : 1);
    if (!*paths) die("usage", "wordcount [-o FILE] FILE...");
    input = open_input(paths, is_space);

    load_cutdeck();
    cutdeck_error *error;
    check(cutdeck->manager_new(NULL, &manager, &error), &error);
    cutdeck_dependency dependency = {
        .struct_size = sizeof dependency,
        .num_partitions = PARTITIONS,
        .value_width = CUTDECK_WIDTH_NONE,
        .partitioner = CUTDECK_PARTITIONER_HASH,
        .aggregator = CUTDECK_AGGREGATOR_COUNT,
        .flags = CUTDECK_MAP_SIDE_COMBINE,
    };
    check(cutdeck->register_shuffle(manager, 0, THREADS, &dependency, &handle, &error), &error);
    Task tasks[THREADS] = {{0}};
    run_stage(map, tasks);
    run_stage(reduce, tasks);
    uint64_t figures[CUTDECK_FIGURE_COUNT];
    check(cutdeck->manager_figures(manager, figures, CUTDECK_FIGURE_COUNT, &error), &error);
    check(cutdeck->unregister_shuffle(manager, &handle, &error), &error);
    cutdeck->bytes_free(&handle);
    cutdeck->manager_free(manager);

    Word *words = NULL;
    size_t len = 0;
    for (Task *task = tasks; task < tasks + THREADS; task++) {
        words = resize(words, (len + task->len) * sizeof(Word));
        for (size_t i = 0; i < task->len; i++) words[len++] = task->words[i];
        free(task->words);
    }
    qsort(words, len, sizeof(Word), by_count_then_text);
    print_words(stdout, words, len < 10 ? len : 10);
    printf("\n%" PRIu64 " words, %zu distinct; %d maps, %d partitions\n", figures[CUTDECK_FIGURE_RECORDS_TAKEN], len,
           THREADS, PARTITIONS);
    printf("%" PRIu64 " bytes of words, shuffled as %" PRIu64 " records in %" PRIu64 " bytes, with %" PRIu64 " spills\n",
           figures[CUTDECK_FIGURE_BYTES_TAKEN], figures[CUTDECK_FIGURE_RECORDS_WRITTEN],
           figures[CUTDECK_FIGURE_BYTES_WRITTEN], figures[CUTDECK_FIGURE_SPILLS]);
    printf("%.1f ms writing and %.1f ms reading, summed over the threads\n",
           (double)figures[CUTDECK_FIGURE_WRITE_NANOS] / 1e6, (double)figures[CUTDECK_FIGURE_READ_NANOS] / 1e6);
    if (out_path) {
        FILE *out = fopen(out_path, "wb");
        if (out) print_words(out, words, len);
        if (!out || ferror(out) || fclose(out)) die(out_path, strerror(errno));
    }
    for (size_t i = 0; i < len; i++) free(words[i].text);
    free(words);
    return 0;
}
