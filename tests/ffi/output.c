// The two lower objects, as Spark uses them: the output writer and the decoder.
#include "output.h"

enum { PARTITIONS = 6, EMPTY_PARTITION = 2 };

typedef struct {
    records input;
    cutdeck_bytes file;
    uint64_t lengths[PARTITIONS], checksums[PARTITIONS];
} output;

// Writes random records with a spill half-way, and one that is larger than a decoder's buffer.
static output write_output(cutdeck_manager *manager, const cutdeck_dependency *dependency, bool checksums) {
    output result = {.input = random_records(dependency, scaled(20000, 600), 1)};
    for (size_t at = 0; at < result.input.count; at++) {
        if (result.input.partitions[at] == EMPTY_PARTITION) result.input.partitions[at]++;
    }
    if (dependency->value_width == CUTDECK_WIDTH_VARIABLE) {
        static uint64_t noise[40000];
        uint64_t seed = 0;
        for (size_t at = 0; at < COUNT_OF(noise); at++) noise[at] = next_random(&seed);
        add_record(&result.input, (cutdeck_bytes){0}, (cutdeck_bytes){(uint8_t *)noise, sizeof noise}, 4);
    }
    cutdeck_output_files files = output_files(0);
    cutdeck_writer *writer;
    size_t half = result.input.count / 2;
    cutdeck_batch first = batch_of(&result.input, 0, half, dependency),
                  second = batch_of(&result.input, half, result.input.count, dependency);
    OK(open_output_writer, manager, dependency, &files, NULL, &writer);
    OK(write_records, writer, &first, NULL);
    OK(writer_spill, writer, NULL);
    OK(write_records, writer, &second, NULL);
    OK(writer_finish, writer, result.lengths, checksums ? result.checksums : NULL, PARTITIONS, NULL);
    api->writer_free(writer);
    CHECK_EQ(files_under(scratch), 1);
    CHECK_EQ(result.lengths[EMPTY_PARTITION], 0);
    result.file = read_file(data_path);
    return result;
}

static cutdeck_bytes block_of(const output *from, uint32_t start, uint32_t end) {
    cutdeck_bytes block = {from->file.data, 0};
    for (uint32_t id = 0; id < start; id++) block.data += from->lengths[id];
    for (uint32_t id = start; id < end; id++) block.len += from->lengths[id];
    return block;
}

static void free_output(output *done) {
    free_records(&done->input);
    free((void *)done->file.data);
}

// Feeds a block in pieces. With `max_records`, it takes them into buffers that grow from nothing.
static records decode(cutdeck_decoder *decoder, cutdeck_bytes block, size_t piece, size_t max_records) {
    records result = {0};
    uint32_t key_offsets[1001], value_offsets[1001];
    cutdeck_buffers room = {sizeof room, max_records, .key_offsets = key_offsets, .value_offsets = value_offsets};
    SIZED(cutdeck_batch, batch);
    for (int32_t status = CUTDECK_NEED_INPUT; status != CUTDECK_DONE;) {
        if (status == CUTDECK_OK) {
            CHECK(!max_records || (batch.count <= max_records && batch.values == room.values));
            add_batch(&result, &batch);
        } else if (status == CUTDECK_NEED_ROOM) {
            CHECK(batch.keys_len > room.keys_capacity || batch.values_len > room.values_capacity);
            room.keys = resized(room.keys, room.keys_capacity += batch.keys_len);
            room.values = resized(room.values, room.values_capacity += batch.values_len);
        } else if (block.len) {
            size_t taken;
            OK(decoder_feed, decoder, block.data, block.len < piece ? block.len : piece, &taken);
            CHECK(taken > 0);
            block.data += taken, block.len -= taken;
        } else {
            OK(decoder_end_block, decoder);
        }
        status = max_records ? OK(decoder_fill, decoder, &room, &batch) : OK(decoder_next, decoder, &batch);
    }
    free(room.keys), free(room.values);
    return result;
}

static void a_decoder_takes_pieces_of_any_size(void) {
    const char *codecs[] = {"columnar", "zstd", "none"};
    cutdeck_dependency layouts[] = {rows_dependency(PARTITIONS, 5), bytes_dependency(PARTITIONS, 0, 0),
                                    bytes_dependency(PARTITIONS, 8, 24)};
    for (size_t layout = 0; layout < COUNT_OF(layouts); layout++) {
        cutdeck_manager *manager = NEW_MANAGER("spark.cutdeck.codec", codecs[layout]);
        output written = write_output(manager, &layouts[layout], true);
        cutdeck_decoder *decoder;
        OK(open_decoder, manager, &layouts[layout], &decoder);
        cutdeck_bytes whole = block_of(&written, 0, PARTITIONS);
        CHECK_EQ(whole.len, written.file.len);
        // One decoder serves every block in turn.
        size_t ways[][2] = {{scaled(1, 211), 0}, {scaled(7, 97), 1000}, {4096, 1}, {65537, 0}, {SIZE_MAX, 333}};
        for (size_t way = 0; way < COUNT_OF(ways); way++) {
            TRYING("layout %zu in pieces of %zu, %zu records at a time", layout, ways[way][0], ways[way][1]);
            OK(decoder_expect, decoder, 0, PARTITIONS, whole.len);
            CHECK_SAME(decode(decoder, whole, ways[way][0], ways[way][1]),
                       expected_read(&written.input, 1, 0, PARTITIONS));
        }
        uint64_t figures[CUTDECK_FIGURE_COUNT];
        OK(decoder_figures, decoder, figures, COUNT_OF(figures));
        CHECK_EQ(figures[CUTDECK_FIGURE_RECORDS_READ], COUNT_OF(ways) * written.input.count);
        CHECK_EQ(figures[CUTDECK_FIGURE_LOCAL_BYTES_READ], COUNT_OF(ways) * whole.len);
        for (uint32_t id = PARTITIONS; id--;) {
            OK(decoder_expect, decoder, id, id + 1, id % 2 ? CUTDECK_UNKNOWN_LENGTH : written.lengths[id]);
            CHECK_SAME(decode(decoder, block_of(&written, id, id + 1), 1000, 0),
                       expected_read(&written.input, 1, id, id + 1));
        }
        api->decoder_free(decoder);
        api->manager_free(manager);
        free_output(&written);
    }
}

static void checksums_are_sparks(void) {
    // Each algorithm's published check value, which is that of "123456789".
    const struct {
        const char *name;
        uint32_t check;
    } algorithms[] = {{"ADLER32", 0x091e01de}, {"CRC32", 0xcbf43926}, {"CRC32C", 0xe3069283}};
    cutdeck_dependency dependency = rows_dependency(PARTITIONS, 5);
    for (size_t at = 0; at < COUNT_OF(algorithms); at++) {
        const char *name = algorithms[at].name;
        TRYING("%s", name);
        CHECK_EQ(checksum_by(name, (const uint8_t *)"123456789", 9), algorithms[at].check);
        cutdeck_manager *manager = NEW_MANAGER("spark.shuffle.checksum.algorithm", name);
        output written = write_output(manager, &dependency, true);
        for (uint32_t id = 0; id < PARTITIONS; id++) {
            cutdeck_bytes segment = block_of(&written, id, id + 1);
            CHECK_EQ(written.checksums[id], checksum_by(name, segment.data, segment.len));
        }
        api->manager_free(manager);
        free_output(&written);
    }
}

// Spark's value for spark.range(0, 3, 1, 1).repartition(4, "id").
static void the_row_checksum_is_sparks(void) {
    for (uint32_t way = 0; way < 8; way++) {
        TRYING("way %u", way);
        cutdeck_manager *manager = NEW_MANAGER("spark.shuffle.sort.bypassMergeThreshold", way & 1 ? "0" : "200",
                                               "spark.shuffle.spill.numElementsForceSpillThreshold",
                                               way & 2 ? "1" : "9", "spark.shuffle.checksum.enabled", "false");
        cutdeck_dependency dependency = rows_dependency(4, 1);
        dependency.partitioner = CUTDECK_PARTITIONER_HASH;
        dependency.key_fields = &(cutdeck_key_field){.kind = CUTDECK_KEY_INT64};
        dependency.num_key_fields = 1;
        if (way & 4) dependency.ordering = CUTDECK_ORDERING_KEY, dependency.flags = CUTDECK_NOT_RELOCATABLE;
        uint64_t rows[] = {0, 0, 0, 1, 0, 2}, lengths[4], checksums[4], row_checksum;
        cutdeck_batch batch = {sizeof batch, 3, .values = (uint8_t *)rows, sizeof rows, (uint32_t[]){0, 16, 32, 48}};
        cutdeck_output_files files = output_files(CUTDECK_OUTPUT_ROW_CHECKSUM);
        cutdeck_writer *writer;
        OK(open_output_writer, manager, &dependency, &files, NULL, &writer);
        OK(write_records, writer, &batch, NULL);
        FAILS(CUTDECK_INVALID_ARGUMENT, "turned off", writer_finish, writer, lengths, checksums, 4, &row_checksum);
        FAILS(CUTDECK_INVALID_ARGUMENT, "4 partitions", writer_finish, writer, lengths, NULL, 3, &row_checksum);
        OK(writer_finish, writer, lengths, NULL, 4, &row_checksum);
        CHECK_EQ(row_checksum, -5124244468270526608);
        CHECK(lengths[0] && lengths[1] && !lengths[2] && !lengths[3]);
        api->writer_free(writer);
        api->manager_free(manager);
    }
}

static void a_hosts_file_is_never_overwritten(void) {
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = rows_dependency(PARTITIONS, 5);
    cutdeck_output_files files = output_files(0);
    output written = write_output(manager, &dependency, false);
    cutdeck_writer *writer;
    OK(open_output_writer, manager, &dependency, &files, NULL, &writer);
    FAILS(CUTDECK_INVALID_ARGUMENT, "not an empty file", writer_finish, writer, written.lengths, NULL, PARTITIONS,
          NULL);
    api->writer_free(writer);
    cutdeck_bytes after = read_file(data_path);
    CHECK(!compare_bytes(after, written.file));
    free((void *)after.data);
    free_output(&written);
    api->manager_free(manager);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(a_decoder_takes_pieces_of_any_size);
    RUN(checksums_are_sparks);
    RUN(the_row_checksum_is_sparks);
    RUN(a_hosts_file_is_never_overwritten);
    return 0;
}
