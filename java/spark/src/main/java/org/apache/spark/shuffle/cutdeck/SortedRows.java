package org.apache.spark.shuffle.cutdeck;

import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.util.LongAccumulator;
import org.cutdeck.Batch;
import org.cutdeck.Column;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/**
 * The sorted rows of one partition of a {@link CutdeckSort}. It sorts when its first row is asked for. {@link
 * #run} frees the sorter early, once no more rows are wanted. Its constructor and interfaces use only types of
 * the JDK and Spark, so that a second copy of this jar can call them: see {@link SortFunction#apply}.
 */
public final class SortedRows extends AbstractIterator<InternalRow> implements Runnable {
  private final TaskContext context = TaskContext.get();
  private final SparkPlan plan;
  private final SortKeys keys;
  private final LongAccumulator loadFailures;
  private final UnsafeRow row;
  /** Both null, unless a key must be computed. It is then sorted as a further field of each row. */
  private final UnsafeProjection addKeys;
  private final UnsafeProjection dropKeys;
  /** Null once they have been sorted. */
  private Iterator<InternalRow> input;
  /** Set if the input comes straight from a cutdeck shuffle, whose blocks can then be fed to the sorter. */
  private RowReader<?, ?>.Rows exchange;
  private TaskSorter sorter;
  private byte[] bytes;
  private Column column;
  private int count;
  private int index;

  public SortedRows(Iterator<InternalRow> input, int shuffleId, SparkPlan plan, List<SortOrder> order,
      List<Attribute> columns, Function<List<Expression>, UnsafeProjection> project, LongAccumulator loadFailures) {
    this.input = input;
    this.plan = plan;
    this.loadFailures = loadFailures;
    keys = new SortKeys(order, columns);
    row = new UnsafeRow(keys.fields.size());
    boolean computes = keys.fields.size() > columns.size();
    addKeys = computes ? project.apply(keys.fields) : null;
    dropKeys = computes ? UnsafeProjection.create(columns.stream().map(SortedRows::type).toArray(DataType[]::new)) : null;
    exchange = computes ? null : RowReader.justOpened(shuffleId);
  }

  private static DataType type(Expression column) {
    return column.dataType();
  }

  @Override
  public boolean hasNext() {
    return index < count || advance();
  }

  @Override
  public InternalRow next() {
    if (!hasNext()) {
      throw new NoSuchElementException("the sort has no more rows");
    }
    int start = column.start(index);
    row.pointTo(bytes, Platform.BYTE_ARRAY_OFFSET + (long) start, column.end(index++) - start);
    return dropKeys == null ? row : dropKeys.apply(row);
  }

  private boolean advance() {
    if (input != null) {
      sort();
    }
    Batch batch = sorter.next();
    if (batch == null) {
      return false;
    }
    column = batch.values();
    bytes = column.data().array();
    count = batch.count();
    index = 0;
    return true;
  }

  private void sort() {
    Engine engine = CutdeckShuffleManager.current().engine;
    engine.startForTask(loadFailures);
    sorter = new TaskSorter(engine, keys.dependency(exchange == null ? 1 : exchange.partitions()), context);
    sorter.sort(exchange == null ? into -> copyRows() : exchange::feed);
    input = null;
    exchange = null;
    plan.longMetric("sortTime").add(TimeUnit.NANOSECONDS.toMillis(sorter.nanos));
    plan.longMetric("peakMemory").add(sorter.peakMemory);
    plan.longMetric("spillSize").add(sorter.spilledBytes);
  }

  private void copyRows() {
    Staging staging = sorter.staging(false);
    while (input.hasNext()) {
      InternalRow next = input.next();
      Records.copyRow(addKeys == null ? (UnsafeRow) next : addKeys.apply(next), staging);
      staging.endRecord(0);
    }
    staging.send();
  }

  @Override
  public void run() {
    if (sorter != null) {
      index = count;
      sorter.release();
    }
  }
}
