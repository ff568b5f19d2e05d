package org.apache.spark.shuffle.cutdeck;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.package$;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.MapStatus$;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.collection.ExternalSorter;
import scala.Option;
import scala.Product2;
import scala.collection.Iterator;

/** What differs between the supported releases of Spark, chiefly the row checksums that 4.1 added. */
final class SparkVersions {
  static final String RUNNING = package$.MODULE$.SPARK_VERSION();
  /** These fail with an internal error, not a fetch failure, when asked what damaged a batch of blocks. */
  static final boolean FAILS_TO_DIAGNOSE_BATCHES = RUNNING.matches("3\\.5\\.[01](\\D.*)?");

  private static final boolean HAS_ROW_CHECKSUMS = RUNNING.matches("4\\.[1-3]\\..*");
  private static final Field ROW_CHECKSUMS =
      HAS_ROW_CHECKSUMS ? Reflection.field(ShuffleDependency.class, "rowBasedChecksums") : null;
  private static final Method NEW_STATUS = HAS_ROW_CHECKSUMS
      ? Reflection.call(() ->
          MapStatus$.class.getMethod("apply", BlockManagerId.class, long[].class, long.class, long.class))
      : null;

  private SparkVersions() {}

  static boolean isSupported() {
    return HAS_ROW_CHECKSUMS || RUNNING.matches("(3\\.5|4\\.0)\\..*");
  }

  static boolean wantsRowChecksum(ShuffleDependency<?, ?, ?> dependency) {
    return HAS_ROW_CHECKSUMS && rowChecksums(dependency).length > 0;
  }

  /**
   * Spark keeps a checksum object for each partition in the dependency, and every map and reduce task
   * deserializes them all. Only Spark's own writers use them, so one is left, to say that they are wanted.
   */
  static void dropRowChecksums(ShuffleDependency<?, ?, ?> dependency) {
    if (wantsRowChecksum(dependency)) {
      Reflection.call(() -> {
        ROW_CHECKSUMS.set(dependency, Arrays.copyOf(rowChecksums(dependency), 1));
        return null;
      });
    }
  }

  private static Object[] rowChecksums(ShuffleDependency<?, ?, ?> dependency) {
    return (Object[]) Reflection.call(() -> ROW_CHECKSUMS.get(dependency));
  }

  /** Sorts pairs as Spark's own reader does. From 4.1, its sorter also takes an array of row checksums. */
  @SuppressWarnings("unchecked")
  static <K, C> Iterator<Product2<K, C>> sortAsSpark(
      Iterator<Product2<K, C>> pairs, ShuffleDependency<K, ?, C> dependency, TaskContext context) {
    List<Object> arguments = new ArrayList<>(
        Arrays.asList(context, Option.empty(), Option.empty(), dependency.keyOrdering(), dependency.serializer()));
    if (HAS_ROW_CHECKSUMS) {
      arguments.add(Arrays.copyOf(rowChecksums(dependency), 0));
    }
    Object sorter = Reflection.call(() -> ExternalSorter.class.getConstructors()[0].newInstance(arguments.toArray()));
    return ((ExternalSorter<K, C, C>) sorter).insertAllAndUpdateMetrics(pairs);
  }

  static MapStatus mapStatus(BlockManagerId server, long[] lengths, long mapId, long rowChecksum) {
    return HAS_ROW_CHECKSUMS
        ? (MapStatus) Reflection.call(() -> NEW_STATUS.invoke(MapStatus$.MODULE$, server, lengths, mapId, rowChecksum))
        : MapStatus$.MODULE$.apply(server, lengths, mapId);
  }
}
