package org.apache.spark.shuffle.cutdeck;

import org.apache.spark.SparkConf;
import org.apache.spark.internal.config.ConfigEntry;
import org.apache.spark.internal.config.package$;

/** What Spark's own reader passes to its fetcher, read once instead of for each task. */
final class FetchSettings {
  final long maxBytesInFlight;
  final int maxRequestsInFlight;
  final int maxBlocksPerAddress;
  final long maxBytesToMemory;
  final int maxAttemptsOnOom;
  final boolean detectCorrupt;
  final boolean checkEarly;
  final boolean checksums;
  final String checksumAlgorithm;
  final boolean oldProtocol;

  FetchSettings(SparkConf conf) {
    package$ keys = package$.MODULE$;
    maxBytesInFlight = number(conf, keys.REDUCER_MAX_SIZE_IN_FLIGHT()).longValue() << 20;
    maxRequestsInFlight = number(conf, keys.REDUCER_MAX_REQS_IN_FLIGHT()).intValue();
    maxBlocksPerAddress = number(conf, keys.REDUCER_MAX_BLOCKS_IN_FLIGHT_PER_ADDRESS()).intValue();
    maxBytesToMemory = number(conf, keys.MAX_REMOTE_BLOCK_SIZE_FETCH_TO_MEM()).longValue();
    maxAttemptsOnOom = number(conf, keys.SHUFFLE_MAX_ATTEMPTS_ON_NETTY_OOM()).intValue();
    detectCorrupt = (Boolean) conf.get(keys.SHUFFLE_DETECT_CORRUPT());
    checkEarly = (Boolean) conf.get(keys.SHUFFLE_DETECT_CORRUPT_MEMORY());
    checksums = (Boolean) conf.get(keys.SHUFFLE_CHECKSUM_ENABLED());
    checksumAlgorithm = conf.get(keys.SHUFFLE_CHECKSUM_ALGORITHM());
    oldProtocol = (Boolean) conf.get(keys.SHUFFLE_USE_OLD_FETCH_PROTOCOL());
  }

  private static Number number(SparkConf conf, ConfigEntry<Object> key) {
    return (Number) conf.get(key);
  }
}
