package org.cutdeck;

/** Delivers one reduce task's records. See {@link Manager#openReader}. */
public final class Reader extends Task {
  private final Delivery delivery = new Delivery();

  Reader(long pointer, Callbacks callbacks) {
    super(pointer, callbacks);
  }

  /**
   * Copies the next records into the buffer. Null means the end, unless the reader has
   * {@link TaskOptions#hostMemory} and is not {@link #isDone}: then {@link #grant} or {@link #spill}.
   * A failure can come after records were delivered: only the end shows that the result is whole.
   */
  public Batch next(BatchBuffer buffer) {
    return call(self -> delivery.next(buffer, lent -> next(self, lent)));
  }

  /** Whether the last {@link #next} found the end. */
  public boolean isDone() {
    return delivery.isDone();
  }

  private static native int next(long self, long[] lent);

  @Override
  native void cancel(long self);

  @Override
  native long[] memory(long self);

  @Override
  native void grant(long self, long bytes);

  @Override
  native long spill(long self);

  @Override
  native long[] figures(long self);

  @Override
  native void freeTask(long self);
}
