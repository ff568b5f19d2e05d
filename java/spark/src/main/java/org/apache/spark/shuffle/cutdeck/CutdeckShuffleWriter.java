package org.apache.spark.shuffle.cutdeck;

import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.concurrent.Future;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.shuffle.IndexShuffleBlockResolver;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleWriter;
import org.apache.spark.storage.BlockManager;
import org.cutdeck.Batch;
import org.cutdeck.CutdeckException;
import org.cutdeck.Figures;
import org.cutdeck.Figures.Figure;
import org.cutdeck.OutputFiles;
import org.cutdeck.OutputWriter;
import org.cutdeck.TaskOptions;
import scala.Option;
import scala.Product2;
import scala.collection.Iterator;

/**
 * Writes one map's output: cutdeck fills a temporary file, and Spark's resolver commits it. The files and the bytes
 * written are real. The map status, which Spark plans by, has the sizes that Spark's own writer would have had.
 */
final class CutdeckShuffleWriter<K, V> extends ShuffleWriter<K, V> {
  /** Spark starts each encrypted block with an initialization vector. */
  private static final int SPARKS_IV_BYTES = 16;
  /**
   * The most by which a reported size may fall below the real one, since Spark fetches a block into memory if it
   * looks small.
   */
  private static final long MOST_UNDERSTATED = 256 << 20;

  private final Engine engine;
  private final IndexShuffleBlockResolver resolver;
  private final CutdeckShuffleHandle<K, V, ?> handle;
  private final long mapId;
  private final TaskContext context;
  private final ShuffleWriteMetricsReporter metrics;
  private final TaskSettings settings;
  private final PartitionTotals totals;
  private long[] lengths;
  private MapStatus status;

  CutdeckShuffleWriter(Engine engine, IndexShuffleBlockResolver resolver, CutdeckShuffleHandle<K, V, ?> handle,
      long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
    this.engine = engine;
    this.resolver = resolver;
    this.handle = handle;
    this.mapId = mapId;
    this.context = context;
    this.metrics = metrics;
    settings = engine.taskSettings();
    totals = new PartitionTotals(handle.dependency().partitioner().numPartitions(), handle.holdsRows());
  }

  /** Whatever happens, nothing native and no temporary file outlives this call. */
  @Override
  public void write(Iterator<Product2<K, V>> records) throws IOException {
    BlockManager blocks = SparkEnv.get().blockManager();
    File data = resolver.createTempFile(resolver.getDataFile(handle.shuffleId(), mapId));
    File spill = new File(data.getPath() + ".spill");
    try {
      boolean rowChecksum = SparkVersions.wantsRowChecksum(handle.dependency());
      OutputWriter.Summary summary =
          fill(new OutputFiles(data.toPath(), spill.toPath(), context.partitionId(), rowChecksum), records);
      long start = System.nanoTime();
      long[] written = summary.lengths.clone();
      long[] estimates = estimateSparksSizes(data, written);
      // If another attempt committed first, this puts that one's lengths in the array.
      resolver.writeMetadataFileAndCommit(handle.shuffleId(), mapId, summary.lengths, summary.checksums, data);
      lengths = summary.lengths;
      Arrays.setAll(estimates, partition -> reportedSize(estimates[partition], written[partition], lengths[partition]));
      metrics.incWriteTime(System.nanoTime() - start);
      long stored = Arrays.stream(lengths).sum();
      metrics.incBytesWritten(stored);
      handle.accumulators.storedBytes.add(stored);
      handle.accumulators.estimatedBytes.add(Arrays.stream(estimates).sum());
      status = SparkVersions.mapStatus(blocks.shuffleServerId(), estimates, mapId, summary.rowChecksum);
    } catch (CutdeckException failure) {
      throw Failures.ofTask(failure, context);
    } finally {
      if (status == null) {
        data.delete();
      }
    }
  }

  private OutputWriter.Summary fill(OutputFiles files, Iterator<Product2<K, V>> records) {
    try (OutputWriter writer = engine.manager().openOutputWriter(handle.layout(), files, TaskOptions.DEFAULT)) {
      Staging staging = new Staging(!handle.holdsRows(), (batch, partitions) -> send(writer, batch, partitions));
      ShuffleDependency<K, V, ?> dependency = handle.dependency();
      if (handle.holdsRows()) {
        Records.copyRows(records, dependency.partitioner(), staging);
      } else if (dependency.mapSideCombine()) {
        new MapSideCombiner<>(dependency.aggregator().get(), context,
            combined -> Records.serialize(combined, dependency.partitioner(), dependency.serializer(), staging))
            .combine(records);
      } else {
        Records.serialize(records, dependency.partitioner(), dependency.serializer(), staging);
      }
      staging.send();
      OutputWriter.Summary summary = finish(writer);
      updateMetrics(writer.figures());
      return summary;
    }
  }

  private void send(OutputWriter writer, Batch batch, int[] partitions) {
    context.killTaskIfInterrupted();
    writer.write(new Batch(batch.count(), batch.keys(), batch.values(), partitions));
    totals.add(batch, partitions);
    metrics.incRecordsWritten(batch.count());
    settings.spillIfOverThreshold(writer);
  }

  private OutputWriter.Summary finish(OutputWriter writer) {
    context.killTaskIfInterrupted();
    // With no spills to merge, the work is bounded by memory, and short.
    boolean spilled = writer.figures().get(Figure.SPILLS) > 0;
    Future<?> watch = spilled ? engine.cancelOnKill(context, writer) : null;
    try {
      return writer.finish(settings.checksums);
    } finally {
      if (watch != null) {
        watch.cancel(false);
      }
    }
  }

  private long[] estimateSparksSizes(File data, long[] written) throws IOException {
    if (!settings.compresses) {
      return totals.serialized.clone();
    }
    try (CodecSampler sampler = new CodecSampler(engine, handle, totals, data, written, context)) {
      return SizeEstimator.estimate(totals, written, sampler, context.partitionId());
    }
  }

  /** Zero exactly when the committed block is empty, since Spark fetches no block of size zero. */
  private long reportedSize(long estimate, long written, long committed) {
    if (written == 0 || committed == 0) {
      return committed;
    }
    long scaled = Math.round((double) estimate * committed / written) + (settings.encrypts ? SPARKS_IV_BYTES : 0);
    return Math.max(Math.max(1, scaled), committed - MOST_UNDERSTATED);
  }

  private void updateMetrics(Figures figures) {
    if (handle.holdsRows() && figures.get(Figure.RECORDS_TAKEN) > 0) {
      SqlInternals.addDataSize(handle.dependency().serializer(), figures.get(Figure.BYTES_TAKEN));
    }
    metrics.incWriteTime(figures.get(Figure.WRITE_NANOS));
    TaskMetrics task = context.taskMetrics();
    task.incPeakExecutionMemory(figures.get(Figure.PEAK_MEMORY));
    // Spark's bypass writer counts its temporary files as writing.
    if (settings.sparkWouldSpill(figures.get(Figure.RECORDS_TAKEN), figures.get(Figure.BYTES_TAKEN))
        && !SortShuffleWriter.shouldBypassMergeSort(engine.settings.conf, handle.dependency())) {
      task.incMemoryBytesSpilled(figures.get(Figure.MEMORY_BYTES_SPILLED));
      task.incDiskBytesSpilled(figures.get(Figure.DISK_BYTES_SPILLED));
    }
  }

  @Override
  public Option<MapStatus> stop(boolean success) {
    return Option.apply(success ? status : null);
  }

  @Override
  public long[] getPartitionLengths() {
    return lengths;
  }
}
