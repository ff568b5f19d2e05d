package org.apache.spark.shuffle.cutdeck;

import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.function.Consumer;
import org.cutdeck.Batch;
import org.cutdeck.Column;

/** Gathers records into batches small enough to stay in cache. It starts small, for small tasks. */
final class Staging extends OutputStream {
  private static final int BATCH_BYTES = 64 << 10;
  private static final int BATCH_RECORDS = 2048;

  private final Consumer<Batch> sink;
  private final int[] offsets = new int[BATCH_RECORDS + 1];
  private final int[] partitions = new int[BATCH_RECORDS];
  private byte[] bytes = new byte[4 << 10];
  private int size;
  private int count;

  Staging(Consumer<Batch> sink) {
    this.sink = sink;
  }

  /** Adds room to the current record, and returns its place in {@link #bytes}. */
  int claim(int length) {
    int start = size;
    if (length > bytes.length - start) {
      int needed = Math.addExact(start, length);
      bytes = Arrays.copyOf(bytes, Math.max(needed, needed + Math.min(needed, 16 << 20)));
    }
    size = start + length;
    return start;
  }

  byte[] bytes() {
    return bytes;
  }

  void endRecord(int partition) {
    partitions[count] = partition;
    offsets[++count] = size;
    if (count == BATCH_RECORDS || size >= BATCH_BYTES) {
      send();
    }
  }

  /** Hands over the records that have ended. */
  void send() {
    if (count > 0) {
      Column records = Column.variable(ByteBuffer.wrap(bytes, 0, offsets[count]), offsets);
      sink.accept(new Batch(count, Column.NONE, records, partitions));
    }
    count = 0;
    size = 0;
  }

  @Override
  public void write(int value) {
    int at = claim(1);
    bytes[at] = (byte) value;
  }

  @Override
  public void write(byte[] source, int offset, int length) {
    int at = claim(length);
    System.arraycopy(source, offset, bytes, at, length);
  }
}
