package org.cutdeck;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Delivers one reduce task's records. See {@link Manager#openReader}. */
public final class Reader extends Task {
  /** The wakers of open readers. C holds only a number, so a late call finds nothing rather than freed memory. */
  private static final Map<Long, Runnable> WAKERS = new ConcurrentHashMap<>();
  private static final AtomicLong NUMBERS = new AtomicLong();

  final Delivery delivery = new Delivery();
  private final long number = NUMBERS.incrementAndGet();

  Reader(long pointer, Callbacks callbacks) {
    super(pointer, callbacks);
  }

  /**
   * Copies the next records into the buffer. Null means the end, unless the reader has a
   * waker or {@link TaskOptions#hostMemory}: then see {@link #isDone} and {@link #wouldBlock}. If
   * neither holds, {@link #grant} or {@link #spill}.
   * A failure can come after records were delivered: only the end shows that the result is whole.
   */
  public Batch next(BatchBuffer buffer) {
    return call(self -> delivery.next(buffer, lent -> next(self, lent)));
  }

  /** Whether the last {@link #next} found the end. */
  public boolean isDone() {
    return delivery.isDone();
  }

  /** Whether the last {@link #next} stopped rather than wait for the network. */
  public boolean wouldBlock() {
    return delivery.wouldBlock();
  }

  /**
   * Makes {@link #next} return where it would wait for the network. The waker then runs, on any thread
   * once there is something to do, and sometimes when there is not. It should only queue the task.
   */
  public void setWaker(Runnable waker) {
    run(self -> {
      WAKERS.put(number, waker);
      setWaker(self, number);
    });
  }

  @Override
  public void close() {
    super.close();
    WAKERS.remove(number);
  }

  /** Called by the glue. */
  private static void wake(long number) {
    Runnable waker = WAKERS.get(number);
    if (waker != null) {
      callOut(waker);
    }
  }

  private static native void setWaker(long self, long number);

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
