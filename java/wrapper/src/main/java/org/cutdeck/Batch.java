package org.cutdeck;

/** Some records, as a view of memory that the garbage collector owns. Rows are values with no keys. */
public final class Batch {
  // The glue reads these fields.
  private final int count;
  private final Column keys;
  private final Column values;
  private final int[] partitions;
  private final int firstPartition;

  /** Records with no partition ids, for a shuffle whose partitioner computes them. */
  public Batch(int count, Column keys, Column values) {
    this(count, keys, values, null, 0);
  }

  /** Records with the partition of each, for {@link Dependency.Partitioner#GIVEN}. */
  public Batch(int count, Column keys, Column values, int[] partitions) {
    this(count, keys, values, partitions, 0);
  }

  private Batch(int count, Column keys, Column values, int[] partitions, int firstPartition) {
    boolean placed = partitions == null || count <= partitions.length - firstPartition;
    if (count < 0 || !keys.holds(count) || !values.holds(count) || !placed) {
      throw new CutdeckException.InvalidArgument("the keys, values or partitions do not hold " + count + " records");
    }
    this.count = count;
    this.keys = keys;
    this.values = values;
    this.partitions = partitions;
    this.firstPartition = firstPartition;
  }

  public int count() {
    return count;
  }

  public Column keys() {
    return keys;
  }

  public Column values() {
    return values;
  }

  /** The records after the first {@code taken}. */
  public Batch skip(int taken) {
    if (taken < 0 || taken > count) {
      throw new CutdeckException.InvalidArgument("cannot skip " + taken + " of " + count + " records");
    }
    return new Batch(count - taken, keys.skip(taken), values.skip(taken), partitions, firstPartition + taken);
  }

  void checkWidths(int keyWidth, int valueWidth) {
    keys.checkWidth("keys", keyWidth);
    values.checkWidth("values", valueWidth);
  }
}
