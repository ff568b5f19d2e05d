package org.apache.spark.shuffle.cutdeck;

/** The sizes of some records: as serialized, as cutdeck stored them, and as Spark's codec would compress them. */
final class Sizes {
  static final Sizes NONE = new Sizes(0, 0, 0);

  final long serialized;
  final long stored;
  final double compressed;

  Sizes(long serialized, long stored, double compressed) {
    this.serialized = serialized;
    this.stored = stored;
    this.compressed = compressed;
  }

  Sizes plus(Sizes other) {
    return new Sizes(serialized + other.serialized, stored + other.stored, compressed + other.compressed);
  }

  /**
   * Estimates Spark's size for other records, as what cutdeck stored for them plus Spark's excess in this sample. The
   * excess varies less than either size. Where Spark's is the smaller, a ratio is used, so that the result stays
   * positive.
   */
  Sizes extrapolate(long otherSerialized, long otherStored) {
    double estimate = compressed > stored
        ? otherStored + otherSerialized * (compressed - stored) / Math.max(1, serialized)
        : otherStored * compressed / Math.max(1, stored);
    return new Sizes(otherSerialized, otherStored, estimate);
  }
}
