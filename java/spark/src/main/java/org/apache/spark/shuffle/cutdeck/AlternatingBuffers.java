package org.apache.spark.shuffle.cutdeck;

import org.cutdeck.BatchBuffer;

/**
 * Two buffers that are filled in turn. Spark's operators call {@code hasNext} while they still use the last row,
 * so the next batch must not overwrite the previous one.
 */
final class AlternatingBuffers {
  private BatchBuffer free = BatchBuffer.onHeap();
  private BatchBuffer inUse = BatchBuffer.onHeap();

  /** The buffer for the next batch. */
  BatchBuffer free() {
    return free;
  }

  /** Says that the free buffer now holds a batch that Spark will read. */
  void swap() {
    BatchBuffer filled = free;
    free = inUse;
    inUse = filled;
  }
}
