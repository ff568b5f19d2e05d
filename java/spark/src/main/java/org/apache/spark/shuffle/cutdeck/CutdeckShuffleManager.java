package org.apache.spark.shuffle.cutdeck;

import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.util.LongAccumulator;
import org.cutdeck.Manager;

/**
 * Spark's sort shuffle, with records written and decoded by cutdeck. Spark still names, commits,
 * serves, fetches and removes the files. Shuffles that cutdeck does not take run the inherited code.
 *
 * <p>It extends {@code SortShuffleManager} because Spark SQL copies every row for any other manager.
 */
public class CutdeckShuffleManager extends SortShuffleManager {
  final Engine engine;
  /** Null on an executor. */
  final Chooser chooser;

  public CutdeckShuffleManager(SparkConf conf, boolean isDriver) {
    super(conf);
    engine = new Engine(new Settings(conf, isDriver));
    chooser = isDriver ? new Chooser(engine) : null;
  }

  /** The running Spark's shuffle manager, or null if it is another. */
  public static CutdeckShuffleManager current() {
    SparkEnv spark = SparkEnv.get();
    Object manager = spark == null ? null : spark.shuffleManager();
    return manager instanceof CutdeckShuffleManager ? (CutdeckShuffleManager) manager : null;
  }

  /** On the driver: how many shuffles went through cutdeck, and how many did not, by reason. */
  public ShuffleCounts counts() {
    return chooser == null ? new ShuffleCounts() : chooser.counts;
  }

  /** This process's native manager, or null until a task has needed it. */
  public Manager nativeManager() {
    return engine.managerIfStarted();
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(int shuffleId, ShuffleDependency<K, V, C> dependency) {
    engine.source.show(chooser.counts);
    if (!chooser.takes(shuffleId, dependency)) {
      return super.registerShuffle(shuffleId, dependency);
    }
    SparkVersions.dropRowChecksums(dependency);
    SparkContext context = dependency.rdd().context();
    ShuffleAccumulators accumulators = new ShuffleAccumulators(context, chooser.loadFailures(context));
    return new CutdeckShuffleHandle<>(shuffleId, dependency, accumulators);
  }

  @Override
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle handle, long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
    // This also notes the map for clean-up, and starts the storage plugin. An unused writer holds nothing.
    ShuffleWriter<K, V> stock = super.getWriter(handle, mapId, context, metrics);
    if (isOurs(handle)) {
      return new CutdeckShuffleWriter<>(engine, shuffleBlockResolver(), own(handle), mapId, context, metrics);
    }
    return stock;
  }

  @Override
  public <K, C> ShuffleReader<K, C> getReader(ShuffleHandle handle, int startMap, int endMap,
      int startPartition, int endPartition, TaskContext context, ShuffleReadMetricsReporter metrics) {
    if (!isOurs(handle)) {
      return super.getReader(handle, startMap, endMap, startPartition, endPartition, context, metrics);
    }
    CutdeckShuffleHandle<K, Object, C> own = own(handle);
    Blocks blocks = new Blocks(own, startMap, endMap, startPartition, endPartition, context);
    if (own.holdsRows()) {
      return new RowReader<>(engine, own, blocks, context, metrics);
    }
    return SortedPairReader.canRead(own.dependency())
        ? new SortedPairReader<>(engine, own, blocks, context, metrics)
        : SerializedReader.open(engine, own, blocks, context, metrics);
  }

  @Override
  public void stop() {
    engine.close();
    super.stop();
  }

  /**
   * Compares class names, because with spark.executor.userClassPathFirst a task loads the handle from a second
   * copy of the jar. Spark's writer must never get such a handle, since it would keep references to SQL's one
   * reused row.
   */
  private static boolean isOurs(ShuffleHandle handle) {
    return handle.getClass().getName().equals(CutdeckShuffleHandle.class.getName());
  }

  @SuppressWarnings("unchecked")
  private <K, V, C> CutdeckShuffleHandle<K, V, C> own(ShuffleHandle handle) {
    CutdeckShuffleHandle<K, V, C> own = handle instanceof CutdeckShuffleHandle
        ? (CutdeckShuffleHandle<K, V, C>) handle
        : new CutdeckShuffleHandle<>(handle.shuffleId(), ((BaseShuffleHandle<K, V, C>) handle).dependency(),
            new ShuffleAccumulators(((Supplier<List<LongAccumulator>>) handle).get()));
    engine.startForTask(own.accumulators.loadFailures);
    return own;
  }
}
