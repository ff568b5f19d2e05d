package org.cutdeck;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** Collects records one by one in direct memory, which grows as needed. For one thread at a time. */
public final class BatchBuilder {
  private final Part keys;
  private final Part values;
  private int[] partitions;
  private int count;

  /** For records shaped as the dependency says. */
  public BatchBuilder(Dependency dependency) {
    keys = new Part("key", dependency.keyWidth());
    values = new Part("value", dependency.valueWidth());
    partitions = dependency.partitioner() == Dependency.Partitioner.GIVEN ? new int[64] : null;
  }

  /**
   * Adds a record whose partition the shuffle computes. Pass an empty array for a key or value that records
   * lack.
   */
  public BatchBuilder add(byte[] key, byte[] value) {
    if (partitions != null) {
      throw new CutdeckException.InvalidArgument("this shuffle needs a partition for each record");
    }
    return append(key, value);
  }

  /** Adds a record for a given partition. */
  public BatchBuilder add(byte[] key, byte[] value, int partition) {
    if (partitions == null) {
      throw new CutdeckException.InvalidArgument("this shuffle places its records itself");
    }
    if (count == partitions.length) {
      partitions = Arrays.copyOf(partitions, 2 * count);
    }
    partitions[count] = partition;
    return append(key, value);
  }

  public int count() {
    return count;
  }

  /** Gives the records so far, and starts again. The batch is valid until the next {@code add}. */
  public Batch take() {
    Batch batch = new Batch(count, keys.column(count), values.column(count), partitions);
    count = 0;
    return batch;
  }

  private BatchBuilder append(byte[] key, byte[] value) {
    keys.set(count, key);
    values.set(count, value);
    count++;
    return this;
  }

  private static final class Part {
    private final String name;
    private final int width;
    private ByteBuffer data = ByteBuffer.allocateDirect(0);
    private int[] offsets = new int[64];

    Part(String name, int width) {
      this.name = name;
      this.width = width;
    }

    void set(int index, byte[] item) {
      int expected = Math.max(width, 0);
      if (width != Dependency.VARIABLE && item.length != expected) {
        throw new CutdeckException.InvalidArgument("a " + name + " has " + item.length + " bytes, not " + expected);
      }
      if (index + 1 == offsets.length) {
        offsets = Arrays.copyOf(offsets, 2 * offsets.length);
      }
      int start = offsets[index];
      int end = start + item.length;
      if (end < 0) {
        throw new CutdeckException.LimitExceeded("a batch cannot hold more than 2 GiB of " + name + "s");
      }
      if (end > data.capacity()) {
        data = ByteBuffer.allocateDirect(BatchBuffer.grown(data.capacity(), end)).put(Column.range(data, 0, start));
      }
      Column.range(data, start, end).put(item);
      offsets[index + 1] = end;
    }

    Column column(int count) {
      ByteBuffer used = Column.range(data, 0, offsets[count]);
      if (width == Dependency.NONE) {
        return Column.NONE;
      }
      return width == Dependency.VARIABLE ? Column.variable(used, offsets) : Column.fixed(used, width);
    }
  }
}
