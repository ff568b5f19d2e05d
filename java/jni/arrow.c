// Arrow batches, by address.
#include "glue.h"
#include "org_cutdeck_UnsafeArrow.h"

// A negative count becomes 0, which cutdeck refuses.
static size_t rows(jint count) { return count < 0 ? 0 : (size_t)count; }

METHOD(jlong, UnsafeArrow, write, jlong writer, jlong schema, jlong address, jintArray ids, jlong first_row) {
    const struct ArrowArray *batch = POINTER(address);
    // An array that is too short for the batch throws here.
    jsize count = !ids || !batch ? 0 : batch->length > INT32_MAX ? INT32_MAX : (jsize)batch->length;
    SCRATCH(uint32_t, partitions, rows(count));
    if (ids && partitions) (*env)->GetIntArrayRegion(env, ids, 0, count, (jint *)partitions);
    size_t taken = 0;
    CALL(write_arrow, POINTER(writer), POINTER(schema), batch, ids ? partitions : NULL, (size_t)first_row, &taken);
    return (jlong)taken;
}

METHOD(jint, UnsafeArrow, readerNext, jlong reader, jint max_rows, jlong batch) {
    return CALL(reader_next_arrow, POINTER(reader), rows(max_rows), POINTER(batch));
}

METHOD(jint, UnsafeArrow, decoderNext, jlong decoder, jint max_rows, jlong batch) {
    return CALL(decoder_next_arrow, POINTER(decoder), rows(max_rows), POINTER(batch));
}

METHOD(void, UnsafeArrow, stream, jlong reader, jint max_rows, jlong stream) {
    CALL(reader_arrow_stream, POINTER(reader), rows(max_rows), POINTER(stream));
}
