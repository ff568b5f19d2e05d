// The cases that take gigabytes: up to 13 of them on disk at once.
#include "output.h"
#include "stream.h"

static void resident_memory_stays_within_the_budget(void) { check_every_writers_memory(2048, 64); }

// The bytes of values in each partition.
static const uint64_t SIZES[] = {((uint64_t)1 << 31) + 1, ((uint64_t)1 << 32) + 1, 10};
enum { PARTITIONS = 3, VALUE = 16384 };

static cutdeck_manager *small_manager(void) {
    return NEW_MANAGER("spark.cutdeck.memory.budget", "64m", "spark.shuffle.compress", "false");
}

// The value that starts at `offset` of its partition: a window on noise, which moves with the offset.
static cutdeck_bytes value_at(uint32_t partition, uint64_t offset) {
    static uint64_t noise[2 * VALUE / 8], seed;
    for (size_t at = seed ? COUNT_OF(noise) : 0; at < COUNT_OF(noise); at++) noise[at] = next_random(&seed);
    uint64_t left = SIZES[partition] - offset;
    return (cutdeck_bytes){(uint8_t *)noise + (offset / VALUE + partition) % (VALUE - 3), left < VALUE ? left : VALUE};
}

static void write_values(cutdeck_writer *writer) {
    for (uint64_t offset = 0; offset < SIZES[1]; offset += VALUE) {
        for (uint32_t id = 0; id < PARTITIONS; id++) {
            if (offset >= SIZES[id]) continue;
            cutdeck_bytes value = value_at(id, offset);
            cutdeck_batch batch = {sizeof batch,     1, .values = value.data, value.len, (uint32_t[]){0, value.len},
                                   .partitions = &id};
            OK(write_records, writer, &batch, NULL);
        }
    }
}

static void check_values(const cutdeck_batch *batch, uint32_t partition, uint64_t *offset) {
    for (size_t at = 0; at < batch->count; at++) {
        cutdeck_bytes value = batch_item(batch->values, batch->values_len, batch->value_offsets, batch->count, at);
        CHECK(!compare_bytes(value, value_at(partition, *offset)));
        *offset += value.len;
    }
}

static void an_output_writer_and_a_decoder_past_32_bits(void) {
    cutdeck_manager *manager = small_manager();
    cutdeck_dependency dependency = bytes_dependency(PARTITIONS, CUTDECK_WIDTH_NONE, CUTDECK_WIDTH_VARIABLE);
    cutdeck_output_files files = output_files(0);
    cutdeck_writer *writer;
    cutdeck_decoder *decoder;
    uint64_t lengths[PARTITIONS], checksums[PARTITIONS];
    OK(open_output_writer, manager, &dependency, &files, NULL, &writer);
    write_values(writer);
    OK(writer_finish, writer, lengths, checksums, PARTITIONS, NULL);
    api->writer_free(writer);
    OK(open_decoder, manager, &dependency, &decoder);
    FILE *file = fopen(data_path, "rb");
    SIZED(cutdeck_batch, batch);
    for (uint32_t id = 0; id < PARTITIONS; id++) {
        static uint8_t piece[1 << 16];
        uint64_t offset = 0, checksum = 1;
        OK(decoder_expect, decoder, id, id + 1, lengths[id]);
        for (size_t left = lengths[id], len, taken; left; left -= len) {
            CHECK((len = fread(piece, 1, left < sizeof piece ? left : sizeof piece, file)));
            checksum = adler32(checksum, piece, len);
            OK(decoder_feed, decoder, piece, len, &taken);
            CHECK_EQ(taken, len);
            while (OK(decoder_next, decoder, &batch) == CUTDECK_OK) check_values(&batch, id, &offset);
        }
        OK(decoder_end_block, decoder);
        CHECK_EQ(OK(decoder_next, decoder, &batch), CUTDECK_DONE);
        CHECK_EQ(offset, SIZES[id]);
        CHECK_EQ(checksums[id], checksum);
    }
    CHECK_EQ(fgetc(file), EOF);
    fclose(file);
    api->decoder_free(decoder);
    api->manager_free(manager);
}

static void a_map_and_its_readers_past_32_bits(void) {
    cutdeck_manager *manager = small_manager();
    cutdeck_dependency dependency = bytes_dependency(PARTITIONS, CUTDECK_WIDTH_NONE, CUTDECK_WIDTH_VARIABLE);
    cutdeck_bytes handle;
    cutdeck_writer *writer;
    uint64_t sizes[PARTITIONS];
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, NULL, &writer);
    write_values(writer);
    commit_map(manager, writer);
    OK(partition_bytes, manager, &handle, 0, 1, 0, PARTITIONS, sizes, PARTITIONS);
    for (uint32_t id = 0; id < PARTITIONS; id++) {
        cutdeck_reader *reader;
        uint64_t offset = 0;
        SIZED(cutdeck_batch, batch);
        OK(open_reader, manager, &handle, 0, 1, id, id + 1, NULL, &reader);
        while (OK(reader_next, reader, &batch) == CUTDECK_OK) check_values(&batch, id, &offset);
        api->reader_free(reader);
        CHECK_EQ(offset, SIZES[id]);
        CHECK(sizes[id] > offset && sizes[id] < offset + offset / 8 + 64);
    }
    end_shuffle(manager, &handle);
    CHECK(process_bytes("VmHWM") < (64 + ALLOWANCE_MIB) * MIB);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(resident_memory_stays_within_the_budget);
    RUN(an_output_writer_and_a_decoder_past_32_bits);
    RUN(a_map_and_its_readers_past_32_bits);
    return 0;
}
