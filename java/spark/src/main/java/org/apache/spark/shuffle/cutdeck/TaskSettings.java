package org.apache.spark.shuffle.cutdeck;

/** What Spark's own writer and reader look up in every task, read once. */
final class TaskSettings {
  final boolean checksums;
  final String checksumAlgorithm;
  /** The most memory that a writer may be granted before it spills. */
  final long spillThreshold;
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
    // Spark has no entry for this before 4.1.
    spillThreshold =
        settings.conf.getSizeAsBytes("spark.shuffle.spill.maxSizeInBytesForSpillThreshold", Long.MAX_VALUE);
    maxBytesInFlight = settings.number("spark.reducer.maxSizeInFlight") << 20;
    maxRequestsInFlight = (int) settings.number("spark.reducer.maxReqsInFlight");
    maxBlocksPerAddress = (int) settings.number("spark.reducer.maxBlocksInFlightPerAddress");
    maxBytesToMemory = settings.number("spark.network.maxRemoteBlockSizeFetchToMem");
    maxAttemptsOnOom = (int) settings.number("spark.shuffle.maxAttemptsOnNettyOOM");
    detectCorrupt = settings.isOn("spark.shuffle.detectCorrupt");
    checkEarly = settings.isOn("spark.shuffle.detectCorrupt.useExtraMemory");
    oldProtocol = settings.isOn("spark.shuffle.useOldFetchProtocol");
  }
}
