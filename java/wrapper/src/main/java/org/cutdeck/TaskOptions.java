package org.cutdeck;

import java.util.Comparator;
import java.util.Objects;

/**
 * How one writer or reader runs. It never changes: each method gives a changed copy. Callbacks run
 * on the thread that called the task, get copies of the bytes, and must not call that task.
 */
public final class TaskOptions {
  public static final TaskOptions DEFAULT = new TaskOptions(false, null, null);

  /** The steps of {@link Dependency.Aggregator#HOST}. */
  public interface Combiner {
    /** Makes a combined value from a key's first value. */
    byte[] create(byte[] value);

    byte[] mergeValue(byte[] combined, byte[] value);

    byte[] mergeCombined(byte[] earlier, byte[] later);
  }

  final boolean hostMemory;
  final Comparator<byte[]> comparator;
  final Combiner combiner;

  private TaskOptions(boolean hostMemory, Comparator<byte[]> comparator, Combiner combiner) {
    this.hostMemory = hostMemory;
    this.comparator = comparator;
    this.combiner = combiner;
  }

  /** The task asks before it buffers more than its minimum. See {@link Task#grant}. */
  public TaskOptions hostMemory() {
    return new TaskOptions(true, comparator, combiner);
  }

  /** For {@link Dependency.Ordering#HOST}: a total order of keys, or of rows. */
  public TaskOptions comparator(Comparator<byte[]> order) {
    return new TaskOptions(hostMemory, Objects.requireNonNull(order), combiner);
  }

  public TaskOptions combiner(Combiner steps) {
    return new TaskOptions(hostMemory, comparator, Objects.requireNonNull(steps));
  }
}
