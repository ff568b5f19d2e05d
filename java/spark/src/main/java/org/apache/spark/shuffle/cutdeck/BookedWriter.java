package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.TaskMemoryManager;
import org.cutdeck.Batch;
import org.cutdeck.CutdeckException;
import org.cutdeck.OutputWriter;

/**
 * A native writer whose memory is booked with Spark's task memory manager: the buffers that it is
 * granted, and the minimum that it takes without asking, which grows with its largest record.
 *
 * <p>Spark calls {@link #spill} with that manager's monitor held, from any thread of the task. The
 * same monitor guards the booking here, so there is no second lock to take in the wrong order.
 */
final class BookedWriter extends MemoryConsumer {
  final OutputWriter writer;
  private final long spillThreshold;
  private boolean spillable = true;
  /** The part of the booking that a spill frees. */
  private long granted;
  /** The minimum that Spark has been asked for. What it could not give is not asked for again. */
  private long minimum;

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
    bookMinimum();
  }

  private void makeRoom(long needed) {
    synchronized (taskMemoryManager) {
      long acquired = needed <= spillThreshold - granted ? acquireMemory(needed) : 0;
      granted += acquired;
      if (acquired == needed) {
        writer.grant(needed);
      } else {
        spillBuffers();
      }
    }
  }

  private void bookMinimum() {
    synchronized (taskMemoryManager) {
      long growth = writer.memoryReserved() - granted - minimum;
      if (growth > 0) {
        minimum += growth;
        acquireMemory(growth);
      }
    }
  }

  @Override
  public long spill(long size, MemoryConsumer trigger) throws IOException {
    synchronized (taskMemoryManager) {
      if (!spillable) {
        return 0;
      }
      if (granted == 0) {
        // Spark's own writer may book nothing, so the minimum must not be why another operator fails.
        return trigger == this ? 0 : free(getUsed());
      }
      try {
        return spillBuffers();
      } catch (CutdeckException.Io failure) {
        throw new IOException(failure.getMessage(), failure);
      }
    }
  }

  private long spillBuffers() {
    writer.spill();
    long freed = free(granted);
    granted = 0;
    return freed;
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
      free(getUsed());
    }
  }

  private void stopSpilling() {
    synchronized (taskMemoryManager) {
      spillable = false;
    }
  }

  private long free(long booked) {
    if (booked > 0) {
      freeMemory(booked);
    }
    return booked;
  }
}
