package cutdeck.bench;

import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.ToLongFunction;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.apache.spark.TaskContextImpl;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.shuffle.ShuffleWriteProcessor;
import org.apache.spark.util.Utils$;
import scala.Option;
import scala.Product2;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;

/** Drives a shuffle manager's writers and reader as Spark's tasks do, without the scheduler's costs. */
public final class SparkHarness extends Harness {
    private static final ClassTag<Object> ANY = ClassTag.AnyRef();

    private final AtomicLong attempts = new AtomicLong();
    private JavaSparkContext spark;
    private SparkEnv env;
    private MapOutputTrackerMaster tracker;
    private RDD<Tuple2<Object, Object>> stage;
    private SparkRecords records;
    private ShuffleDependency<Object, Object, Object> dependency;

    public static void main(String[] arguments) {
        new SparkHarness().serve();
    }

    @Override
    protected void open(Request load, Table table) {
        SparkConf conf =
                new SparkConf()
                        .setAppName("bench")
                        .setMaster("local[" + load.number("threads") + "]")
                        .set("spark.local.dir", load.text("directory"))
                        .set("spark.cleaner.referenceTracking", "false");
        load.options().forEach(conf::set);
        spark = new JavaSparkContext(conf);
        env = SparkEnv.get();
        tracker = (MapOutputTrackerMaster) env.mapOutputTracker();
        stage = spark.parallelizePairs(List.<Tuple2<Object, Object>>of(), load.number("maps")).rdd();
        records = SparkRecords.of(load, table, conf);
    }

    @Override
    protected void register() {
        dependency =
                new ShuffleDependency<>(
                        stage,
                        records.partitioner,
                        records.serializer,
                        Option.apply(records.ordering()),
                        Option.apply(records.aggregator()),
                        records.aggregator() != null,
                        new ShuffleWriteProcessor(),
                        ANY,
                        ANY,
                        ANY);
        String handle = dependency.shuffleHandle().getClass().getSimpleName();
        if (env.conf().contains("spark.shuffle.manager") && !handle.startsWith("Cutdeck")) {
            throw new IllegalStateException("the plugin left this shuffle to Spark's own code");
        }
        tracker.registerShuffle(
                dependency.shuffleId(), stage.getNumPartitions(), records.partitioner.numPartitions());
    }

    @Override
    protected long map(int index) {
        return runTask(
                index,
                task -> {
                    MapStatus status =
                            dependency
                                    .shuffleWriterProcessor()
                                    .write(records.input(index), dependency, task.taskAttemptId(), index, task);
                    tracker.registerMapOutput(dependency.shuffleId(), index, status);
                    return task.taskMetrics().shuffleWriteMetrics().bytesWritten();
                });
    }

    @Override
    protected void reduce(int partition, Tally tally) {
        runTask(
                partition,
                task -> {
                    var metrics = task.taskMetrics().createTempShuffleReadMetrics();
                    Iterator<Product2<Object, Object>> output =
                            env.blockingShuffleManager()
                                    .getReader(dependency.shuffleHandle(), partition, partition + 1, task, metrics)
                                    .read();
                    while (output.hasNext()) {
                        records.consume(output.next(), tally);
                    }
                    return 0;
                });
    }

    @Override
    protected void unregister() {
        tracker.unregisterShuffle(dependency.shuffleId());
        env.blockingShuffleManager().unregisterShuffle(dependency.shuffleId());
    }

    @Override
    protected void close() {
        spark.close();
        // Spark would otherwise make this case's directory again for the next.
        Utils$.MODULE$.clearLocalRootDirs();
        records = null;
        dependency = null;
    }

    private long runTask(int index, ToLongFunction<TaskContext> body) {
        long attempt = attempts.getAndIncrement();
        TaskMemoryManager memory = new TaskMemoryManager(env.memoryManager(), attempt);
        TaskContextImpl task =
                new TaskContextImpl(
                        0,
                        0,
                        index,
                        attempt,
                        0,
                        1,
                        memory,
                        new Properties(),
                        env.metricsSystem(),
                        TaskMetrics.empty(),
                        scala.math.BigDecimal.exact(1L),
                        scala.collection.immutable.Map$.MODULE$.empty());
        TaskContext$.MODULE$.setTaskContext(task);
        long result = body.applyAsLong(task);
        task.markTaskCompleted(Option.empty());
        memory.cleanUpAllAllocatedMemory();
        return result;
    }
}
