package org.apache.spark.shuffle.cutdeck;

import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;

/** The shuffles that a driver has registered. */
public final class ShuffleCounts {
  private final AtomicLong taken = new AtomicLong();
  private final AtomicLongArray fallenBack = new AtomicLongArray(Fallback.values().length);

  ShuffleCounts() {}

  /** Those that go through cutdeck. */
  public long taken() {
    return taken.get();
  }

  /** Those that run Spark's own code for this reason. */
  public long fallenBack(Fallback reason) {
    return fallenBack.get(reason.ordinal());
  }

  /** Counts a shuffle that fell back for this reason or, for null, one that goes through cutdeck. */
  void add(Fallback reason) {
    if (reason == null) {
      taken.incrementAndGet();
    } else {
      fallenBack.incrementAndGet(reason.ordinal());
    }
  }
}
