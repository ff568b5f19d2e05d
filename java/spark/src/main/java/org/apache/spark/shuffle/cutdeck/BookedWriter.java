package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.TaskMemoryManager;
import org.cutdeck.Batch;
import org.cutdeck.CutdeckException;
import org.cutdeck.OutputWriter;

/**
 * A native writer whose buffers are booked with Spark's task memory manager.
 *
 * <p>Spark calls {@link #spill} with that manager's monitor held, from any thread of the task. The
 * same monitor guards the booking here, so there is no second lock to take in the wrong order.
 */
final class BookedWriter extends MemoryConsumer {
  final OutputWriter writer;
  private final long spillThreshold;
  private boolean spillable = true;

  BookedWriter(TaskContext context, OutputWriter writer, long spillThreshold) {
    this(context.taskMemoryManager(), writer, spillThreshold);
  }

  private BookedWriter(TaskMemoryManager memory, OutputWriter writer, long spillThreshold) {
    super(memory, memory.pageSizeBytes(), memory.getTungstenMemoryMode());
    this.writer = writer;
    this.spillThreshold = spillThreshold;
  }

  void write(Batch batch) {
    Batch rest = batch;
    for (int taken; (taken = writer.write(rest)) < rest.count(); ) {
      rest = rest.skip(taken);
      makeRoom(writer.memoryNeeded());
    }
  }

  private void makeRoom(long needed) {
    synchronized (taskMemoryManager) {
      long granted = needed <= spillThreshold - getUsed() ? acquireMemory(needed) : 0;
      if (granted == needed) {
        writer.grant(granted);
      } else {
        writer.spill();
        freeAll();
      }
    }
  }

  @Override
  public long spill(long size, MemoryConsumer trigger) throws IOException {
    synchronized (taskMemoryManager) {
      if (!spillable || getUsed() == 0) {
        return 0;
      }
      try {
        writer.spill();
      } catch (CutdeckException.Io failure) {
        throw new IOException(failure.getMessage(), failure);
      }
      return freeAll();
    }
  }

  OutputWriter.Summary finish(boolean checksums) {
    stopSpilling();
    return writer.finish(checksums);
  }

  /** Safe to repeat, from any thread. */
  void close() {
    stopSpilling();
    writer.close();
    synchronized (taskMemoryManager) {
      freeAll();
    }
  }

  private void stopSpilling() {
    synchronized (taskMemoryManager) {
      spillable = false;
    }
  }

  private long freeAll() {
    long booked = getUsed();
    if (booked > 0) {
      freeMemory(booked);
    }
    return booked;
  }
}
