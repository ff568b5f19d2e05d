package org.apache.spark.shuffle.cutdeck;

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

  void add(int partition, long bytes) {
    records[partition]++;
    serialized[partition] += holdsRows ? ROW_HEADER + bytes : bytes;
  }
}
