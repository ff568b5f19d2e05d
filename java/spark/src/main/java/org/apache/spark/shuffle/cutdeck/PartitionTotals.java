package org.apache.spark.shuffle.cutdeck;

import org.cutdeck.Batch;
import org.cutdeck.Column;

/** What one map has put in each partition, before any compression. */
final class PartitionTotals {
  /** Spark's row serializer puts a size before each row. */
  static final int ROW_HEADER = Integer.BYTES;

  final long[] records;
  /** The bytes that Spark's serializer would have given its codec. */
  final long[] serialized;
  private final boolean holdsRows;

  PartitionTotals(int partitions, boolean holdsRows) {
    records = new long[partitions];
    serialized = new long[partitions];
    this.holdsRows = holdsRows;
  }

  void add(Batch batch, int[] partitions) {
    Column keys = batch.keys();
    Column values = batch.values();
    for (int index = 0; index < batch.count(); index++) {
      long head = holdsRows ? ROW_HEADER : keys.end(index) - keys.start(index);
      records[partitions[index]]++;
      serialized[partitions[index]] += head + values.end(index) - values.start(index);
    }
  }
}
