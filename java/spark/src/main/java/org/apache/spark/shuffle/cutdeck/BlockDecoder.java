package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.io.InputStream;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import org.apache.spark.TaskContext;
import org.apache.spark.storage.BlockId;
import org.apache.spark.util.TaskCompletionListener;
import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.CutdeckException;
import org.cutdeck.Decoder;
import org.cutdeck.Dependency;
import org.cutdeck.Manager;

/**
 * Decodes the blocks that Spark fetches for one reader, one after another. Damage is an
 * {@link IOException}, which Spark turns into a fetch failure if a wrapped stream throws it.
 */
final class BlockDecoder implements TaskCompletionListener {
  private static final int FIRST_READ = 4 << 10;
  private static final int LARGEST_READ = 64 << 10;

  private final Manager manager;
  private final Dependency layout;
  private final TaskContext context;
  private ByteBuffer input = ByteBuffer.allocate(FIRST_READ);
  private Decoder decoder;
  private boolean taskEnded;
  private InputStream block;
  /** Whether the decoder may have records for the bytes that it was fed. */
  private boolean fed;

  BlockDecoder(Manager manager, Dependency layout, TaskContext context) {
    this.manager = manager;
    this.layout = layout;
    this.context = context;
    context.addTaskCompletionListener(this);
  }

  void begin(BlockId id, InputStream stored) {
    if (decoder == null || block != null) {
      // The first block, or the last was left unfinished, as when Spark fetches another copy.
      reopen();
    }
    decoder.expect(Blocks.startPartition(id), Blocks.endPartition(id), Decoder.UNKNOWN_LENGTH);
    block = stored;
    fed = false;
    ((Buffer) input).limit(0);
  }

  /** The block's next records, or null once it has ended and was whole. */
  Batch next(BatchBuffer buffer) throws IOException {
    context.killTaskIfInterrupted();
    try {
      while (block != null) {
        Batch batch = fed ? decoder.next(buffer) : null;
        if (batch != null) {
          return batch;
        } else if (fed && decoder.isDone()) {
          block = null;
        } else {
          feed();
        }
      }
      return null;
    } catch (CutdeckException.Corrupt damage) {
      throw Failures.ofBlock(damage);
    }
  }

  private void feed() throws IOException {
    fed = true;
    if (!input.hasRemaining()) {
      if (input.limit() == input.capacity() && input.capacity() < LARGEST_READ) {
        input = ByteBuffer.allocate(4 * input.capacity());
      }
      int count = block.read(input.array());
      ((Buffer) input).clear().limit(Math.max(count, 0));
      if (count < 0) {
        decoder.endBlock();
        return;
      }
    }
    decoder.feed(input);
  }

  private synchronized void reopen() {
    if (taskEnded) {
      // A thread that feeds Python can outlive its task, and nothing would close a new decoder.
      throw new IllegalStateException("the task has ended");
    }
    closeDecoder();
    decoder = manager.openDecoder(layout);
  }

  /** Gives back all memory after the last block, since the task may go on to thousands of other readers. */
  void finish() {
    closeDecoder();
    input = ByteBuffer.allocate(0);
  }

  private synchronized void closeDecoder() {
    if (decoder != null) {
      decoder.close();
    }
  }

  @Override
  public synchronized void onTaskCompletion(TaskContext ended) {
    taskEnded = true;
    closeDecoder();
  }
}
