// For hosts of output writers: their files, and Spark's checksums written out from their definitions.
#ifndef TEST_OUTPUT_H
#define TEST_OUTPUT_H

#include "records.h"

static char data_path[300], spill_path[300];

// Names two files in the scratch directory, and removes the data file of an earlier writer.
static inline cutdeck_output_files output_files(uint32_t flags) {
    snprintf(data_path, sizeof data_path, "%s/output", scratch);
    snprintf(spill_path, sizeof spill_path, "%s/spill", scratch);
    remove(data_path);
    return (cutdeck_output_files){sizeof(cutdeck_output_files), data_path,     CUTDECK_NUL_TERMINATED, spill_path,
                                  strlen(spill_path),           .flags = flags};
}

// The caller frees the result's data.
static inline cutdeck_bytes read_file(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    CHECK(file && !stat(path, &status));
    uint8_t *data = resized(NULL, status.st_size);
    CHECK_EQ(fread(data, 1, status.st_size, file), status.st_size);
    fclose(file);
    return (cutdeck_bytes){data, status.st_size};
}

// Start with a checksum of 1.
static inline uint32_t adler32(uint32_t checksum, const uint8_t *data, size_t len) {
    uint64_t low = checksum & 0xffff, high = checksum >> 16;
    for (size_t at = 0; at < len; at++) {
        high += low += data[at];
        if (at % 4096 == 0) low %= 65521, high %= 65521;
    }
    return (uint32_t)(high % 65521 << 16 | low % 65521);
}

static inline uint32_t checksum_by(const char *algorithm, const uint8_t *data, size_t len) {
    if (!strcmp(algorithm, "ADLER32")) return adler32(1, data, len);
    uint32_t polynomial = strcmp(algorithm, "CRC32C") ? 0xedb88320 : 0x82f63b78, crc = UINT32_MAX;
    for (size_t at = 0; at < len; at++) {
        crc ^= data[at];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
    }
    return ~crc;
}

#endif
