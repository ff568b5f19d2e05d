package org.apache.spark.shuffle.cutdeck;

import java.util.Collections;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.util.LongAccumulator;
import org.cutdeck.Cutdeck;
import org.cutdeck.CutdeckException;
import org.cutdeck.Manager;
import org.cutdeck.Task;
import scala.Option;

/**
 * The native manager that a process's tasks share. The first task starts it, since Spark's encryption key is
 * not available when the shuffle manager is made.
 */
final class Engine {
  private static final long KILL_CHECK_MILLIS = 100;

  final Settings settings;
  final CutdeckSource source = new CutdeckSource();
  private final ScheduledThreadPoolExecutor killWatcher = new ScheduledThreadPoolExecutor(1, work -> {
    Thread thread = new Thread(work, "cutdeck-kill-watcher");
    thread.setDaemon(true);
    return thread;
  });
  private volatile Manager manager;
  /** A second manager for reading samples back, so that the metrics do not count those as shuffle reads. */
  private Manager samplingManager;
  private TaskSettings taskSettings;

  Engine(Settings settings) {
    this.settings = settings;
    killWatcher.setRemoveOnCancelPolicy(true);
  }

  /** Opens and closes a manager, so that bad options fail on the driver and not in every task. */
  void checkOptions() {
    open(settings.nativeOptions()).close();
  }

  Manager managerIfStarted() {
    return manager;
  }

  /** If the library cannot be loaded here, the driver learns of it and keeps later jobs from cutdeck. */
  void startForTask(LongAccumulator loadFailures) {
    try {
      manager();
    } catch (CutdeckException.LibraryUnavailable unavailable) {
      loadFailures.add(1);
      throw new IllegalStateException("this executor cannot load cutdeck, so later jobs run Spark's own code. To start "
          + "that way, set " + Settings.ENABLED + "=false. " + unavailable.getMessage(), unavailable);
    }
  }

  synchronized Manager manager() {
    if (manager == null) {
      Map<String, String> options = settings.nativeOptions();
      Option<byte[]> key = SparkEnv.get().securityManager().getIOEncryptionKey();
      if (key.isDefined()) {
        StringBuilder hex = new StringBuilder();
        for (byte part : key.get()) {
          hex.append(String.format("%02x", part));
        }
        options.put(Settings.PREFIX + "encryption.key", hex.toString());
      }
      samplingManager = open(options);
      manager = open(options);
      source.show(manager);
    }
    return manager;
  }

  synchronized Manager samplingManager() {
    manager();
    return samplingManager;
  }

  synchronized TaskSettings taskSettings() {
    if (taskSettings == null) {
      taskSettings = new TaskSettings(settings);
    }
    return taskSettings;
  }

  /** Cancels a long native call if Spark kills its task, which Spark shows only by a flag. */
  Future<?> cancelOnKill(TaskContext context, Task task) {
    return killWatcher.scheduleWithFixedDelay(() -> {
      if (context.isInterrupted()) {
        task.cancel();
      }
    }, KILL_CHECK_MILLIS, KILL_CHECK_MILLIS, TimeUnit.MILLISECONDS);
  }

  synchronized void close() {
    killWatcher.shutdownNow();
    source.close();
    if (manager != null) {
      manager.close();
      samplingManager.close();
    }
  }

  private Manager open(Map<String, String> options) {
    Cutdeck.load(settings.libraryPath(), Collections.singletonList(settings.libraryDir()));
    return new Manager(options);
  }
}
