package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Estimates what Spark's codec would have stored for each partition of one map's output. Spark plans by these
 * sizes, with thresholds that were tuned to its own codec.
 *
 * <p>This is stratified sampling. Partitions form a stratum if they are alike in size, in record size and in how
 * well cutdeck compressed them, so one that is unlike the rest is always measured. Some partitions of each
 * stratum are sampled, and the others are extrapolated from those.
 */
final class SizeEstimator {
  /** One byte in this many goes through Spark's codec. */
  private static final int SAMPLING_INTERVAL = 256;
  /** Every map may sample this much, and one that is smaller is measured exactly. */
  private static final long LEAST_BUDGET = 256 << 10;
  /** The fixed cost of a sample, as the bytes that the codec would compress in that time. */
  private static final long SAMPLE_OVERHEAD = 8 << 10;
  private static final double LN_2 = Math.log(2);

  private final PartitionTotals totals;
  private final long[] stored;
  private final CodecSampler sampler;
  private final long[] estimates;
  /** So that maps sample different partitions, and a rerun the same ones. */
  private final int mapIndex;

  private SizeEstimator(PartitionTotals totals, long[] stored, CodecSampler sampler, int mapIndex) {
    this.totals = totals;
    this.stored = stored;
    this.sampler = sampler;
    estimates = new long[stored.length];
    this.mapIndex = mapIndex;
  }

  /** An estimate is zero only for an empty partition. */
  static long[] estimate(PartitionTotals totals, long[] stored, CodecSampler sampler, int mapIndex)
      throws IOException {
    SizeEstimator estimator = new SizeEstimator(totals, stored, sampler, mapIndex);
    long blocks = Arrays.stream(stored).filter(size -> size > 0).count();
    long serialized = Arrays.stream(totals.serialized).sum();
    long fullCost = serialized + blocks * SAMPLE_OVERHEAD;
    double rate = (double) Math.max(LEAST_BUDGET, serialized / SAMPLING_INTERVAL) / fullCost;
    for (List<Integer> stratum : estimator.strata()) {
      estimator.estimate(stratum, rate);
    }
    return estimator.estimates;
  }

  private Collection<List<Integer>> strata() {
    Map<List<Long>, List<Integer>> strata = new LinkedHashMap<>();
    for (int partition = 0; partition < stored.length; partition++) {
      if (stored[partition] > 0) {
        double serialized = Math.max(1, totals.serialized[partition]);
        // A block that does not fill the codec's window compresses worse the smaller it is.
        long size = serialized < sampler.window ? grade(serialized, 2) : -grade(serialized, 0.5);
        List<Long> traits = Arrays.asList(
            size, grade(serialized / totals.records[partition], 1.5), grade(serialized / stored[partition], 3));
        strata.computeIfAbsent(traits, absent -> new ArrayList<>()).add(partition);
      }
    }
    return strata.values();
  }

  /** The value on a logarithmic scale. */
  private static long grade(double value, double stepsPerDoubling) {
    return Math.round(Math.log(value) / LN_2 * stepsPerDoubling);
  }

  /** At a rate of 1 or more, it measures every partition whole. */
  private void estimate(List<Integer> stratum, double rate) throws IOException {
    int members = stratum.size();
    double typical = stratum.stream().mapToLong(partition -> totals.serialized[partition]).average().orElse(0);
    double budget = rate * members * (typical + SAMPLE_OVERHEAD);
    // A partition's first records compress unlike the rest, so a few long samples beat many short ones.
    double cost = Math.min(typical, 2 * sampler.leastCost()) + SAMPLE_OVERHEAD;
    int samples = rate >= 1 ? members : (int) Math.max(1, Math.min(members, budget / cost));
    Sizes sampled = Sizes.NONE;
    for (int sample = 0; sample < samples; sample++) {
      int partition = stratum.get((int) (((long) sample * members / samples + mapIndex) % members));
      Sizes sizes = sampler.estimate(partition, rate >= 1 ? LEAST_BUDGET : (long) (budget / samples));
      estimates[partition] = Math.max(1, Math.round(sizes.compressed));
      sampled = sampled.plus(sizes);
    }
    for (int partition : stratum) {
      if (estimates[partition] == 0) {
        Sizes sizes = sampled.extrapolate(totals.serialized[partition], stored[partition]);
        estimates[partition] = Math.max(1, Math.round(sizes.compressed));
      }
    }
  }
}
