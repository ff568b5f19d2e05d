package org.cutdeck;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.function.LongUnaryOperator;

/** Owns a task's cutdeck_task_options, and receives the library's calls of its comparator and combiner. */
final class Callbacks implements AutoCloseable {
  static final int COMPARE = -1;
  static final int CREATE = 0;
  static final int MERGE_VALUE = 1;
  static final int MERGE_COMBINED = 2;
  private static final int FIRST_WINDOW = 256;

  private final TaskOptions given;
  private final long options;
  /** What a callback last threw. The C code in java/jni sets it. */
  private volatile Throwable thrown;
  /** Arguments and results are copied through this. It needs no lock, since a task runs one call at a time. */
  private ByteBuffer window;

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

  // The glue calls the next two.

  /** The window, emptied. It is replaced only if it is too small. */
  private ByteBuffer window(long size) {
    int capacity = window == null ? FIRST_WINDOW : window.capacity();
    if (window == null || capacity < size) {
      window = ByteBuffer.allocateDirect(BatchBuffer.grown(capacity, Math.toIntExact(size)));
    }
    ((Buffer) window).clear();
    return window;
  }

  /** Returns a comparison's result, or the size of the combined value that it left in the window. */
  private int call(int step, int leftSize, int rightSize) {
    byte[] left = new byte[leftSize];
    byte[] right = new byte[rightSize];
    window(0).get(left).get(right);
    if (step == COMPARE) {
      return given.comparator.compare(left, right);
    }
    byte[] combined = step == CREATE ? given.combiner.create(right)
        : step == MERGE_VALUE ? given.combiner.mergeValue(left, right) : given.combiner.mergeCombined(left, right);
    window(Objects.requireNonNull(combined, "the combiner returned null").length).put(combined);
    return combined.length;
  }

  private native long create(boolean hostMemory, boolean mapOrder, boolean compares, boolean combines);

  private static native void free(long options);
}
