package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.nio.file.Path;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.util.TaskCompletionListener;
import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.CutdeckException;
import org.cutdeck.Dependency;
import org.cutdeck.Figures;
import org.cutdeck.Figures.Figure;
import org.cutdeck.Sorter;
import org.cutdeck.TaskOptions;

/** A native sorter that lives no longer than its Spark task, stops when that is killed, and adds to its figures. */
final class TaskSorter implements TaskCompletionListener {
  private final Engine engine;
  private final TaskContext context;
  private final Sorter sorter;
  /** Used in turns, so that asking for more does not overwrite the record in hand. */
  private BatchBuffer filling = BatchBuffer.onHeap();
  private BatchBuffer inHand = BatchBuffer.onHeap();
  private volatile boolean released;
  long peakMemory;
  long spilledBytes;
  long nanos;

  TaskSorter(Engine engine, Dependency order, TaskContext context) {
    this.engine = engine;
    this.context = context;
    Path spill = SparkEnv.get().blockManager().diskBlockManager().createTempLocalBlock()._2().toPath();
    sorter = engine.manager().openSorter(order, spill, TaskOptions.DEFAULT);
    context.addTaskCompletionListener(this);
  }

  /** For records that come one at a time. */
  Staging staging(boolean hasKeys) {
    TaskSettings settings = engine.taskSettings();
    return new Staging(hasKeys, (batch, partitions) -> {
      sorter.write(batch);
      settings.spillIfOverThreshold(sorter);
    });
  }

  /** Sorts what {@code input} gives the sorter. */
  void sort(Consumer<Sorter> input) {
    Future<?> watch = engine.cancelOnKill(context, sorter);
    try {
      input.accept(sorter);
      sorter.finish();
    } catch (CutdeckException.Io failure) {
      Platform.throwException(new IOException(failure.getMessage(), failure));
    } catch (CutdeckException.Cancelled cancelled) {
      context.killTaskIfInterrupted();
      throw cancelled;
    } finally {
      watch.cancel(false);
    }
    report(sorter.figures());
  }

  private void report(Figures figures) {
    TaskMetrics task = context.taskMetrics();
    nanos = figures.get(Figure.READ_NANOS);
    peakMemory = figures.get(Figure.PEAK_MEMORY);
    task.incPeakExecutionMemory(peakMemory);
    long records = figures.get(Figure.RECORDS_TAKEN) + figures.get(Figure.RECORDS_READ);
    if (engine.taskSettings().sparkWouldSpill(records, figures.get(Figure.MEMORY_BYTES_SPILLED))) {
      spilledBytes = figures.get(Figure.MEMORY_BYTES_SPILLED);
      task.incMemoryBytesSpilled(spilledBytes);
      task.incDiskBytesSpilled(figures.get(Figure.DISK_BYTES_SPILLED));
    }
  }

  /** Null at the end. A batch stays valid until the second call after this one. */
  Batch next() {
    context.killTaskIfInterrupted();
    if (released) {
      return null;
    }
    BatchBuffer filled = filling;
    filling = inHand;
    inHand = filled;
    Batch batch = sorter.next(filled);
    if (batch == null) {
      release();
    }
    return batch;
  }

  /** For a host that wants no more records. A task may run thousands of sorters, and keeps their listeners. */
  void release() {
    released = true;
    sorter.close();
    filling = null;
    inHand = null;
  }

  /** A thread that feeds Python can outlive its task. It then gets an error, and never a short result. */
  @Override
  public void onTaskCompletion(TaskContext ended) {
    sorter.close();
  }
}
