package org.apache.spark.shuffle.cutdeck;

import java.util.function.Consumer;
import org.apache.spark.Aggregator;
import org.apache.spark.TaskContext;
import org.apache.spark.util.collection.SizeTrackingAppendOnlyMap;
import org.apache.spark.util.collection.Spillable;
import scala.Product2;
import scala.collection.Iterator;
import scala.runtime.AbstractFunction2;

/**
 * Combines a map's records on the heap, since equal keys need not have equal bytes and combiners are closures.
 * When Spark grants no more memory it hands on what it holds and starts again. The reader merges a key's parts.
 */
final class MapSideCombiner<K, V, C> extends Spillable<SizeTrackingAppendOnlyMap<K, C>> {
  private final TaskContext context;
  private final Consumer<Iterator<? extends Product2<K, ?>>> consumer;
  private final Update update;
  private long peakMemory;

  MapSideCombiner(Aggregator<K, V, C> aggregator, TaskContext context,
      Consumer<Iterator<? extends Product2<K, ?>>> consumer) {
    super(context.taskMemoryManager());
    this.context = context;
    this.consumer = consumer;
    update = new Update(aggregator);
  }

  void combine(Iterator<Product2<K, V>> records) {
    try {
      SizeTrackingAppendOnlyMap<K, C> combined = new SizeTrackingAppendOnlyMap<>();
      while (records.hasNext()) {
        Product2<K, V> record = records.next();
        update.value = record._2();
        combined.changeValue(record._1(), update);
        addElementsRead();
        if (maybeSpill(combined, combined.estimateSize())) {
          combined = new SizeTrackingAppendOnlyMap<>();
        }
      }
      spill(combined);
      context.taskMetrics().incPeakExecutionMemory(peakMemory);
      context.taskMetrics().incMemoryBytesSpilled(memoryBytesSpilled());
    } finally {
      releaseMemory();
    }
  }

  @Override
  public void spill(SizeTrackingAppendOnlyMap<K, C> combined) {
    peakMemory = Math.max(peakMemory, combined.estimateSize());
    consumer.accept(combined.iterator());
  }

  /** It declines to spill for others, since that request may come from another thread in the middle of an insert. */
  @Override
  public boolean forceSpill() {
    return false;
  }

  private final class Update extends AbstractFunction2<Object, C, C> {
    private final Aggregator<K, V, C> aggregator;
    V value;

    Update(Aggregator<K, V, C> aggregator) {
      this.aggregator = aggregator;
    }

    @Override
    public C apply(Object hadValue, C old) {
      return (Boolean) hadValue ? aggregator.mergeValue().apply(old, value) : aggregator.createCombiner().apply(value);
    }
  }
}
