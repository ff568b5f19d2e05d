package org.cutdeck;

/** What only the host knows about a task that has ended. Set the fields that apply. */
public final class TaskReport {
  /** Whether it failed or was killed. As in Spark, its other figures then do not count. */
  public boolean failed;
  public long runNanos;
  public long cpuNanos;
  public long gcNanos;
  public long deserializeNanos;
  public long deserializeCpuNanos;
  public long resultSerializationNanos;
  public long resultBytes;
  /** The task's input and output that are not shuffles. */
  public long inputBytes;
  public long inputRecords;
  public long outputBytes;
  public long outputRecords;
  /** What the host's own operators spilled: its size in memory, and on disk. */
  public long memoryBytesSpilled;
  public long diskBytesSpilled;
  /** The wait for blocks that the host fetched itself. */
  public long fetchWaitNanos;

  /** In the order of cutdeck_task_report. */
  long[] figures() {
    return new long[] {
      runNanos, cpuNanos, gcNanos, deserializeNanos, deserializeCpuNanos, resultSerializationNanos, resultBytes,
      inputBytes, inputRecords, outputBytes, outputRecords, memoryBytesSpilled, diskBytesSpilled, fetchWaitNanos
    };
  }
}
