package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import org.apache.spark.TaskContext;
import org.apache.spark.unsafe.Platform;
import org.cutdeck.CutdeckException;

/** Turns cutdeck's exceptions into those that Spark's own code would have thrown, since Spark acts on the class. */
final class Failures {
  private Failures() {}

  /**
   * For a call that decodes a fetched block: damage becomes an {@link IOException}, of which Spark makes a fetch
   * failure. Other exceptions stay as they are, so that a full local disk is not blamed on the block's executor.
   */
  static IOException ofBlock(CutdeckException.Corrupt damage) {
    return new IOException(damage.getMessage(), damage);
  }

  /**
   * For a writer or sorter: throws an {@link IOException} for a disk's failure, and Spark's
   * {@code TaskKilledException} if the task was killed. Otherwise it returns the failure, for the caller to throw.
   */
  static CutdeckException ofTask(CutdeckException failure, TaskContext context) {
    if (failure instanceof CutdeckException.Io) {
      Platform.throwException(new IOException(failure.getMessage(), failure));
    } else if (failure instanceof CutdeckException.Cancelled) {
      context.killTaskIfInterrupted();
    }
    return failure;
  }
}
