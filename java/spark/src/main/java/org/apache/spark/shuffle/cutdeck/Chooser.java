package org.apache.spark.shuffle.cutdeck;

import java.util.Collections;
import java.util.Map;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.cutdeck.CutdeckException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Decides, on the driver, which shuffles cutdeck takes. */
final class Chooser {
  private static final Logger LOG = LoggerFactory.getLogger(CutdeckShuffleManager.class);
  private static final String ROW_SERIALIZER = "org.apache.spark.sql.execution.UnsafeRowSerializer";
  private static final boolean HAS_SQL =
      Chooser.class.getResource("/" + ROW_SERIALIZER.replace('.', '/') + ".class") != null;

  final ShuffleCounts counts = new ShuffleCounts();
  private final Settings settings;
  /** What rules out every shuffle of this application, or null. */
  private final Fallback obstacle;

  Chooser(Engine engine) {
    settings = engine.settings;
    Fallback found = SparkVersions.isSupported() ? settings.obstacle() : Fallback.UNKNOWN_SPARK;
    String cause = found == null ? null : found.explanation;
    if (found == null) {
      try {
        engine.checkOptions();
      } catch (CutdeckException.LibraryUnavailable unavailable) {
        found = Fallback.NO_LIBRARY;
        cause = unavailable.getMessage();
      }
    }
    obstacle = found;
    if (obstacle != null) {
      LOG.warn("cutdeck is off on Spark {}, and every shuffle runs Spark's own code: {}", SparkVersions.RUNNING, cause);
    }
  }

  static boolean holdsRows(ShuffleDependency<?, ?, ?> dependency) {
    return dependency.serializer().getClass().getName().equals(ROW_SERIALIZER)
        && dependency.aggregator().isEmpty() && dependency.keyOrdering().isEmpty();
  }

  boolean takes(int shuffleId, ShuffleDependency<?, ?, ?> dependency) {
    Fallback reason = obstacle != null ? obstacle : reasonToDecline(dependency);
    counts.add(reason);
    if (reason == null) {
      LOG.info("Shuffle {} goes through cutdeck", shuffleId);
    } else {
      LOG.info("Shuffle {} runs Spark's own code: {}", shuffleId, reason.explanation);
    }
    return reason == null;
  }

  private Fallback reasonToDecline(ShuffleDependency<?, ?, ?> dependency) {
    Map<String, String> session = HAS_SQL ? SqlInternals.sessionSettings(Settings.PREFIX) : Collections.emptyMap();
    if (!settings.isEnabled(session)) {
      return Fallback.DISABLED;
    }
    if (dependency.mapSideCombine()) {
      return Fallback.MAP_SIDE_COMBINE;
    }
    if (!dependency.serializer().supportsRelocationOfSerializedObjects()
        || (SparkVersions.wantsRowChecksum(dependency) && !holdsRows(dependency))) {
      return Fallback.SERIALIZER;
    }
    boolean fits = dependency.partitioner().numPartitions() > 0
        && SortShuffleManager.canUseSerializedShuffle(dependency);
    return fits ? null : Fallback.PARTITION_COUNT;
  }
}
