package org.cutdeck;

/** Takes one map task's records. Closing one that has not ended drops its records and files. */
public abstract class Writer extends Task {
  private final int keyWidth;
  private final int valueWidth;

  Writer(long pointer, Callbacks callbacks, int keyWidth, int valueWidth) {
    super(pointer, callbacks);
    this.keyWidth = keyWidth;
    this.valueWidth = valueWidth;
  }

  /**
   * Copies in a batch, and returns how many records it took. That is all of them, unless the writer
   * has {@link TaskOptions#hostMemory}: then {@link #grant} or {@link #spill}, and write the rest.
   * It refuses to commit or finish before that.
   */
  public final int write(Batch batch) {
    batch.checkWidths(keyWidth, valueWidth);
    return call(self -> write(self, batch));
  }

  /** Drops the writer's records and files. It does nothing once the writer has ended. */
  public final void abort() {
    run(Writer::abort);
  }

  private static native int write(long self, Batch batch);

  private static native void abort(long self);

  static native byte[] commit(long self);

  static native long finish(long self, long[] lengths, long[] checksums);

  @Override
  final native void cancel(long self);

  @Override
  final native long[] memory(long self);

  @Override
  final native void grant(long self, long bytes);

  @Override
  final native long spill(long self);

  @Override
  final native long[] figures(long self);

  @Override
  final native void freeTask(long self);
}
