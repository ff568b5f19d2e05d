package org.apache.spark.shuffle.cutdeck;

import java.io.Serializable;
import org.apache.spark.SparkEnv;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.ShuffledRowRDD;
import org.apache.spark.util.LongAccumulator;
import scala.collection.Iterator;
import scala.runtime.AbstractFunction1;

/** Travels from a {@link CutdeckSort} to its tasks, and opens {@link SortedRows} in each. */
final class SortFunction extends AbstractFunction1<Iterator<InternalRow>, Iterator<InternalRow>>
    implements Serializable {
  static final int NO_SHUFFLE = -1;
  private static final long serialVersionUID = 1;

  private final SortNode sort;
  /** The shuffle that the rows come straight from. */
  private final int shuffleId;
  private final LongAccumulator loadFailures;
  private transient volatile Runnable release;

  SortFunction(SortNode sort, RDD<InternalRow> input) {
    this.sort = sort;
    shuffleId = input instanceof ShuffledRowRDD ? ((ShuffledRowRDD) input).dependency().shuffleId() : NO_SHUFFLE;
    loadFailures = CutdeckShuffleManager.current().chooser.loadFailures(input.context());
  }

  /**
   * Loads {@link SortedRows} through the shuffle manager's class loader. With
   * spark.executor.userClassPathFirst, this class comes from a second copy of the jar, which cannot see the
   * running manager.
   */
  @Override
  @SuppressWarnings("unchecked")
  public Iterator<InternalRow> apply(Iterator<InternalRow> rows) {
    ClassLoader managers = SparkEnv.get().shuffleManager().getClass().getClassLoader();
    Object sorted = Reflection.call(() -> Class.forName(SortedRows.class.getName(), true, managers)
        .getConstructors()[0].newInstance(rows, shuffleId, sort, sort.keys(), sort.columns(), sort, loadFailures));
    release = (Runnable) sorted;
    return (Iterator<InternalRow>) sorted;
  }

  void stop() {
    Runnable latest = release;
    if (latest != null) {
      latest.run();
    }
  }
}
