package org.apache.spark.shuffle.cutdeck;

import java.nio.file.Path;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.util.TaskCompletionListener;
import org.cutdeck.Batch;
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
  private AlternatingBuffers buffers = new AlternatingBuffers();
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
    } catch (CutdeckException failure) {
      throw Failures.ofTask(failure, context);
    } finally {
      watch.cancel(false);
    }
    updateMetrics(sorter.figures());
  }

  private void updateMetrics(Figures figures) {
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
    Batch batch;
    try {
      batch = sorter.next(buffers.free());
    } catch (CutdeckException failure) {
      throw Failures.ofTask(failure, context);
    }
    buffers.swap();
    if (batch == null) {
      release();
    }
    return batch;
  }

  /**
   * Frees everything once no more records are wanted. Spark keeps every sorter as a listener until the task ends, and
   * there may be thousands.
   */
  void release() {
    released = true;
    sorter.close();
    buffers = null;
  }

  /** A thread that feeds Python can outlive its task. It then gets an error, and never a short result. */
  @Override
  public void onTaskCompletion(TaskContext ended) {
    sorter.close();
  }
}
