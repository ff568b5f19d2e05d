package org.cutdeck;

import java.util.Arrays;

/** One metric at one moment. What its type lacks is zero. A timer's durations are in nanoseconds. */
public final class Reading {
  public final Metric.Type type;
  /** A gauge's value: a Long, Double, Boolean or String. Otherwise null. */
  public final Object value;
  public final long count;
  public final long min;
  public final long max;
  public final double mean;
  public final double stdDev;
  /** The 50th, 75th, 95th, 98th, 99th and 99.9th. */
  public final double[] percentiles;
  /** The sorted sample of recent values that the statistics describe. */
  public final long[] sample;
  /** Events per second since the metric was made. */
  public final double meanRate;
  /** Events per second over the last 1, 5 and 15 minutes. */
  public final double[] movingRates;

  /** The arrays are as the glue packs a cutdeck_reading. */
  Reading(long[] integers, double[] reals, long[] sample, byte[] text) {
    type = Metric.Type.values()[(int) integers[0]];
    Object[] byValueType = {null, integers[2], reals[0], integers[2] != 0, Cutdeck.text(text)};
    value = byValueType[(int) integers[1]];
    count = integers[3];
    min = integers[4];
    max = integers[5];
    mean = reals[1];
    stdDev = reals[2];
    meanRate = reals[3];
    movingRates = Arrays.copyOfRange(reals, 4, 7);
    percentiles = Arrays.copyOfRange(reals, 7, 13);
    this.sample = sample;
  }
}
