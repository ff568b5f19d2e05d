package org.cutdeck;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.Test;

public class MetricsSystemTest {
  /** A worker's system. The arguments are keys of the metrics configuration, and their values. */
  static MetricsSystem worker(String... pairs) {
    Map<String, String> settings = new HashMap<>();
    for (int i = 0; i < pairs.length; i += 2) {
      settings.put("spark.metrics.conf." + pairs[i], pairs[i + 1]);
    }
    return new MetricsSystem("worker", settings);
  }

  static void update(Registry registry, Metric.Type type, String name, long... values) {
    try (Metric metric = registry.metric(type, name)) {
      Arrays.stream(values).forEach(metric::update);
    }
  }

  @Test
  public void everyTypeAndValueReadsBack() {
    try (MetricsSystem system = worker(); Registry registry = new Registry()) {
      system.registerSource("app", registry);
      update(registry, Metric.Type.COUNTER, "zähler", 5, -2);
      update(registry, Metric.Type.TIMER, "timer", 300, 100);
      List<Object> values = Arrays.asList(Long.MAX_VALUE, 0.5, true, "🂡 text");
      values.forEach(value -> registry.gauge("gauge " + value, () -> value));
      registry.gauge("null", () -> null);
      registry.gauge("throws", () -> 1 / values.subList(0, 0).size());

      Map<String, Reading> readings = system.read();
      assertEquals(3, readings.get("app.zähler").count);
      values.forEach(value -> assertEquals(value, readings.get("app.gauge " + value).value));
      assertFalse(readings.containsKey("app.null") || readings.containsKey("app.throws"));
      assertArrayEquals(new long[] {100, 300}, readings.get("app.timer").sample);
      registry.remove("timer");
      assertFalse(system.read().containsKey("app.timer"));
      assertThrows(CutdeckException.InvalidArgument.class, () -> registry.metric(Metric.Type.METER, "zähler"));
    }
  }

  @Test
  public void theConfigurationPicksJavaSinksAndSources() {
    List<Object> events = new CopyOnWriteArrayList<>();
    MetricsSystem system = worker(
        "*.sink.mine.class", "acme.Sink", "*.sink.mine.unit", "days", "*.source.cache.class", "acme.Source",
        "*.source.cache.size", "big", "*.source.jvm.class", "org.apache.spark.metrics.source.JvmSource");
    system.defineSource("acme.Source", (options, registry) -> registry.gauge("size", () -> options.get("size")));
    system.defineSink("acme.Sink", options -> new Sink() {
      @Override
      public void report(Map<String, Reading> readings) {
        events.addAll(Arrays.asList(readings.get("cache.size").value, system.read().size() == readings.size()));
        events.add(Thread.currentThread().isDaemon());
      }

      @Override
      public void close() {
        events.add(options.get("unit"));
      }
    });
    List<String> warnings = system.start();
    assertTrue(warnings.toString(), warnings.size() == 1 && warnings.get(0).contains("JvmSource"));
    system.close();
    system.close();
    assertEquals(Arrays.asList("big", true, true, "days"), events);
    assertFalse(Thread.getAllStackTraces().keySet().stream().anyMatch(t -> t.getName().equals("cutdeck-callback")));
  }

  @Test
  public void aSinksExceptionIsReportedAndCounted() {
    try (MetricsSystem system = worker("*.sink.mine.class", "acme.Sink")) {
      system.defineSink("acme.Sink", options -> {
        throw new IOException("no disk");
      });
      String message = assertThrows(CutdeckException.CallbackFailed.class, system::start).getMessage();
      assertTrue(message, message.contains("*.sink.mine.class") && message.contains("IOException: no disk"));

      system.defineSink("acme.Sink", options -> readings -> {});
      system.start();
      Runnable close = system::close;
      system.addSink("closer", Duration.ofDays(1), readings -> close.run());
      message = assertThrows(CutdeckException.CallbackFailed.class, system::report).getMessage();
      assertTrue(message, message.contains("cannot start, stop"));
      assertEquals(1, system.read().get("sinks.closer.failedReports").count);
    }
  }

  @Test
  public void theHostsReportsAndAManagerFeedTheSources() {
    try (MetricsSystem system = worker(); Manager manager = new Manager()) {
      system.follow(manager);
      TaskReport task = new TaskReport();
      task.runNanos = 3_000_000;
      task.inputRecords = 7;
      task.fetchWaitNanos = 9_000_000;
      system.taskStarted();
      system.taskStarted();
      system.taskEnded(task);
      system.poolSize(2, 4);
      system.fileSystemUsed("file", 1, 2, 3, 4, 5);
      assertThrows(CutdeckException.InvalidArgument.class, () -> system.poolSize(-1, 4));

      Map<String, Reading> readings = system.read();
      assertEquals(3, readings.get("executor.runTime").count);
      assertEquals(7, readings.get("executor.recordsRead").count);
      assertEquals(9, readings.get("executor.shuffleFetchWaitTime").count);
      assertEquals(1L, readings.get("executor.threadpool.activeTasks").value);
      assertEquals(4L, readings.get("executor.threadpool.maxPool_size").value);
      assertEquals(5L, readings.get("executor.filesystem.file.write_ops").value);
      assertEquals(manager.memoryBudget(), readings.get("shuffle.memory.budget").value);
    }
  }
}
