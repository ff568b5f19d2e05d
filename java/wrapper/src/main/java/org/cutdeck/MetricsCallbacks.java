package org.cutdeck;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;

/** What the glue calls for a host's gauges, sinks and sources. */
final class MetricsCallbacks {
  // The CUTDECK_VALUE_ types.
  private static final int INTEGER = 1;
  private static final int REAL = 2;
  private static final int BOOLEAN = 3;
  private static final int TEXT = 4;

  private MetricsCallbacks() {}

  /** Puts the value's type and its 64 bits in {@code out}, and returns its text. */
  private static byte[] readGauge(Supplier<?> gauge, long[] out) {
    Object value = gauge.get();
    if (value instanceof Long || value instanceof Integer || value instanceof Short || value instanceof Byte
        || value instanceof AtomicLong || value instanceof AtomicInteger || value instanceof LongAdder) {
      out[0] = INTEGER;
      out[1] = ((Number) value).longValue();
    } else if (value instanceof Number) {
      out[0] = REAL;
      out[1] = Double.doubleToRawLongBits(((Number) value).doubleValue());
    } else if (value instanceof Boolean) {
      out[0] = BOOLEAN;
      out[1] = (Boolean) value ? 1 : 0;
    } else if (value != null) {
      out[0] = TEXT;
      return Cutdeck.utf8(value.toString());
    }
    return new byte[0];
  }

  private static Map<String, ?> newMap() {
    return new LinkedHashMap<>();
  }

  private static void putOption(Map<String, String> options, byte[] option, byte[] value) {
    options.put(Cutdeck.text(option), Cutdeck.text(value));
  }

  private static void putReading(
      Map<String, Reading> readings, byte[] name, long[] integers, double[] reals, long[] sample, byte[] text) {
    readings.put(Cutdeck.text(name), new Reading(integers, reals, sample, text));
  }

  private static Sink openSink(MetricsSystem.SinkClass sinkClass, Map<String, String> options) throws Exception {
    return Objects.requireNonNull(sinkClass.open(options), "the sink class gave no sink");
  }

  private static void fillSource(MetricsSystem.SourceClass sourceClass, Map<String, String> options, long registry)
      throws Exception {
    try (Registry lent = new Registry(registry, false)) {
      sourceClass.fill(options, lent);
    }
  }

  private static byte[] describe(Throwable thrown) {
    return Cutdeck.utf8(thrown.toString());
  }
}
