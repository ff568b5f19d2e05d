package cutdeck.test;

import java.util.Arrays;
import org.apache.spark.MapOutputTracker;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkEnv;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.metrics.MetricsSystem;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.storage.BlockManagerMaster;

/** Parts of {@link SparkEnv}. Py4J cannot reflect over that class on Spark 4.3. */
public final class Env {
  private Env() {}

  public static MapOutputTracker tracker() {
    return SparkEnv.get().mapOutputTracker();
  }

  /** The sums of a shuffle's map statuses, as JSON. */
  public static String partitionSizes(int shuffle, int partitions) {
    MapStatus[] statuses = ((MapOutputTrackerMaster) tracker()).shuffleStatuses().apply(shuffle).mapStatuses();
    long[] sizes = new long[partitions];
    Arrays.setAll(sizes, partition -> Arrays.stream(statuses).mapToLong(map -> map.getSizeForBlock(partition)).sum());
    return Arrays.toString(sizes);
  }

  public static BlockManagerMaster blocks() {
    return SparkEnv.get().blockManager().master();
  }

  public static MemoryManager memory() {
    return SparkEnv.get().memoryManager();
  }

  public static MetricsSystem metrics() {
    return SparkEnv.get().metricsSystem();
  }
}
