// Shuffles far larger than the budget, whose records are made and checked without being kept.
#ifndef TEST_STREAM_H
#define TEST_STREAM_H

#include "records.h"

#define MIB ((size_t)1 << 20)

enum { STREAM_BATCH = 1000, ALLOWANCE_MIB = 16 };

// A line of /proc/self/status, in bytes.
static inline size_t process_bytes(const char *name) {
    char line[256];
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file) && strncmp(line, name, strlen(name))) continue;
    fclose(file);
    CHECK_CONTAINS(line, name);
    return 1024 * strtoull(line + strlen(name) + 1, NULL, 10);
}

// Writes about `bytes`. Each value, of at most 1 MiB, is noise drawn from its key. Returns the sum of the keys.
static inline uint64_t write_stream(cutdeck_writer *writer, const cutdeck_dependency *dependency, size_t bytes) {
    static uint64_t keys[STREAM_BATCH], values[MIB / 8];
    uint64_t seed = 0, sum = 0;
    size_t words = dependency->value_width / 8, fit = COUNT_OF(values) / words,
           count = fit < STREAM_BATCH ? fit : STREAM_BATCH;
    cutdeck_batch batch = {sizeof batch, count, (uint8_t *)keys, sizeof keys, .values = (uint8_t *)values,
                           sizeof values};
    for (size_t written = 0; written < bytes; written += count * (8 + 8 * words)) {
        for (size_t at = 0; at < count; at++) {
            uint64_t noise = keys[at] = next_random(&seed);
            sum += noise;
            for (size_t word = 0; word < words; word++) values[at * words + word] = next_random(&noise);
        }
        OK(write_records, writer, &batch, NULL);
    }
    return sum;
}

// Checks each value, and the order if there is one. Returns the sum of the keys, and frees the reader.
static inline uint64_t read_stream(cutdeck_reader *reader, const cutdeck_dependency *dependency) {
    uint64_t sum = 0, last = 0, key, word;
    SIZED(cutdeck_batch, batch);
    while (OK(reader_next, reader, &batch) == CUTDECK_OK) {
        for (size_t at = 0; at < batch.count; at++) {
            memcpy(&key, batch.keys + at * sizeof key, sizeof key);
            CHECK(!dependency->ordering || last < key);
            sum += last = key;
            if (dependency->aggregator) continue;
            for (size_t offset = 0; offset < dependency->value_width; offset += sizeof word) {
                memcpy(&word, batch.values + at * dependency->value_width + offset, sizeof word);
                CHECK(word == next_random(&key));
            }
        }
    }
    api->reader_free(reader);
    return sum;
}

static inline cutdeck_dependency stream_dependency(uint32_t partitions) {
    static const cutdeck_key_field key = {.kind = CUTDECK_KEY_UINT64};
    cutdeck_dependency dependency = bytes_dependency(partitions, 8, 128);
    dependency.partitioner = CUTDECK_PARTITIONER_HASH;
    dependency.key_fields = &key;
    dependency.num_key_fields = 1;
    return dependency;
}

// Shuffles in a process of its own, whose whole resident memory must stay within the budget and the allowance.
static inline void check_resident_memory(cutdeck_dependency dependency, const char *codec, size_t input_mib,
                                         size_t budget_mib) {
    TRYING("%u partitions, values of %u bytes, ordering %u, aggregator %u, %s", dependency.num_partitions,
           dependency.value_width, dependency.ordering, dependency.aggregator, codec);
    pid_t child = fork();
    if (child) {
        await_success(child);
        return;
    }
    char budget[32];
    snprintf(budget, sizeof budget, "%zum", budget_mib);
    cutdeck_manager *manager =
        NEW_MANAGER("spark.cutdeck.memory.budget", budget, "spark.cutdeck.threads", "1", "spark.cutdeck.codec", codec);
    cutdeck_bytes handle;
    cutdeck_writer *writer;
    cutdeck_reader *reader;
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, NULL, &writer);
    uint64_t sum = write_stream(writer, &dependency, input_mib * MIB);
    commit_map(manager, writer);
    OK(open_reader, manager, &handle, 0, 1, 0, dependency.num_partitions, NULL, &reader);
    CHECK_EQ(read_stream(reader, &dependency), sum);
    end_shuffle(manager, &handle);
    size_t peak = process_bytes("VmHWM") / MIB;
    printf("   %s: a peak of %zu MiB with a budget of %zu\n", trying, peak, budget_mib);
    CHECK(peak < budget_mib + ALLOWANCE_MIB);
    _exit(0);
}

// Every writer, and readers that sort and combine.
static inline void check_every_writers_memory(size_t input_mib, size_t budget_mib) {
    cutdeck_dependency sorting = stream_dependency(2000), counting = stream_dependency(200);
    sorting.ordering = CUTDECK_ORDERING_KEY, sorting.flags = CUTDECK_NOT_RELOCATABLE;
    counting.aggregator = CUTDECK_AGGREGATOR_COUNT, counting.flags = CUTDECK_MAP_SIDE_COMBINE;
    check_resident_memory(stream_dependency(200), "columnar", input_mib, budget_mib);
    check_resident_memory(stream_dependency(2000), "columnar-zstd", input_mib, budget_mib);
    check_resident_memory(stream_dependency(20000), "columnar", input_mib, budget_mib);
    check_resident_memory(sorting, "columnar", input_mib, budget_mib);
    check_resident_memory(counting, "columnar", input_mib, budget_mib);
    // Where pointers and tables outweigh the records, and where each record is a frame of its own.
    cutdeck_dependency plain = stream_dependency(200);
    sorting.value_width = counting.value_width = 8;
    check_resident_memory(sorting, "columnar", input_mib / 8, budget_mib);
    check_resident_memory(counting, "columnar", input_mib / 8, budget_mib);
    sorting.value_width = plain.value_width = MIB;
    check_resident_memory(plain, "columnar-zstd", input_mib / 2, budget_mib);
    check_resident_memory(sorting, "columnar", input_mib / 2, budget_mib);
}

#endif
