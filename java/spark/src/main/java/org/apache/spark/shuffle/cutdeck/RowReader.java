package org.apache.spark.shuffle.cutdeck;

import java.lang.ref.WeakReference;
import java.util.NoSuchElementException;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.util.TaskCompletionListener;
import org.cutdeck.Batch;
import org.cutdeck.Column;
import org.cutdeck.Figures.Figure;
import org.cutdeck.Sorter;
import scala.Product2;
import scala.Tuple2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** Reads a SQL exchange: Spark's fetcher brings the blocks, and one row points into each decoded batch. */
final class RowReader<K, C> implements ShuffleReader<K, C> {
  /** Spark hides a reader's iterator inside others, so a sort above the exchange finds it through this variable. */
  private static final ThreadLocal<WeakReference<RowReader<?, ?>.Rows>> LATEST = new ThreadLocal<>();

  private final Engine engine;
  private final CutdeckShuffleHandle<K, ?, C> handle;
  private final Blocks blocks;
  private final TaskContext context;
  private final ShuffleReadMetricsReporter metrics;

  RowReader(Engine engine, CutdeckShuffleHandle<K, ?, C> handle, Blocks blocks, TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    this.engine = engine;
    this.handle = handle;
    this.blocks = blocks;
    this.context = context;
    this.metrics = metrics;
  }

  @Override
  public Iterator<Product2<K, C>> read() {
    Rows rows = new Rows(new Batches(engine, handle.layout(), blocks, context, metrics));
    context.addTaskCompletionListener(rows.unfinished);
    LATEST.set(new WeakReference<>(rows));
    return rows;
  }

  /** The rows that this thread has just opened for this shuffle, or null, as when Spark's own reader took it. */
  static RowReader<?, ?>.Rows justOpened(int shuffleId) {
    WeakReference<RowReader<?, ?>.Rows> latest = LATEST.get();
    LATEST.remove();
    RowReader<?, ?>.Rows rows = latest == null ? null : latest.get();
    return rows != null && rows.shuffleId() == shuffleId ? rows : null;
  }

  /** Updates the read metrics at the task's end, for a reader that was abandoned half way, as under LIMIT. */
  private static final class Unfinished implements TaskCompletionListener {
    /**
     * Cleared once the reader ends, so that its buffers can be collected. Spark keeps every listener until the
     * task ends, and a task may open thousands of readers.
     */
    volatile Runnable updateMetrics;

    Unfinished(Runnable updateMetrics) {
      this.updateMetrics = updateMetrics;
    }

    @Override
    public void onTaskCompletion(TaskContext completed) {
      Runnable due = updateMetrics;
      if (due != null) {
        due.run();
      }
    }
  }

  final class Rows extends AbstractIterator<Product2<K, C>> {
    final Unfinished unfinished = new Unfinished(this::updateMetrics);
    private final Batches batches;
    private final UnsafeRow row = new UnsafeRow(handle.rowFields());
    @SuppressWarnings("unchecked")
    private final Product2<K, C> pair = (Product2<K, C>) new Tuple2<Object, Object>(0, row);
    /** On the heap, since operators and Python's feeder thread may hold a row after the task has ended. */
    private byte[] bytes;
    private Column column;
    private int count;
    private int index;
    private int reported;
    private boolean ended;

    Rows(Batches batches) {
      this.batches = batches;
    }

    @Override
    public boolean hasNext() {
      context.killTaskIfInterrupted();
      return index < count || advance();
    }

    @Override
    public Product2<K, C> next() {
      if (index == count && !advance()) {
        throw new NoSuchElementException("the shuffle has no more rows");
      }
      int start = column.start(index);
      row.pointTo(bytes, Platform.BYTE_ARRAY_OFFSET + (long) start, column.end(index++) - start);
      return pair;
    }

    int shuffleId() {
      return handle.shuffleId();
    }

    int partitions() {
      return handle.dependency().partitioner().numPartitions();
    }

    /** In place of iterating: gives the blocks to a sorter as they are stored. */
    void feed(Sorter sorter) {
      batches.feed(sorter);
      metrics.incRecordsRead(sorter.figures().get(Figure.RECORDS_READ));
      end();
    }

    private void end() {
      ended = true;
      unfinished.updateMetrics = null;
      updateMetrics();
    }

    private boolean advance() {
      if (ended) {
        return false;
      }
      countRecords();
      Batch batch = batches.next();
      if (batch == null) {
        end();
        return false;
      }
      column = batch.values();
      bytes = column.data().array();
      count = batch.count();
      index = 0;
      reported = 0;
      return true;
    }

    private void countRecords() {
      metrics.incRecordsRead(index - reported);
      reported = index;
    }

    private void updateMetrics() {
      countRecords();
      context.taskMetrics().mergeShuffleReadMetrics();
    }
  }
}
