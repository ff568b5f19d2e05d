package cutdeck.test;

import org.apache.spark.MapOutputTracker;
import org.apache.spark.SparkEnv;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.metrics.MetricsSystem;
import org.apache.spark.storage.BlockManagerMaster;

/** Parts of {@link SparkEnv}. Py4J cannot reflect over that class on Spark 4.3. */
public final class Env {
  private Env() {}

  public static MapOutputTracker tracker() {
    return SparkEnv.get().mapOutputTracker();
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
