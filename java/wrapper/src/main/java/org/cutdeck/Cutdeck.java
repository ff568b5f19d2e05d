package org.cutdeck;

import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/** What belongs to the whole process: the native library and its log. Start with {@link Manager}. */
public final class Cutdeck {
  /** Receives log lines on any thread, perhaps on several at once. It must not call cutdeck. */
  public interface LogListener {
    void log(LogLevel level, String target, String message);
  }

  /** How much to log. Each level includes those before it. */
  public enum LogLevel { OFF, ERROR, WARN, INFO, DEBUG }

  private Cutdeck() {}

  /**
   * Loads the native library, unless that was done before. Every class calls this itself. The
   * system property {@code cutdeck.library.path} names a file to use instead of the jar's copy, and
   * {@code cutdeck.library.dir} a directory to unpack that copy in.
   *
   * @throws CutdeckException.LibraryUnavailable with the cause, from the first and every later call
   */
  public static void load() {
    Loader.load(null, Collections.emptyList());
  }

  /** As {@link #load()}, with a file to use (or null), and directories to try unpacking in first. */
  public static void load(String path, List<String> directories) {
    Loader.load(path, directories);
  }

  /** The native library's version, such as {@code 1.1.0}. */
  public static String version() {
    load();
    int version = version0();
    return version / 1_000_000 + "." + version / 1000 % 1000 + "." + version % 1000;
  }

  /** Sends log lines up to a level to a listener, in place of any earlier one. */
  public static void logTo(LogLevel level, LogListener listener) {
    changeLog(() -> logTo0(level.ordinal(), Objects.requireNonNull(listener)));
  }

  /** Sends log lines to standard error, filtered by the environment variable CUTDECK_LOG. */
  public static void logToStderr() {
    changeLog(Cutdeck::logToStderr0);
  }

  /** Changing the listener waits for running listeners, so a listener that tried it would deadlock, and is refused. */
  private static void changeLog(Runnable change) {
    load();
    NativeObject.refuseIfCalledOut();
    synchronized (Cutdeck.class) {
      change.run();
    }
  }

  static byte[] utf8(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String text(byte[] utf8) {
    return new String(utf8, StandardCharsets.UTF_8);
  }

  /** Called by the glue. */
  private static void deliver(LogListener listener, int level, byte[] target, byte[] message) {
    LogLevel[] levels = LogLevel.values();
    NativeObject.callOut(() -> listener.log(levels[Math.min(level, levels.length - 1)], text(target), text(message)));
  }

  static native int version0();

  private static native void logTo0(int level, LogListener listener);

  private static native void logToStderr0();
}
