package org.cutdeck;

/** Fills files that the host names and commits. See {@link Manager#openOutputWriter}. */
public final class OutputWriter extends Writer {
  /** What a finished data file holds. */
  public static final class Summary {
    /** Each partition's stored size. */
    public final long[] lengths;
    /** Spark's checksum of each partition; empty unless they were asked for. */
    public final long[] checksums;
    /** Spark's order-independent checksum of the rows, or 0 unless it was asked for. */
    public final long rowChecksum;

    private Summary(long[] lengths, long[] checksums, long rowChecksum) {
      this.lengths = lengths;
      this.checksums = checksums;
      this.rowChecksum = rowChecksum;
    }
  }

  private final int partitions;

  OutputWriter(long pointer, Callbacks callbacks, Dependency dependency) {
    super(pointer, callbacks, dependency.keyWidth(), dependency.valueWidth());
    partitions = dependency.partitions();
  }

  /** Writes the data file. Checksums cannot be asked for if the manager's options turn them off. */
  public Summary finish(boolean withChecksums) {
    long[] lengths = new long[partitions];
    long[] checksums = new long[withChecksums ? partitions : 0];
    return new Summary(lengths, checksums, call(self -> finish(self, lengths, checksums)));
  }
}
