package org.apache.spark.shuffle.cutdeck;

import java.lang.reflect.Method;
import java.util.Arrays;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.package$;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.MapStatus$;
import org.apache.spark.storage.BlockManagerId;

/** What differs between the supported releases of Spark: 4.1 added row checksums. */
final class SparkVersions {
  static final String RUNNING = package$.MODULE$.SPARK_VERSION();

  private static final Method ROW_CHECKSUMS = find(ShuffleDependency.class, "rowBasedChecksums");
  private static final Method STATUS_WITH_CHECKSUM =
      find(MapStatus$.class, "apply", BlockManagerId.class, long[].class, long.class, long.class);

  private SparkVersions() {}

  static boolean isSupported() {
    return RUNNING.matches("(3\\.5|4\\.[0-3])\\..*");
  }

  static boolean wantsRowChecksum(ShuffleDependency<?, ?, ?> dependency) {
    return rowChecksums(dependency).length > 0;
  }

  /**
   * Spark keeps a checksum object for each partition in the dependency, and every map and reduce task
   * deserializes them all. The library needs none, and references to one object are far cheaper.
   */
  static void shareRowChecksums(ShuffleDependency<?, ?, ?> dependency) {
    Object[] checksums = rowChecksums(dependency);
    if (checksums.length > 0) {
      Arrays.fill(checksums, checksums[0]);
    }
  }

  private static Object[] rowChecksums(ShuffleDependency<?, ?, ?> dependency) {
    return ROW_CHECKSUMS == null ? new Object[0] : (Object[]) invoke(ROW_CHECKSUMS, dependency);
  }

  static MapStatus mapStatus(BlockManagerId server, long[] lengths, long mapId, long rowChecksum) {
    return STATUS_WITH_CHECKSUM == null
        ? MapStatus$.MODULE$.apply(server, lengths, mapId)
        : (MapStatus) invoke(STATUS_WITH_CHECKSUM, MapStatus$.MODULE$, server, lengths, mapId, rowChecksum);
  }

  private static Method find(Class<?> owner, String name, Class<?>... parameters) {
    try {
      return owner.getMethod(name, parameters);
    } catch (NoSuchMethodException older) {
      return null;
    }
  }

  private static Object invoke(Method method, Object target, Object... arguments) {
    try {
      return method.invoke(target, arguments);
    } catch (ReflectiveOperationException failure) {
      throw new IllegalStateException("cannot call " + method, failure);
    }
  }
}
