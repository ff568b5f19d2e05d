package org.cutdeck;

import java.lang.management.ManagementFactory;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import javax.management.InstanceAlreadyExistsException;
import javax.management.InstanceNotFoundException;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.MalformedObjectNameException;
import javax.management.ObjectName;

/** Spark's JmxSink: a bean for each metric on the platform's server. A report only adds and removes beans. */
final class JmxSink implements Sink {
  /** A client asks for one attribute at a time, and reading every metric for each would be slow. */
  private static final long FRESH_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

  private final MBeanServer server = ManagementFactory.getPlatformMBeanServer();
  private final Supplier<Map<String, Reading>> source;
  private final Set<ObjectName> registered = new HashSet<>();
  private boolean closed;
  private volatile Map<String, Reading> latest;
  private volatile long latestAt;

  JmxSink(Supplier<Map<String, Reading>> source) {
    this.source = source;
  }

  void refresh() {
    report(source.get());
  }

  @Override
  public synchronized void report(Map<String, Reading> readings) {
    keep(readings);
    try {
      Map<ObjectName, MetricBean> wanted = new HashMap<>();
      for (Map.Entry<String, Reading> entry : readings.entrySet()) {
        String name = entry.getKey();
        wanted.put(beanName(name, entry.getValue().type), new MetricBean(entry.getValue(), () -> current(name)));
      }
      show(closed ? new HashMap<>() : wanted);
    } catch (JMException failure) {
      throw new IllegalStateException("cannot register the metrics' beans", failure);
    }
  }

  @Override
  public synchronized void close() throws JMException {
    closed = true;
    show(new HashMap<>());
  }

  private void show(Map<ObjectName, MetricBean> wanted) throws JMException {
    for (ObjectName name : new HashSet<>(registered)) {
      if (wanted.remove(name) == null) {
        registered.remove(name);
        try {
          server.unregisterMBean(name);
        } catch (InstanceNotFoundException alreadyGone) {
          continue;
        }
      }
    }
    for (Map.Entry<ObjectName, MetricBean> bean : wanted.entrySet()) {
      try {
        server.registerMBean(bean.getValue(), bean.getKey());
        registered.add(bean.getKey());
      } catch (InstanceAlreadyExistsException anotherSystems) {
        // As in Spark, the first metric with a name keeps the bean.
        continue;
      }
    }
  }

  private Reading current(String name) {
    if (System.nanoTime() - latestAt > FRESH_NANOS) {
      keep(source.get());
    }
    return latest.get(name);
  }

  private void keep(Map<String, Reading> readings) {
    latest = readings;
    latestAt = System.nanoTime();
  }

  private static ObjectName beanName(String name, Metric.Type type) throws MalformedObjectNameException {
    // Spark leaves the type out for such a name.
    if (name.chars().anyMatch(c -> ",=:\"\n".indexOf(c) >= 0)) {
      return new ObjectName("metrics", "name", ObjectName.quote(name));
    }
    boolean plain = !name.contains("*") && !name.contains("?");
    String kind = type.name().toLowerCase(Locale.ROOT) + "s";
    return new ObjectName("metrics:name=" + (plain ? name : ObjectName.quote(name)) + ",type=" + kind);
  }
}
