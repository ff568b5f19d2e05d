// Writers, readers, decoders and sorters.
#include "glue.h"
#include "org_cutdeck_Decoder.h"
#include "org_cutdeck_Reader.h"
#include "org_cutdeck_Sorter.h"
#include "org_cutdeck_Writer.h"

#define FIGURES(Class, object)                                                \
    METHOD(jlongArray, Class, figures, jlong self) {                          \
        uint64_t figures[CUTDECK_FIGURE_COUNT];                               \
        CALL(object##_figures, POINTER(self), figures, CUTDECK_FIGURE_COUNT); \
        return new_longs(env, figures, CUTDECK_FIGURE_COUNT);                 \
    }

#define NEXT(Class, object)                                          \
    METHOD(jint, Class, next, jlong self, jlongArray lent) {         \
        cutdeck_batch batch = {.struct_size = sizeof batch};         \
        int32_t status = CALL(object##_next, POINTER(self), &batch); \
        if (status == CUTDECK_OK) describe_lent(env, &batch, lent);  \
        return status;                                               \
    }

// The native methods of org.cutdeck.Task.
#define TASK(Class, object)                                                                                     \
    FIGURES(Class, object)                                                                                      \
    METHOD(void, Class, cancel, jlong self) { cutdeck_##object##_cancel(POINTER(self)); }                       \
    METHOD(void, Class, freeTask, jlong self) { cutdeck_##object##_free(POINTER(self)); }                       \
    METHOD(void, Class, grant, jlong self, jlong bytes) { CALL(object##_grant, POINTER(self), (size_t)bytes); } \
    METHOD(jlongArray, Class, memory, jlong self) {                                                             \
        size_t needed = 0, reserved = 0;                                                                        \
        CALL(object##_memory, POINTER(self), &needed, &reserved);                                               \
        return new_longs(env, (uint64_t[]){needed, reserved}, 2);                                               \
    }                                                                                                           \
    METHOD(jlong, Class, spill, jlong self) {                                                                   \
        size_t freed = 0;                                                                                       \
        CALL(object##_spill, POINTER(self), &freed);                                                            \
        return (jlong)freed;                                                                                    \
    }

#define WRITE(Class, function)                              \
    METHOD(jint, Class, write, jlong self, jobject batch) { \
        held_batch held;                                    \
        size_t taken = 0;                                   \
        hold_batch(env, batch, &held);                      \
        CALL(function, POINTER(self), &held.batch, &taken); \
        release_batch(&held);                               \
        return (jint)taken;                                 \
    }

// The native methods that start and feed a block.
#define BLOCKS(Class, object)                                                                   \
    METHOD(void, Class, expect, jlong self, jint start, jint end, jlong length) {               \
        CALL(object##_expect, POINTER(self), (uint32_t)start, (uint32_t)end, (uint64_t)length); \
    }                                                                                           \
    METHOD(jint, Class, feed, jlong self, jobject piece) {                                      \
        held_batch held;                                                                        \
        size_t taken = 0;                                                                       \
        hold_batch(env, piece, &held);                                                          \
        CALL(object##_feed, POINTER(self), held.batch.values, held.batch.values_len, &taken);   \
        release_batch(&held);                                                                   \
        return (jint)taken;                                                                     \
    }

TASK(Writer, writer)
WRITE(Writer, write_records)
TASK(Reader, reader)
NEXT(Reader, reader)
NEXT(Decoder, decoder)
FIGURES(Decoder, decoder)
BLOCKS(Decoder, decoder)
TASK(Sorter, sorter)
WRITE(Sorter, sorter_write)
BLOCKS(Sorter, sorter)
NEXT(Sorter, sorter)

METHOD(void, Writer, abort, jlong self) { CALL(writer_abort, POINTER(self)); }

METHOD(jbyteArray, Writer, commit, jlong self) {
    cutdeck_bytes status = {0};
    CALL(writer_commit, POINTER(self), &status);
    return take_bytes(env, &status);
}

METHOD(jlong, Writer, finish, jlong self, jlongArray length_array, jlongArray checksum_array) {
    size_t count = (size_t)(*env)->GetArrayLength(env, length_array);
    size_t checksum_count = (size_t)(*env)->GetArrayLength(env, checksum_array);
    SCRATCH(uint64_t, lengths, count);
    SCRATCH(uint64_t, checksums, checksum_count);
    uint64_t row_checksum = 0;
    CALL(writer_finish, POINTER(self), lengths, checksum_count ? checksums : NULL, count, &row_checksum);
    set_longs(env, length_array, lengths, count);
    set_longs(env, checksum_array, checksums, checksum_count);
    return (jlong)row_checksum;
}

METHOD(void, Decoder, endBlock, jlong self) { CALL(decoder_end_block, POINTER(self)); }

METHOD(jint, Decoder, lastPartition, jlong self) {
    uint32_t partition = 0;
    CALL(decoder_last_partition, POINTER(self), &partition);
    return (jint)partition;
}

METHOD(void, Decoder, free, jlong self) { cutdeck_decoder_free(POINTER(self)); }

METHOD(jboolean, Sorter, endBlock, jlong self) { return CALL(sorter_end_block, POINTER(self)) == CUTDECK_OK; }

METHOD(void, Sorter, finish, jlong self) { CALL(sorter_finish, POINTER(self)); }
