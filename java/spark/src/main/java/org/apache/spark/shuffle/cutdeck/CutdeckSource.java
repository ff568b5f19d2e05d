package org.apache.spark.shuffle.cutdeck;

import com.codahale.metrics.Counter;
import com.codahale.metrics.Gauge;
import com.codahale.metrics.Histogram;
import com.codahale.metrics.Metric;
import com.codahale.metrics.MetricRegistry;
import com.codahale.metrics.Snapshot;
import com.codahale.metrics.UniformSnapshot;
import java.util.Arrays;
import java.util.Collections;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.apache.spark.SparkEnv;
import org.apache.spark.metrics.source.Source;
import org.cutdeck.Manager;
import org.cutdeck.MetricsSystem;
import org.cutdeck.Reading;

/**
 * cutdeck's figures as the source {@code cutdeck} of Spark's own metrics system. It joins at the
 * first shuffle, since the application's id, which is in every name, is not known at the start.
 */
final class CutdeckSource implements Source {
  /** Spark asks for one metric at a time. Those of one report share a reading. */
  private static final long FRESH_NANOS = TimeUnit.MILLISECONDS.toNanos(10);
  private static final double[] QUANTILES = {0.5, 0.75, 0.95, 0.98, 0.99, 0.999};

  private final MetricRegistry registry = new MetricRegistry();
  private boolean joined;
  private MetricsSystem system;
  private Map<String, Reading> readings;
  private long readAt;

  @Override
  public String sourceName() {
    return "cutdeck";
  }

  @Override
  public MetricRegistry metricRegistry() {
    return registry;
  }

  /** Shows the driver's totals. Safe to repeat. */
  synchronized void show(ShuffleCounts counts) {
    registry.counter("shuffles.native", () -> counter(counts::taken));
    for (Fallback reason : Fallback.values()) {
      String name = "shuffles.fallenBack." + reason.name().toLowerCase(Locale.ROOT);
      registry.counter(name, () -> counter(() -> counts.fallenBack(reason)));
    }
    join();
  }

  /** Shows the {@code shuffle} source of this process's manager. Spark has the others itself. */
  synchronized void show(Manager manager) {
    system = new MetricsSystem("spark", Collections.emptyMap());
    system.follow(manager);
    Arrays.asList("executor", "process", "sinks").forEach(system::removeSource);
    refresh();
    readings.forEach((name, first) -> registry.register(name, metric(first, () -> reading(name))));
    join();
  }

  /** Keeps the last figures, since Spark's sinks report once more after its shuffle manager has stopped. */
  synchronized void close() {
    if (system != null) {
      refresh();
      system.close();
      system = null;
    }
  }

  private void join() {
    if (!joined) {
      joined = true;
      SparkEnv.get().metricsSystem().registerSource(this);
    }
  }

  private synchronized Reading reading(String name) {
    if (system != null && System.nanoTime() - readAt > FRESH_NANOS) {
      refresh();
    }
    return readings.get(name);
  }

  private void refresh() {
    readings = system.read();
    readAt = System.nanoTime();
  }

  private static Metric metric(Reading first, Supplier<Reading> now) {
    switch (first.type) {
      case GAUGE: return (Gauge<Object>) () -> now.get().value;
      case HISTOGRAM: return histogram(now);
      default: return counter(() -> now.get().count);
    }
  }

  private static Counter counter(LongSupplier count) {
    return new Counter() {
      @Override
      public long getCount() {
        return count.getAsLong();
      }
    };
  }

  private static Histogram histogram(Supplier<Reading> now) {
    return new Histogram(null) {
      @Override
      public long getCount() {
        return now.get().count;
      }

      @Override
      public Snapshot getSnapshot() {
        return snapshot(now.get());
      }
    };
  }

  /** A snapshot of the sample, with the library's own statistics, which weight recent values more. */
  private static Snapshot snapshot(Reading reading) {
    return new UniformSnapshot(reading.sample) {
      @Override
      public double getValue(double quantile) {
        int known = Arrays.binarySearch(QUANTILES, quantile);
        return known >= 0 ? reading.percentiles[known] : super.getValue(quantile);
      }

      @Override
      public double getMean() {
        return reading.mean;
      }

      @Override
      public double getStdDev() {
        return reading.stdDev;
      }
    };
  }
}
