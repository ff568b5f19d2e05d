package org.apache.spark.shuffle.cutdeck;

import static org.apache.spark.unsafe.array.ByteArrayMethods.MAX_ROUNDED_ARRAY_LENGTH;

import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.function.BiConsumer;
import org.cutdeck.Batch;
import org.cutdeck.Column;

/**
 * Gathers records into batches small enough to stay in cache. As a stream, it takes a record's key
 * and then its value, which compress better apart.
 */
final class Staging extends OutputStream {
  private static final int BATCH_BYTES = 64 << 10;
  private static final int BATCH_RECORDS = 2048;

  final Part values = new Part();
  /** Null for rows. */
  final Part keys;
  /** Receives each full batch, with the partition of each record. */
  private final BiConsumer<Batch, int[]> consumer;
  private final int[] partitions = new int[BATCH_RECORDS];
  private Part streamed;
  private int count;

  Staging(boolean hasKeys, BiConsumer<Batch, int[]> consumer) {
    keys = hasKeys ? new Part() : null;
    streamed = keys;
    this.consumer = consumer;
  }

  void endKey() {
    keys.offsets[count + 1] = keys.size;
    streamed = values;
  }

  void endRecord(int partition) {
    partitions[count] = partition;
    values.offsets[++count] = values.size;
    if (keys != null) {
      streamed = keys;
    }
    if (count == BATCH_RECORDS || values.size >= BATCH_BYTES || (keys != null && keys.size >= BATCH_BYTES)) {
      send();
    }
  }

  /** Sends the completed records, if any, as a batch. */
  void send() {
    if (count > 0) {
      consumer.accept(new Batch(count, keys == null ? Column.NONE : keys.take(), values.take()), partitions);
      count = 0;
    }
  }

  @Override
  public void write(int value) {
    int at = streamed.claim(1);
    streamed.bytes[at] = (byte) value;
  }

  @Override
  public void write(byte[] source, int offset, int length) {
    int at = streamed.claim(length);
    System.arraycopy(source, offset, streamed.bytes, at, length);
  }

  /** The keys, or the values. It starts small, for small tasks. */
  static final class Part {
    byte[] bytes = new byte[4 << 10];
    private final int[] offsets = new int[BATCH_RECORDS + 1];
    private int size;

    /** Adds room to the current record, and returns its offset in {@link #bytes}. */
    int claim(int length) {
      int start = size;
      size = Math.addExact(start, length);
      if (size > bytes.length) {
        bytes = Arrays.copyOf(bytes, Math.max(size, (int) Math.min(2L * bytes.length, MAX_ROUNDED_ARRAY_LENGTH)));
      }
      return start;
    }

    private Column take() {
      size = 0;
      return Column.variable(ByteBuffer.wrap(bytes), offsets);
    }
  }
}
