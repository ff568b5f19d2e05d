package org.apache.spark.shuffle.cutdeck;

import org.apache.spark.SparkEnv;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;
import org.cutdeck.Task;

/** What Spark's own writer and reader look up in every task, read once. */
final class TaskSettings {
  final boolean checksums;
  final String checksumAlgorithm;
  final boolean compresses;
  final boolean encrypts;
  /** How far back Spark's codec looks for repeats: a block's size, or a window that slides over the stream. */
  final long codecWindow;
  final boolean codecWindowSlides;
  /** The most bytes, and records, that a writer or sorter may hold before it spills. */
  private final long spillBytes;
  private final long spillRecords;
  final long maxBytesInFlight;
  final int maxRequestsInFlight;
  final int maxBlocksPerAddress;
  final long maxBytesToMemory;
  final int maxAttemptsOnOom;
  final boolean detectCorrupt;
  final boolean checkEarly;
  final boolean oldProtocol;

  TaskSettings(Settings settings) {
    checksums = settings.isOn("spark.shuffle.checksum.enabled");
    checksumAlgorithm = settings.text("spark.shuffle.checksum.algorithm");
    compresses = settings.compresses();
    encrypts = settings.isOn("spark.io.encryption.enabled");
    codecWindow = codecWindow(settings);
    codecWindowSlides = settings.sparksCodec().equals("zstd");
    // Spark has no entry for this before 4.1.
    spillBytes = settings.conf.getSizeAsBytes("spark.shuffle.spill.maxSizeInBytesForSpillThreshold", Long.MAX_VALUE);
    spillRecords = settings.number("spark.shuffle.spill.numElementsForceSpillThreshold");
    maxBytesInFlight = settings.number("spark.reducer.maxSizeInFlight") << 20;
    maxRequestsInFlight = (int) settings.number("spark.reducer.maxReqsInFlight");
    maxBlocksPerAddress = (int) settings.number("spark.reducer.maxBlocksInFlightPerAddress");
    maxBytesToMemory = settings.number("spark.network.maxRemoteBlockSizeFetchToMem");
    maxAttemptsOnOom = (int) settings.number("spark.shuffle.maxAttemptsOnNettyOOM");
    detectCorrupt = settings.isOn("spark.shuffle.detectCorrupt");
    checkEarly = settings.isOn("spark.shuffle.detectCorrupt.useExtraMemory");
    oldProtocol = settings.isOn("spark.shuffle.useOldFetchProtocol");
  }

  void spillIfOverThreshold(Task task) {
    if (spillBytes != Long.MAX_VALUE && task.memoryReserved() > spillBytes) {
      task.spill();
    }
  }

  /**
   * Whether Spark's own sorter would have spilled with this much data. Only then are cutdeck's spills reported to
   * Spark.
   */
  boolean sparkWouldSpill(long records, long bytes) {
    MemoryManager memory = SparkEnv.get().memoryManager();
    long pool = memory.tungstenMemoryMode() == MemoryMode.ON_HEAP
        ? memory.maxOnHeapStorageMemory()
        : memory.maxOffHeapStorageMemory();
    return records > spillRecords || bytes > Math.min(pool, spillBytes);
  }

  private static long codecWindow(Settings settings) {
    switch (settings.sparksCodec()) {
      case "lz4": return settings.number("spark.io.compression.lz4.blockSize");
      case "snappy": return settings.number("spark.io.compression.snappy.blockSize");
      // Zstandard's window is 512 KiB up to level 1, 1 MiB at level 2, and 2 MiB or more above.
      case "zstd": return 256L << 10 << Math.max(1, Math.min(3, settings.number("spark.io.compression.zstd.level")));
      default: return 64 << 10;
    }
  }
}
