package org.cutdeck;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Objects;
import java.util.function.LongUnaryOperator;

/** Owns a task's cutdeck_task_options, and receives the library's calls of its comparator and combiner. */
final class Callbacks implements AutoCloseable {
  static final int CREATE = 0;
  static final int MERGE_VALUE = 1;
  static final int MERGE_COMBINED = 2;
  /** The most keys that are kept for later comparisons. */
  static final int MOST_KEYS = 8192;
  private static final int FIRST_WINDOW = 256;

  private final TaskOptions given;
  private final long options;
  /** What a callback last threw. The C code in java/jni sets it. */
  private volatile Throwable thrown;
  /** Arguments and results are copied through this. It needs no lock, since a task runs one call at a time. */
  private ByteBuffer window;
  /** Copies of the keys that a sort is working on. The glue chooses their indexes. */
  private byte[][] keys;
  private int keyCount;

  Callbacks(TaskOptions given) {
    this.given = given;
    options = create(given.hostMemory, given.mapOrder, given.comparator != null, given.combiner != null);
  }

  /** The cutdeck_task_options, valid until {@link #close}. */
  long options() {
    return options;
  }

  /** Opens a task with these options. If that fails, they are closed. */
  long open(LongUnaryOperator opener) {
    long task = 0;
    try {
      task = opener.applyAsLong(options);
      return task;
    } finally {
      if (task == 0) {
        close();
      }
    }
  }

  CutdeckException explain(CutdeckException failure) {
    if (failure instanceof CutdeckException.CallbackFailed && failure.getCause() == null && thrown != null) {
      failure.initCause(thrown);
    }
    return failure;
  }

  /** Not safe to repeat: only the task that owns these options calls it. */
  @Override
  public void close() {
    free(options);
  }

  // The glue calls the next three.

  /** The window, emptied. It is replaced only if it is too small. */
  private ByteBuffer window(long size) {
    int capacity = window == null ? FIRST_WINDOW : window.capacity();
    if (window == null || capacity < size) {
      window = ByteBuffer.allocateDirect(BatchBuffer.grown(capacity, Math.toIntExact(size)))
          .order(ByteOrder.nativeOrder());
    }
    ((Buffer) window).clear();
    return window;
  }

  /**
   * The window holds two indexes of {@link #keys} for each pair, and then the length and bytes of each key that is
   * new. Those get the indexes from {@code firstNew} on. Each pair's first index is replaced by its result.
   */
  private void compare(int pairs, int firstNew, int size) {
    if (keys == null) {
      keys = new byte[MOST_KEYS][];
    }
    Arrays.fill(keys, firstNew, keyCount, null);
    ByteBuffer arguments = window(0);
    int pairsEnd = pairs * 2 * Integer.BYTES;
    ((Buffer) arguments).position(pairsEnd);
    for (keyCount = firstNew; arguments.position() < size; keyCount++) {
      keys[keyCount] = new byte[arguments.getInt()];
      arguments.get(keys[keyCount]);
    }
    Comparator<byte[]> comparator = given.comparator;
    for (int at = 0; at < pairsEnd; at += 2 * Integer.BYTES) {
      arguments.putInt(at, comparator.compare(keys[arguments.getInt(at)], keys[arguments.getInt(at + Integer.BYTES)]));
    }
  }

  /** Runs a step of the combiner, and returns the size of the combined value, which it leaves in the window. */
  private int combine(int step, int leftSize, int rightSize) {
    byte[] left = new byte[leftSize];
    byte[] right = new byte[rightSize];
    window(0).get(left).get(right);
    byte[] combined = step == CREATE ? given.combiner.create(right)
        : step == MERGE_VALUE ? given.combiner.mergeValue(left, right) : given.combiner.mergeCombined(left, right);
    window(Objects.requireNonNull(combined, "the combiner returned null").length).put(combined);
    return combined.length;
  }

  private native long create(boolean hostMemory, boolean mapOrder, boolean compares, boolean combines);

  private static native void free(long options);
}
