package org.apache.spark.shuffle.cutdeck;

import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.util.LongAccumulator;
import org.cutdeck.Dependency;

/** Marks a shuffle whose files are in cutdeck's format. The driver's choice travels in it to every task. */
public final class CutdeckShuffleHandle<K, V, C> extends BaseShuffleHandle<K, V, C>
    implements Supplier<List<LongAccumulator>> {
  private static final long serialVersionUID = 1;
  private static final int NOT_ROWS = -1;

  final ShuffleAccumulators accumulators;
  private final int rowFields;

  CutdeckShuffleHandle(int shuffleId, ShuffleDependency<K, V, C> dependency, ShuffleAccumulators accumulators) {
    super(shuffleId, dependency);
    this.accumulators = accumulators;
    rowFields = Chooser.holdsRows(dependency) ? SqlInternals.fields(dependency.serializer()) : NOT_ROWS;
  }

  /**
   * The accumulators, through types of the JDK and Spark alone. Under spark.executor.userClassPathFirst, a task
   * loads this handle from a second copy of the jar, whose classes the shuffle manager cannot cast to.
   */
  @Override
  public List<LongAccumulator> get() {
    return accumulators.all();
  }

  /** Whether the records are a SQL exchange's rows, rather than whatever a serializer emits. */
  boolean holdsRows() {
    return rowFields != NOT_ROWS;
  }

  int rowFields() {
    return rowFields;
  }

  Dependency layout() {
    int partitions = dependency().partitioner().numPartitions();
    return holdsRows()
        ? Dependency.ofRows(partitions, rowFields)
        : Dependency.ofBytes(partitions, Dependency.VARIABLE, Dependency.VARIABLE);
  }
}
