package org.cutdeck;

import java.util.Objects;
import java.util.function.ToIntFunction;

/** Copies out the batches that one reader or decoder lends, before another thread can move it on. */
final class Delivery {
  // Statuses of cutdeck.h.
  static final int OK = 0;
  static final int DONE = 1;

  private final long[] lent = new long[BatchBuffer.LENT_WORDS];
  private volatile int status = OK;

  synchronized Batch next(BatchBuffer buffer, ToIntFunction<long[]> lender) {
    Objects.requireNonNull(buffer);
    status = lender.applyAsInt(lent);
    return status == OK ? buffer.copy(lent) : null;
  }

  boolean isDone() {
    return status == DONE;
  }
}
