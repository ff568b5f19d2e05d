package org.cutdeck;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Supplier;
import javax.management.Attribute;
import javax.management.AttributeList;
import javax.management.AttributeNotFoundException;
import javax.management.DynamicMBean;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanInfo;
import javax.management.MBeanOperationInfo;
import javax.management.ReflectionException;

/** One metric as a read-only bean with Spark's attributes. */
final class MetricBean implements DynamicMBean {
  private static final String[] PERCENTILES = {"50", "75", "95", "98", "99", "999"};
  private static final double NANOS_PER_MILLI = 1e6;
  private static final String SAMPLE_OPERATION = "values";

  private final Supplier<Reading> source;
  private volatile Reading last;

  /** The source gives null once the metric is gone, and the bean then keeps its last reading. */
  MetricBean(Reading first, Supplier<Reading> source) {
    this.last = first;
    this.source = source;
  }

  @Override
  public Object getAttribute(String name) throws AttributeNotFoundException {
    Object value = attributes(read()).get(name);
    if (value == null) {
      throw new AttributeNotFoundException(name);
    }
    return value;
  }

  @Override
  public AttributeList getAttributes(String[] names) {
    Map<String, Object> attributes = attributes(read());
    AttributeList found = new AttributeList();
    for (String name : names) {
      if (attributes.containsKey(name)) {
        found.add(new Attribute(name, attributes.get(name)));
      }
    }
    return found;
  }

  @Override
  public void setAttribute(Attribute attribute) throws AttributeNotFoundException {
    throw new AttributeNotFoundException(attribute.getName() + " cannot be set");
  }

  @Override
  public AttributeList setAttributes(AttributeList attributes) {
    return new AttributeList();
  }

  @Override
  public Object invoke(String operation, Object[] arguments, String[] signature) throws ReflectionException {
    if (!isSampled(last) || !SAMPLE_OPERATION.equals(operation)) {
      throw new ReflectionException(new NoSuchMethodException(operation));
    }
    return read().sample.clone();
  }

  @Override
  public MBeanInfo getMBeanInfo() {
    MBeanAttributeInfo[] attributes = attributes(last).entrySet().stream()
        .map(each -> new MBeanAttributeInfo(each.getKey(), typeOf(each.getValue()), each.getKey(), true, false, false))
        .toArray(MBeanAttributeInfo[]::new);
    MBeanOperationInfo[] sample = {
      new MBeanOperationInfo(SAMPLE_OPERATION, "The sample", null, long[].class.getName(), MBeanOperationInfo.INFO)
    };
    return new MBeanInfo(getClass().getName(), "A metric", attributes, null, isSampled(last) ? sample : null, null);
  }

  private String typeOf(Object value) {
    if (last.type == Metric.Type.GAUGE) {
      return Object.class.getName();
    }
    return (value instanceof Long ? long.class : value instanceof Double ? double.class : String.class).getName();
  }

  private Reading read() {
    Reading now = source.get();
    if (now != null && now.type == last.type) {
      last = now;
    }
    return last;
  }

  private static boolean isSampled(Reading reading) {
    return reading.type == Metric.Type.HISTOGRAM || reading.type == Metric.Type.TIMER;
  }

  private static Map<String, Object> attributes(Reading reading) {
    Map<String, Object> attributes = new LinkedHashMap<>();
    if (reading.type == Metric.Type.GAUGE) {
      attributes.put("Value", reading.value);
      attributes.put("Number", reading.value instanceof Number ? reading.value : Integer.valueOf(0));
      return attributes;
    }
    attributes.put("Count", reading.count);
    boolean timer = reading.type == Metric.Type.TIMER;
    if (isSampled(reading)) {
      double unit = timer ? NANOS_PER_MILLI : 1;
      attributes.put("Mean", reading.mean / unit);
      attributes.put("StdDev", reading.stdDev / unit);
      for (int i = 0; i < PERCENTILES.length; i++) {
        attributes.put(PERCENTILES[i] + "thPercentile", reading.percentiles[i] / unit);
      }
    }
    if (reading.type == Metric.Type.HISTOGRAM) {
      attributes.put("Min", reading.min);
      attributes.put("Max", reading.max);
      attributes.put("SnapshotSize", (long) reading.sample.length);
    }
    if (timer) {
      attributes.put("Min", reading.min / NANOS_PER_MILLI);
      attributes.put("Max", reading.max / NANOS_PER_MILLI);
      attributes.put("DurationUnit", "milliseconds");
    }
    if (timer || reading.type == Metric.Type.METER) {
      attributes.put("MeanRate", reading.meanRate);
      attributes.put("OneMinuteRate", reading.movingRates[0]);
      attributes.put("FiveMinuteRate", reading.movingRates[1]);
      attributes.put("FifteenMinuteRate", reading.movingRates[2]);
      attributes.put("RateUnit", "events/second");
    }
    return attributes;
  }
}
