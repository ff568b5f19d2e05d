package org.cutdeck;

/** What writers, readers and sorters share. Any thread may call one; calls run one at a time. */
public abstract class Task extends NativeObject {
  private final Callbacks callbacks;

  Task(long pointer, Callbacks callbacks) {
    super(pointer);
    this.callbacks = callbacks;
  }

  /** Makes the call in progress, or the next, throw {@link CutdeckException.Cancelled}. It never blocks. */
  public final void cancel() {
    runIfOpen(this::cancel);
  }

  /** The bytes that a task with {@link TaskOptions#hostMemory} last asked for. */
  public final long memoryNeeded() {
    return call(this::memory)[0];
  }

  /** The bytes of the manager's budget that the task holds. */
  public final long memoryReserved() {
    return call(this::memory)[1];
  }

  /** Allows a task with {@link TaskOptions#hostMemory} more bytes, until it spills on request or ends. */
  public final void grant(long bytes) {
    if (bytes < 0) {
      throw new CutdeckException.InvalidArgument("cannot grant " + bytes + " bytes");
    }
    run(self -> grant(self, bytes));
  }

  /** Moves records to disk, and returns the bytes freed: with host memory, all that was granted. */
  public final long spill() {
    return call(this::spill);
  }

  public final Figures figures() {
    return new Figures(call(this::figures));
  }

  @Override
  final CutdeckException explain(CutdeckException failure) {
    return callbacks.explain(failure);
  }

  @Override
  final void free(long self) {
    freeTask(self);
    callbacks.close();
  }

  abstract void cancel(long self);

  abstract long[] memory(long self);

  abstract void grant(long self, long bytes);

  abstract long spill(long self);

  abstract long[] figures(long self);

  abstract void freeTask(long self);
}
