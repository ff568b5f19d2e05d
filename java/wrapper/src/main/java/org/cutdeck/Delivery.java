package org.cutdeck;

import java.util.Objects;
import java.util.function.IntSupplier;
import java.util.function.ToIntFunction;

/**
 * Copies each batch that a reader or decoder lends out of native memory, before another thread's call can free
 * it.
 */
final class Delivery {
  // Statuses of cutdeck.h.
  private static final int OK = 0;
  private static final int DONE = 1;
  private static final int WOULD_BLOCK = 5;

  private final long[] lent = new long[BatchBuffer.LENT_WORDS];
  private volatile int status = OK;
  /** Whether a copy failed. Those records are lost, so every later call must fail rather than report a clean end. */
  private boolean dropped;

  synchronized Batch next(BatchBuffer buffer, ToIntFunction<long[]> lender) {
    Objects.requireNonNull(buffer);
    if (!delivers(() -> lender.applyAsInt(lent))) {
      return null;
    }
    dropped = true;
    Batch batch = buffer.copy(lent);
    dropped = false;
    return batch;
  }

  /** Takes one step, and returns whether it gave records. */
  synchronized boolean delivers(IntSupplier step) {
    if (dropped) {
      throw new CutdeckException.InvalidState("an earlier call had no memory for its records, so some are missing");
    }
    status = step.getAsInt();
    return status == OK;
  }

  boolean wouldBlock() {
    return status == WOULD_BLOCK;
  }

  boolean isDone() {
    return status == DONE;
  }
}
