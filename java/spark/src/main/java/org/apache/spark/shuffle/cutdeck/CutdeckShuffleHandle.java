package org.apache.spark.shuffle.cutdeck;

import org.apache.spark.ShuffleDependency;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.cutdeck.Dependency;

/** Marks a shuffle whose files are in cutdeck's format. The driver's choice travels in it to every task. */
public final class CutdeckShuffleHandle<K, V, C> extends BaseShuffleHandle<K, V, C> {
  private static final long serialVersionUID = 1;
  private static final int NOT_ROWS = -1;

  private final int rowFields;

  CutdeckShuffleHandle(int shuffleId, ShuffleDependency<K, V, C> dependency) {
    super(shuffleId, dependency);
    rowFields = Chooser.holdsRows(dependency) ? SqlInternals.fields(dependency.serializer()) : NOT_ROWS;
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
