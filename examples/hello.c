// The smallest host: loads cutdeck with dlopen, and counts its arguments in two partitions.
#include <inttypes.h>
#include <string.h>

#include "host.h"

int main(int argc, char **argv) {
    cutdeck_error *error;
    cutdeck_manager *manager;
    cutdeck_bytes handle, status;
    const cutdeck_dependency words = {
        .struct_size = sizeof words,
        .num_partitions = 2,
        .value_width = CUTDECK_WIDTH_NONE,
        .partitioner = CUTDECK_PARTITIONER_HASH,
        .aggregator = CUTDECK_AGGREGATOR_COUNT,
    };
    load_cutdeck();
    check(cutdeck->manager_new(NULL, &manager, &error), &error);
    check(cutdeck->register_shuffle(manager, 0, 1, &words, &handle, &error), &error);

    cutdeck_writer *writer;
    check(cutdeck->get_writer(manager, &handle, 0, 0, NULL, &writer, &error), &error);
    for (int i = 1; i < argc; i++) {
        // A real host writes a few thousand records at a time.
        const uint32_t offsets[] = {0, (uint32_t)strlen(argv[i])};
        cutdeck_batch word = {.struct_size = sizeof word, .count = 1, .key_offsets = offsets};
        word.keys = (const uint8_t *)argv[i];
        word.keys_len = offsets[1];
        check(cutdeck->write_records(writer, &word, NULL, &error), &error);
    }
    check(cutdeck->writer_commit(writer, &status, &error), &error);
    check(cutdeck->commit_map_status(manager, &status, NULL, &error), &error);
    cutdeck->bytes_free(&status);
    cutdeck->writer_free(writer);

    for (uint32_t partition = 0; partition < words.num_partitions; partition++) {
        cutdeck_reader *reader;
        cutdeck_batch batch = {.struct_size = sizeof batch};
        check(cutdeck->open_reader(manager, &handle, 0, CUTDECK_ALL_MAPS, partition, partition + 1, NULL, &reader,
                                   &error), &error);
        while (check(cutdeck->reader_next(reader, &batch, &error), &error) != CUTDECK_DONE) {
            for (size_t i = 0; i < batch.count; i++) {
                int64_t count;
                memcpy(&count, batch.values + i * sizeof count, sizeof count);
                uint32_t start = batch.key_offsets[i], end = batch.key_offsets[i + 1];
                printf("%.*s %" PRId64 "\n", (int)(end - start), (const char *)batch.keys + start, count);
            }
        }
        cutdeck->reader_free(reader);
    }
    check(cutdeck->unregister_shuffle(manager, &handle, &error), &error);
    cutdeck->bytes_free(&handle);
    cutdeck->manager_free(manager);
    return 0;
}
