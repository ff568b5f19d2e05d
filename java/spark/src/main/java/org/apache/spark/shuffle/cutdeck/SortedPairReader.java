package org.apache.spark.shuffle.cutdeck;

import java.io.ByteArrayInputStream;
import java.util.function.BiConsumer;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.DeserializationStream;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.cutdeck.Batch;
import org.cutdeck.Column;
import org.cutdeck.Dependency;
import org.cutdeck.KeyField;
import scala.Product2;
import scala.collection.Iterator;
import scala.math.Ordering;
import scala.reflect.ClassTag$;

/** Reads an RDD shuffle in the natural order of its keys. Records stay serialized until they are sorted. */
final class SortedPairReader<K, C> implements ShuffleReader<K, C> {
  private final Engine engine;
  private final ShuffleDependency<K, ?, C> dependency;
  private final TaskContext context;
  private final ShuffleReadMetricsReporter metrics;
  private final SerializerInstance serializer;
  private final Batches batches;
  private Batch ahead;

  SortedPairReader(Engine engine, CutdeckShuffleHandle<K, ?, C> handle, Blocks blocks, TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    this.engine = engine;
    this.context = context;
    this.metrics = metrics;
    dependency = handle.dependency();
    serializer = dependency.serializer().newInstance();
    batches = new Batches(engine, handle.layout(), blocks, context, metrics);
  }

  static boolean canRead(ShuffleDependency<?, ?, ?> dependency) {
    if (dependency.aggregator().isDefined() || dependency.keyOrdering().isEmpty()) {
      return false;
    }
    Ordering<?> ordering = dependency.keyOrdering().get();
    return NaturalOrder.isAscending(ordering) || NaturalOrder.isDescending(ordering);
  }

  @Override
  public Iterator<Product2<K, C>> read() {
    // A job that uses Spark's Java API does not declare its keys' class, so look at the first key.
    ahead = fetch();
    BiConsumer<Object, Staging> encoder = ahead == null ? null : NaturalOrder.encoder(firstKey(ahead));
    if (encoder == null) {
      Iterator<Product2<K, C>> pairs = deserialize(new RecordStream(this::next, true));
      return new InterruptibleIterator<>(context, SparkVersions.sortAsSpark(pairs, dependency, context));
    }
    KeyField key = new KeyField(0, KeyField.Type.BYTES);
    Dependency order = Dependency.ofBytes(1, Dependency.VARIABLE, Dependency.VARIABLE)
        .keyFields(NaturalOrder.isAscending(dependency.keyOrdering().get()) ? key : key.descending())
        .orderBy(Dependency.Ordering.KEY);
    TaskSorter sorter = new TaskSorter(engine, order, context);
    sorter.sort(into -> copyRecords(encoder, sorter.staging(true)));
    return new InterruptibleIterator<>(context, deserialize(new RecordStream(sorter::next, false)));
  }

  /** The sorter's key is the encoded key, and its value the whole serialized record. */
  private void copyRecords(BiConsumer<Object, Staging> encoder, Staging staging) {
    for (Batch batch; (batch = next()) != null; ) {
      try (DeserializationStream keys = keysOf(batch)) {
        for (int index = 0; index < batch.count(); index++) {
          encoder.accept(keys.readKey(ClassTag$.MODULE$.Object()), staging);
          staging.endKey();
          Records.writeItem(batch.keys(), index, staging);
          Records.writeItem(batch.values(), index, staging);
          staging.endRecord(0);
        }
      }
    }
    staging.send();
  }

  private Object firstKey(Batch batch) {
    try (DeserializationStream keys = keysOf(batch)) {
      return keys.readKey(ClassTag$.MODULE$.Object());
    }
  }

  private DeserializationStream keysOf(Batch batch) {
    Column keys = batch.keys();
    int length = keys.end(batch.count() - 1) - keys.start(0);
    return serializer.deserializeStream(new ByteArrayInputStream(keys.data().array(), keys.start(0), length));
  }

  @SuppressWarnings("unchecked")
  private Iterator<Product2<K, C>> deserialize(RecordStream records) {
    return (Iterator<Product2<K, C>>) (Iterator<?>) serializer.deserializeStream(records).asKeyValueIterator();
  }

  private Batch next() {
    Batch batch = ahead != null ? ahead : fetch();
    ahead = null;
    return batch;
  }

  private Batch fetch() {
    Batch batch = batches.next();
    if (batch == null) {
      context.taskMetrics().mergeShuffleReadMetrics();
    } else {
      metrics.incRecordsRead(batch.count());
    }
    return batch;
  }
}
