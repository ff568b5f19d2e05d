package org.cutdeck;

import java.util.Comparator;
import java.util.Objects;

/**
 * How one writer or reader runs. It never changes: each method gives a changed copy. Callbacks run
 * on the thread that called the task, get copies of the bytes, and must not call that task.
 */
public final class TaskOptions {
  public static final TaskOptions DEFAULT = new TaskOptions(false, false, null, null);

  /** The steps of {@link Dependency.Aggregator#HOST}. */
  public interface Combiner {
    /** Makes a combined value from a key's first value. */
    byte[] create(byte[] value);

    byte[] mergeValue(byte[] combined, byte[] value);

    byte[] mergeCombined(byte[] earlier, byte[] later);
  }

  final boolean hostMemory;
  final boolean mapOrder;
  final Comparator<byte[]> comparator;
  final Combiner combiner;

  private TaskOptions(boolean hostMemory, boolean mapOrder, Comparator<byte[]> comparator, Combiner combiner) {
    this.hostMemory = hostMemory;
    this.mapOrder = mapOrder;
    this.comparator = comparator;
    this.combiner = combiner;
  }

  /** The task asks before it buffers more than its minimum. See {@link Task#grant}. */
  public TaskOptions hostMemory() {
    return new TaskOptions(true, mapOrder, comparator, combiner);
  }

  /**
   * A reader delivers records by map index, wherever the blocks are. A reader that sorts or groups always reads in
   * that order.
   */
  public TaskOptions mapOrder() {
    return new TaskOptions(hostMemory, true, comparator, combiner);
  }

  /**
   * For {@link Dependency.Ordering#HOST}: a total order of keys, or of rows. As in {@code Arrays.sort}, it gets the
   * same array for many comparisons, and must not change it.
   */
  public TaskOptions comparator(Comparator<byte[]> order) {
    return new TaskOptions(hostMemory, mapOrder, Objects.requireNonNull(order), combiner);
  }

  public TaskOptions combiner(Combiner steps) {
    return new TaskOptions(hostMemory, mapOrder, comparator, Objects.requireNonNull(steps));
  }
}
