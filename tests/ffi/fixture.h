// One object of each kind, on a shuffle whose map 0 is committed and whose map 1 has an open writer.
#ifndef TEST_FIXTURE_H
#define TEST_FIXTURE_H

#include "records.h"

enum { PARTITIONS = 3, RECORDS = 20 };

static cutdeck_dependency dependency;
static records input;
static cutdeck_batch batch;
static cutdeck_manager *manager;
static cutdeck_bytes handle, status, blocks;
static cutdeck_writer *writer;
static cutdeck_reader *reader;
static cutdeck_decoder *decoder;

static inline void set_up(void) {
    dependency = bytes_dependency(PARTITIONS, CUTDECK_WIDTH_VARIABLE, CUTDECK_WIDTH_VARIABLE);
    input = random_records(&dependency, RECORDS, 0);
    batch = batch_of(&input, 0, RECORDS, &dependency);
    manager = NEW_MANAGER(NULL);
    OK(register_shuffle, manager, 5, 2, &dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, NULL, &writer);
    OK(write_records, writer, &batch, NULL);
    OK(writer_commit, writer, &status);
    api->writer_free(writer);
    OK(commit_map_status, manager, &status, NULL);
    OK(plan_read, manager, &handle, 0, 1, 0, PARTITIONS, &blocks);
    OK(get_writer, manager, &handle, 1, 1, NULL, &writer);
    OK(open_block_reader, manager, &handle, &blocks, NULL, &reader);
    OK(open_decoder, manager, &dependency, &decoder);
}

// Frees what is left, and removes the files through a manager of its own.
static inline void tear_down(void) {
    api->writer_free(writer), api->reader_free(reader), api->decoder_free(decoder), api->manager_free(manager);
    api->bytes_free(&status), api->bytes_free(&blocks);
    free_records(&input);
    end_shuffle(NEW_MANAGER(NULL), &handle);
}

// Shows that the writer and the reader are unharmed, by finishing both, and tears down.
static inline void finish_shuffle(void) {
    OK(write_records, writer, &batch, NULL);
    CHECK_EQ(commit_map(manager, writer), CUTDECK_COMMIT_WON);
    CHECK_SAME(drain(reader), expected_read(&input, 1, 0, PARTITIONS));
    CHECK_SAME(read_partitions(manager, &handle, 0, PARTITIONS, NULL),
               expected_read((records[]){input, input}, 2, 0, PARTITIONS));
    writer = NULL, reader = NULL;
    tear_down();
}

#endif
