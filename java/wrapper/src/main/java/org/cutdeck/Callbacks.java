package org.cutdeck;

import java.util.function.LongUnaryOperator;

/** A task's options in native form, and the way back from C to its comparator and combiner. */
final class Callbacks implements AutoCloseable {
  static final int CREATE = 0;
  static final int MERGE_VALUE = 1;
  static final int MERGE_COMBINED = 2;

  private final TaskOptions given;
  private final long options;
  private volatile Throwable thrown;

  Callbacks(TaskOptions given) {
    this.given = given;
    options = create(given.hostMemory, given.comparator != null, given.combiner != null);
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

  /** Its one owner calls this once. */
  @Override
  public void close() {
    free(options);
  }

  // The glue calls the next three.

  private int compare(byte[] left, byte[] right) {
    return given.comparator.compare(left, right);
  }

  private byte[] combine(int step, byte[] left, byte[] right) {
    byte[] combined = step == CREATE ? given.combiner.create(right)
        : step == MERGE_VALUE ? given.combiner.mergeValue(left, right) : given.combiner.mergeCombined(left, right);
    if (combined == null) {
      throw new NullPointerException("the combiner returned null");
    }
    return combined;
  }

  private void failed(Throwable cause) {
    thrown = cause;
  }

  private native long create(boolean hostMemory, boolean compares, boolean combines);

  private static native void free(long options);
}
