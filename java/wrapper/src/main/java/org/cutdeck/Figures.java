package org.cutdeck;

/** What a task, or all of a manager's tasks, had counted at one moment. */
public final class Figures {
  /** The figures of cutdeck.h, which explains each, in its order. */
  public enum Figure {
    RECORDS_TAKEN, BYTES_TAKEN, RECORDS_WRITTEN, BYTES_WRITTEN, WRITE_NANOS, COMMIT_NANOS,
    SPILLS, MEMORY_BYTES_SPILLED, DISK_BYTES_SPILLED, SPILL_NANOS,
    RECORDS_READ, BYTES_DECODED, LOCAL_BLOCKS_READ, LOCAL_BYTES_READ, READ_NANOS, PEAK_MEMORY,
    REMOTE_BLOCKS_READ, REMOTE_BYTES_READ, REMOTE_REQUESTS, REMOTE_REQUEST_NANOS, FETCH_WAIT_NANOS,
    MERGED_BLOCKS_READ, MERGED_BYTES_READ, MERGED_FALLBACKS, MERGED_CORRUPTIONS,
    MERGED_CHUNKS_READ, MERGED_REQUEST_NANOS
  }

  private final long[] values;

  Figures(long[] values) {
    this.values = values;
  }

  public long get(Figure figure) {
    return values[figure.ordinal()];
  }
}
