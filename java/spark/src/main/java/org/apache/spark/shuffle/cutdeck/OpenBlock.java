package org.apache.spark.shuffle.cutdeck;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/**
 * The stored bytes of the block that a reader is in. A limit or a kill can end the task half way through one, and
 * Spark would then leave its file open until a garbage collection. This closes it with the task.
 */
final class OpenBlock extends InputStream implements TaskCompletionListener {
  private static final InputStream ENDED = new ByteArrayInputStream(new byte[0]);

  private InputStream stored = ENDED;
  private boolean taskEnded;

  OpenBlock(TaskContext context) {
    context.addTaskCompletionListener(this);
  }

  synchronized void moveTo(InputStream next) throws IOException {
    stored = next;
    if (taskEnded) {
      close();
    }
  }

  private InputStream current() {
    if (taskEnded) {
      // A thread that feeds Python can outlive its task. An IOException would count as a fetch failure.
      throw new IllegalStateException("the task has ended");
    }
    return stored;
  }

  @Override
  public synchronized int read() throws IOException {
    return current().read();
  }

  @Override
  public synchronized int read(byte[] into, int offset, int length) throws IOException {
    return current().read(into, offset, length);
  }

  @Override
  public synchronized void close() throws IOException {
    stored.close();
    stored = ENDED;
  }

  @Override
  public synchronized void onTaskCompletion(TaskContext ended) {
    taskEnded = true;
    try {
      close();
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
