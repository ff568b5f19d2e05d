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

  final ShuffleReports reports;
  private final int rowFields;

  CutdeckShuffleHandle(int shuffleId, ShuffleDependency<K, V, C> dependency, ShuffleReports reports) {
    super(shuffleId, dependency);
    this.reports = reports;
    rowFields = Chooser.holdsRows(dependency) ? SqlInternals.fields(dependency.serializer()) : NOT_ROWS;
  }

  /**
   * The reports as Spark's types: under spark.executor.userClassPathFirst a task has its own copy of this jar's
   * classes.
   */
  @Override
  public List<LongAccumulator> get() {
    return reports.all();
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
