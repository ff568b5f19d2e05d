package org.cutdeck;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * The sources and sinks of one instance, set up by Spark's metrics configuration; see
 * docs/metrics.md. It is thread-safe. Closing it stops it.
 */
public final class MetricsSystem extends NativeObject {
  /** A kind of sink that the configuration can pick. */
  public interface SinkClass {
    /** Gets the keys {@code INSTANCE.sink.NAME.OPTION} by option. An exception fails the start. */
    Sink open(Map<String, String> options) throws Exception;
  }

  /** A kind of source that the configuration can pick. */
  public interface SourceClass {
    /** The registry is lent for the call; its metrics last. An exception has the source skipped. */
    void fill(Map<String, String> options, Registry registry) throws Exception;
  }

  private final List<JmxSink> jmxSinks = new CopyOnWriteArrayList<>();

  /** Reads the configuration of an instance, such as {@code driver}. Nothing runs until {@link #start}. */
  public MetricsSystem(String instance, Map<String, String> settings) {
    super(open(instance, settings));
    defineSink("org.apache.spark.metrics.sink.JmxSink", options -> {
      JmxSink sink = new JmxSink(this::read);
      jmxSinks.add(sink);
      return sink;
    });
  }

  private static long open(String instance, Map<String, String> settings) {
    try (Options options = Options.of(settings)) {
      return options.call(lent -> create(Cutdeck.utf8(instance), lent));
    }
  }

  /**
   * Reports one manager's figures, as the sources {@code executor}, {@code shuffle} and {@code blockServer}.
   * Either object may be closed first.
   */
  public void follow(Manager manager) {
    run(self -> manager.run(followed -> follow(self, followed)));
    refreshBeans();
  }

  /** Before the start: lets the configuration pick a sink as {@code *.sink.NAME.class=className}. */
  public void defineSink(String className, SinkClass sinkClass) {
    run(self -> defineSink(self, Cutdeck.utf8(className), Objects.requireNonNull(sinkClass)));
  }

  /** Before the start: lets the configuration pick a source as {@code *.source.NAME.class=className}. */
  public void defineSource(String className, SourceClass sourceClass) {
    run(self -> defineSource(self, Cutdeck.utf8(className), Objects.requireNonNull(sourceClass)));
  }

  /** Adds a source, at any time. If the name is taken, that is logged and nothing changes. */
  public void registerSource(String name, Registry registry) {
    run(self -> registry.run(source -> registerSource(self, Cutdeck.utf8(name), source)));
    refreshBeans();
  }

  public void removeSource(String name) {
    run(self -> removeSource(self, Cutdeck.utf8(name)));
    refreshBeans();
  }

  /** Starts the configured sources and sinks, and returns the warnings about what it skipped. */
  public List<String> start() {
    List<String> warnings = new ArrayList<>(Arrays.asList(Cutdeck.text(call(MetricsSystem::start)).split("\n")));
    warnings.remove("");
    refreshBeans();
    return warnings;
  }

  /** After the start: adds a sink that the configuration does not name. The period is at least a second. */
  public void addSink(String name, Duration period, Sink sink) {
    run(self -> addSink(self, Cutdeck.utf8(name), Math.max(0, period.toMillis()), options -> sink));
  }

  /** The port that the servlets listen on, or 0 if they do not. */
  public int port() {
    return call(MetricsSystem::port);
  }

  /** Has every sink report now, waits for all of them, and throws the first failure. */
  public void report() {
    run(MetricsSystem::report);
  }

  /** Each metric's reading by its full name, whether or not the system runs. */
  public Map<String, Reading> read() {
    Map<String, Reading> readings = new LinkedHashMap<>();
    run(self -> read(self, readings));
    return Collections.unmodifiableMap(readings);
  }

  public void taskStarted() {
    run(MetricsSystem::taskStarted);
  }

  public void taskEnded(TaskReport report) {
    long[] figures = natural(report.figures());
    run(self -> taskEnded(self, report.failed, figures));
  }

  /** The host's pool of task threads has {@code size} threads now, and may have {@code maxSize}. */
  public void poolSize(long size, long maxSize) {
    natural(size, maxSize);
    run(self -> poolSize(self, size, maxSize));
  }

  /** Adds what the host has done on a file system, such as {@code hdfs}, since its last report of it. */
  public void fileSystemUsed(
      String scheme, long readBytes, long writeBytes, long readOps, long largeReadOps, long writeOps) {
    long[] figures = natural(readBytes, writeBytes, readOps, largeReadOps, writeOps);
    run(self -> fileSystemUsed(self, Cutdeck.utf8(scheme), figures));
  }

  /** Makes a last report to every sink, and closes them. Safe to repeat. */
  public void stop() {
    run(MetricsSystem::stop);
  }

  @Override
  public void close() {
    refuseIfCalledOut();
    // Stopping comes first, since a sink may still read this system in its last report.
    try {
      runIfOpen(MetricsSystem::stop);
    } catch (CutdeckException.Panic poisoned) {
      super.close();
      throw poisoned;
    }
    super.close();
  }

  private void refreshBeans() {
    jmxSinks.forEach(JmxSink::refresh);
  }

  /** The C API takes unsigned numbers, and would read a negative one as huge. */
  private static long[] natural(long... figures) {
    if (Arrays.stream(figures).anyMatch(figure -> figure < 0)) {
      throw new CutdeckException.InvalidArgument("a reported figure is negative: " + Arrays.toString(figures));
    }
    return figures;
  }

  private static native long create(byte[] instance, long options);

  private static native void follow(long self, long manager);

  private static native void defineSink(long self, byte[] className, SinkClass sinkClass);

  private static native void defineSource(long self, byte[] className, SourceClass sourceClass);

  private static native void registerSource(long self, byte[] name, long registry);

  private static native void removeSource(long self, byte[] name);

  private static native byte[] start(long self);

  private static native void addSink(long self, byte[] name, long periodMillis, SinkClass sinkClass);

  private static native int port(long self);

  private static native void report(long self);

  private static native void read(long self, Map<String, Reading> readings);

  private static native void taskStarted(long self);

  private static native void taskEnded(long self, boolean failed, long[] figures);

  private static native void poolSize(long self, long size, long maxSize);

  private static native void fileSystemUsed(long self, byte[] scheme, long[] figures);

  private static native void stop(long self);

  @Override
  native void free(long self);
}
