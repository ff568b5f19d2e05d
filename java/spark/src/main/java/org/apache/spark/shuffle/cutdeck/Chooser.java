package org.apache.spark.shuffle.cutdeck;

import java.util.Collections;
import java.util.Map;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.util.LongAccumulator;
import org.cutdeck.Cutdeck;
import org.cutdeck.CutdeckException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;

/** Decides, on the driver, which shuffles cutdeck takes. */
final class Chooser {
  private static final Logger LOG = LoggerFactory.getLogger(CutdeckShuffleManager.class);
  private static final String ROW_SERIALIZER = "org.apache.spark.sql.execution.UnsafeRowSerializer";
  private static final boolean HAS_SQL =
      Chooser.class.getResource("/" + ROW_SERIALIZER.replace('.', '/') + ".class") != null;

  final ShuffleCounts counts = new ShuffleCounts();
  private final Engine engine;
  private final Settings settings;
  private boolean started;
  /** What rules out every shuffle of this application, or null. */
  private Fallback obstacle;
  private LongAccumulator loadFailures;

  Chooser(Engine engine) {
    this.engine = engine;
    settings = engine.settings;
    if (HAS_SQL && SparkVersions.isSupported()) {
      settings.addSqlExtension(Chooser.class.getPackage().getName() + ".SortExtension");
    }
    // Warnings, since Spark's shells show nothing below that level.
    if (settings.isEnabled(Collections.emptyMap())) {
      start();
    } else {
      LOG.warn("cutdeck is off, since {}", Fallback.DISABLED.explanation);
    }
  }

  /**
   * Checks the Spark version, the settings and the library. It runs only once cutdeck is on, at the driver's
   * start or at a later shuffle, so that spark.cutdeck.enabled=false works whatever else is wrong.
   */
  private void start() {
    obstacle = SparkVersions.isSupported() ? settings.obstacle() : Fallback.UNKNOWN_SPARK;
    if (obstacle != null) {
      turnOff(obstacle, obstacle.explanation);
    } else {
      try {
        engine.checkOptions();
        LOG.warn("cutdeck {} is on. To turn it off, set {}=false", Cutdeck.version(), Settings.ENABLED);
      } catch (CutdeckException.LibraryUnavailable unavailable) {
        turnOff(Fallback.NO_LIBRARY, unavailable.getMessage());
      }
    }
    started = true;
  }

  private void turnOff(Fallback reason, String cause) {
    obstacle = reason;
    LOG.warn("cutdeck is off on Spark {}, and every shuffle runs Spark's own code: {}", SparkVersions.RUNNING, cause);
  }

  static boolean holdsRows(ShuffleDependency<?, ?, ?> dependency) {
    return dependency.serializer().getClass().getName().equals(ROW_SERIALIZER)
        && dependency.aggregator().isEmpty() && dependency.keyOrdering().isEmpty();
  }

  /**
   * The accumulator in which tasks count failures to load the library. Spark updates it even for a task that
   * fails.
   */
  synchronized LongAccumulator loadFailures(SparkContext context) {
    if (loadFailures == null) {
      loadFailures = new LongAccumulator();
      loadFailures.register(context, Option.empty(), true);
    }
    return loadFailures;
  }

  /** Why cutdeck is off for the thread's session, or null if it is on. */
  Fallback reasonToStayOff() {
    boolean canAsk = HAS_SQL && SparkVersions.isSupported();
    Map<String, String> session = canAsk ? SqlInternals.sessionSettings(Settings.PREFIX) : Collections.emptyMap();
    return settings.isEnabled(session) ? obstacle() : Fallback.DISABLED;
  }

  private synchronized Fallback obstacle() {
    if (!started) {
      start();
    }
    if (obstacle == null && loadFailures != null && !loadFailures.isZero()) {
      turnOff(Fallback.NO_LIBRARY, "an executor could not load the native library");
    }
    return obstacle;
  }

  boolean takes(int shuffleId, ShuffleDependency<?, ?, ?> dependency) {
    Fallback reason = reasonToStayOff();
    if (reason == null) {
      reason = reasonToDecline(dependency);
    }
    counts.add(reason);
    if (reason == null) {
      LOG.info("Shuffle {} goes through cutdeck", shuffleId);
    } else {
      LOG.info("Shuffle {} runs Spark's own code: {}", shuffleId, reason.explanation);
    }
    return reason == null;
  }

  private Fallback reasonToDecline(ShuffleDependency<?, ?, ?> dependency) {
    if (DirectReaders.isRegistering()) {
      return Fallback.DIRECT_READER;
    }
    if (!dependency.serializer().supportsRelocationOfSerializedObjects()
        || (SparkVersions.wantsRowChecksum(dependency) && !holdsRows(dependency))) {
      return Fallback.SERIALIZER;
    }
    int partitions = dependency.partitioner().numPartitions();
    boolean fits = partitions > 0 && partitions <= SortShuffleManager.MAX_SHUFFLE_OUTPUT_PARTITIONS_FOR_SERIALIZED_MODE();
    return fits ? null : Fallback.PARTITION_COUNT;
  }
}
