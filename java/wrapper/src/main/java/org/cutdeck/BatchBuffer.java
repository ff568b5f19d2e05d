package org.cutdeck;

import java.nio.ByteBuffer;

/**
 * Room for the records that a reader or decoder delivers. It grows as needed, and each delivery
 * overwrites the last. Keep one for each thread, and use it for reader after reader.
 */
public final class BatchBuffer {
  /** The glue describes a lent batch as its count, and for keys and values: data, size, offsets. */
  static final int LENT_WORDS = 7;
  private static final int LONGEST_ARRAY = Integer.MAX_VALUE - 8;

  private final boolean direct;
  private final Part keys = new Part();
  private final Part values = new Part();

  private BatchBuffer(boolean direct) {
    this.direct = direct;
  }

  public static BatchBuffer direct() {
    return new BatchBuffer(true);
  }

  /** The columns that it delivers are backed by an array, with their data at its start. */
  public static BatchBuffer onHeap() {
    return new BatchBuffer(false);
  }

  /** Copies a batch out of native memory. The caller ensures that no other call on its reader frees that meanwhile. */
  synchronized Batch copy(long[] lent) {
    int count = Math.toIntExact(lent[0]);
    return new Batch(count, keys.copy(count, lent[1], lent[2], lent[3]), values.copy(count, lent[4], lent[5], lent[6]));
  }

  /** A capacity for {@code needed} items. It doubles, so that filling a buffer takes linear time. */
  static int grown(int capacity, int needed) {
    return Math.max(needed, (int) Math.min(2L * capacity, LONGEST_ARRAY));
  }

  private final class Part {
    private ByteBuffer data;
    private int[] offsets = {};

    Column copy(int count, long source, long sourceSize, long sourceOffsets) {
      int size = Math.toIntExact(sourceSize);
      if (size == 0 && sourceOffsets == 0) {
        return Column.NONE;
      }
      if (data == null || data.capacity() < size) {
        int capacity = grown(data == null ? 0 : data.capacity(), size);
        data = direct ? ByteBuffer.allocateDirect(capacity) : ByteBuffer.allocate(capacity);
      }
      if (sourceOffsets != 0 && offsets.length <= count) {
        offsets = new int[grown(offsets.length, count + 1)];
      }
      copyLent(source, size, data, direct ? null : data.array(), sourceOffsets, count + 1, offsets);
      ByteBuffer used = Column.range(data, 0, size);
      return sourceOffsets == 0 ? Column.fixed(used, size / count) : Column.variable(used, offsets);
    }
  }

  private static native void copyLent(
      long source, int size, ByteBuffer buffer, byte[] array, long sourceOffsets, int count, int[] offsets);
}
