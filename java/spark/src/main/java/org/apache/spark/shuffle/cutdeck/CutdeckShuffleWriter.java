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

/** Writes one map's output: cutdeck fills a temporary file, and Spark's resolver commits it. */
final class CutdeckShuffleWriter<K, V> extends ShuffleWriter<K, V> {
  private static final TaskOptions BOOKED = TaskOptions.DEFAULT.hostMemory();

  private final Engine engine;
  private final IndexShuffleBlockResolver resolver;
  private final CutdeckShuffleHandle<K, V, ?> handle;
  private final long mapId;
  private final TaskContext context;
  private final ShuffleWriteMetricsReporter metrics;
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
      // If another attempt committed first, this puts that one's lengths in the array.
      resolver.writeMetadataFileAndCommit(handle.shuffleId(), mapId, summary.lengths, summary.checksums, data);
      metrics.incWriteTime(System.nanoTime() - start);
      lengths = summary.lengths;
      metrics.incBytesWritten(Arrays.stream(lengths).sum());
      status = SparkVersions.mapStatus(blocks.shuffleServerId(), lengths, mapId, summary.rowChecksum);
    } catch (CutdeckException.Io failure) {
      throw new IOException(failure.getMessage(), failure);
    } catch (CutdeckException.Cancelled cancelled) {
      context.killTaskIfInterrupted();
      throw cancelled;
    } finally {
      if (status == null) {
        data.delete();
      }
    }
  }

  private OutputWriter.Summary fill(OutputFiles files, Iterator<Product2<K, V>> records) {
    OutputWriter writer = engine.manager().openOutputWriter(handle.layout(), files, BOOKED);
    BookedWriter booked = new BookedWriter(context, writer, engine.taskSettings().spillThreshold);
    try {
      Staging staging = new Staging(!handle.holdsRows(), batch -> send(booked, batch));
      ShuffleDependency<K, V, ?> dependency = handle.dependency();
      if (handle.holdsRows()) {
        Records.copyRows(records, dependency.partitioner(), staging);
      } else {
        Records.serialize(records, dependency.partitioner(), dependency.serializer(), staging);
      }
      staging.send();
      OutputWriter.Summary summary = finish(booked);
      report(writer.figures());
      return summary;
    } finally {
      booked.close();
    }
  }

  private void send(BookedWriter booked, Batch batch) {
    context.killTaskIfInterrupted();
    booked.write(batch);
    metrics.incRecordsWritten(batch.count());
  }

  private OutputWriter.Summary finish(BookedWriter booked) {
    context.killTaskIfInterrupted();
    // With no spills to merge, the work is bounded by memory, and short.
    boolean spilled = booked.writer.figures().get(Figure.SPILLS) > 0;
    Future<?> watch = spilled ? engine.cancelOnKill(context, booked.writer) : null;
    try {
      return booked.finish(engine.taskSettings().checksums);
    } finally {
      if (watch != null) {
        watch.cancel(false);
      }
    }
  }

  private void report(Figures figures) {
    if (handle.holdsRows() && figures.get(Figure.RECORDS_TAKEN) > 0) {
      SqlInternals.addDataSize(handle.dependency().serializer(), figures.get(Figure.BYTES_TAKEN));
    }
    metrics.incWriteTime(figures.get(Figure.WRITE_NANOS));
    TaskMetrics task = context.taskMetrics();
    task.incMemoryBytesSpilled(figures.get(Figure.MEMORY_BYTES_SPILLED));
    task.incDiskBytesSpilled(figures.get(Figure.DISK_BYTES_SPILLED));
    task.incPeakExecutionMemory(figures.get(Figure.PEAK_MEMORY));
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
