package org.apache.spark.shuffle.cutdeck;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.apache.spark.internal.config.ConfigEntry$;
import org.apache.spark.network.util.JavaUtils;
import org.apache.spark.unsafe.types.UTF8String;
import scala.Tuple2;

/** Spark's configuration, as far as the plugin and the library need it. */
final class Settings {
  static final String PREFIX = "spark.cutdeck.";
  static final String ENABLED = PREFIX + "enabled";
  private static final String LIBRARY_PATH = PREFIX + "library.path";
  private static final String LIBRARY_DIR = PREFIX + "library.dir";
  /** The library's options that a user may set. The others are for parts that Spark has itself. */
  private static final List<String> PASSED_ON =
      Arrays.asList(PREFIX + "codec", PREFIX + "memory.budget", PREFIX + "threads");
  /** Spark's settings that the library reads under the same key. */
  private static final List<String> SHARED = Arrays.asList(
      "spark.shuffle.compress", "spark.shuffle.checksum.enabled", "spark.shuffle.checksum.algorithm",
      "spark.shuffle.sync");
  private static final List<String> LOCAL_STORAGE = Arrays.asList(
      "org.apache.spark.shuffle.sort.io.LocalDiskShuffleDataIO",
      "org.apache.spark.shuffle.KubernetesLocalDiskShuffleDataIO");
  private static final String SQL_EXTENSIONS = "spark.sql.extensions";
  private static final String SPARKS_CIPHER = "AES/CTR/NoPadding";
  private static final long MIB = 1 << 20;

  final SparkConf conf;
  private final boolean isDriver;

  /** Uses only parts of Spark that every release has, since the version is not checked yet. */
  Settings(SparkConf conf, boolean isDriver) {
    this.conf = conf;
    this.isDriver = isDriver;
  }

  /** One of Spark's settings as Spark reads it: with its default, units, older names and references. */
  String text(String key) {
    return conf.get(ConfigEntry$.MODULE$.findEntry(key)).toString().trim();
  }

  boolean isOn(String key) {
    return Boolean.parseBoolean(text(key));
  }

  long number(String key) {
    return Long.parseLong(text(key));
  }

  /**
   * Adds a class to spark.sql.extensions, which every session reads. PySpark 3.5 would not load a service file.
   */
  void addSqlExtension(String name) {
    String others = conf.get(SQL_EXTENSIONS, "").trim();
    if (!others.contains(name)) {
      conf.set(SQL_EXTENSIONS, others.isEmpty() ? name : others + "," + name);
    }
  }

  String libraryPath() {
    return conf.get(LIBRARY_PATH, null);
  }

  String libraryDir() {
    return conf.get(LIBRARY_DIR, null);
  }

  /** The reason to stay off if some setting can be honoured only by Spark's own code, or else null. */
  Fallback obstacle() {
    if (!LOCAL_STORAGE.contains(text("spark.shuffle.sort.io.plugin.class"))) {
      return Fallback.STORAGE_PLUGIN;
    }
    if (compresses() && !Arrays.asList("lz4", "lzf", "snappy", "zstd").contains(sparksCodec())) {
      return Fallback.CUSTOM_CODEC;
    }
    boolean otherCipher = !text("spark.io.crypto.cipher.transformation").equalsIgnoreCase(SPARKS_CIPHER);
    return otherCipher && isOn("spark.io.encryption.enabled") ? Fallback.CUSTOM_CIPHER : null;
  }

  /**
   * A session may turn cutdeck on and off. Executors never see its other settings, so those are refused, as are
   * unknown keys. Nothing is refused while cutdeck is off.
   */
  boolean isEnabled(Map<String, String> session) {
    String enabled = session.getOrDefault(ENABLED, conf.get(ENABLED, "true")).trim();
    if (enabled.equalsIgnoreCase("false")) {
      return false;
    }
    if (!enabled.equalsIgnoreCase("true")) {
      throw new IllegalArgumentException(ENABLED + " must be true or false, not \"" + enabled + "\"");
    }
    for (Tuple2<String, String> setting : conf.getAllWithPrefix(PREFIX)) {
      refuseIfUnknown(PREFIX + setting._1(), "");
    }
    session.forEach((key, value) -> {
      if (!key.equals(ENABLED) && !value.equals(conf.get(key, null))) {
        String undo = ". To undo it, run RESET " + key;
        refuseIfUnknown(key, undo);
        throw new IllegalArgumentException(key + " cannot be set in a running session; only " + ENABLED + " can" + undo);
      }
    });
    return true;
  }

  private static void refuseIfUnknown(String key, String advice) {
    List<String> known = new ArrayList<>(Arrays.asList(ENABLED, LIBRARY_PATH, LIBRARY_DIR));
    known.addAll(PASSED_ON);
    if (!known.contains(key)) {
      UTF8String typed = UTF8String.fromString(key);
      String nearest =
          Collections.min(known, Comparator.comparing(name -> typed.levenshteinDistance(UTF8String.fromString(name))));
      throw new IllegalArgumentException(key + " is not a setting of cutdeck in Spark. The nearest is " + nearest + advice);
    }
  }

  Map<String, String> nativeOptions() {
    Map<String, String> options = new HashMap<>();
    // Tasks fill every core already.
    options.put(PREFIX + "threads", "0");
    // As Spark's own files: the shuffle service may run as another user.
    options.put(PREFIX + "file.mode", "666");
    options.put(PREFIX + "memory.budget", Long.toString(defaultBudget()));
    // Spark's own writer takes any number of tasks and any record that fits the heap.
    options.put(PREFIX + "memory.strict", "false");
    if (compresses() && sparksCodec().equals("zstd")) {
      options.put(PREFIX + "codec", "columnar-zstd");
    }
    PASSED_ON.stream().filter(conf::contains).forEach(key -> options.put(key, conf.get(key)));
    SHARED.forEach(key -> options.put(key, text(key)));
    putNearest(options, "spark.io.compression.zstd.level", -7, 22);
    putNearest(options, "spark.shuffle.sort.bypassMergeThreshold", 0, Integer.MAX_VALUE);
    putNearest(options, "spark.shuffle.spill.numElementsForceSpillThreshold", 1, Long.MAX_VALUE);
    return options;
  }

  /** Spark takes any number for these, such as -1 for "never", where the library has bounds. */
  private void putNearest(Map<String, String> options, String key, long least, long most) {
    options.put(key, Long.toString(Math.max(least, Math.min(most, number(key)))));
  }

  boolean compresses() {
    return isOn("spark.shuffle.compress");
  }

  String sparksCodec() {
    String name = text("spark.io.compression.codec");
    return name.replaceFirst("^org\\.apache\\.spark\\.io\\.(\\w+)CompressionCodec$", "$1").toLowerCase(Locale.ROOT);
  }

  /** Native memory lies outside Spark's pools, in the container's overhead. */
  private long defaultBudget() {
    String role = isDriver ? "spark.driver." : "spark.executor.";
    long least = bytes(role + "minMemoryOverhead", 384 * MIB);
    // Spark sets this for PySpark on Kubernetes. YARN sizes its containers without it.
    boolean onYarn = conf.get("spark.master", "").equals("yarn");
    double usual = onYarn ? 0.1 : conf.getDouble("spark.kubernetes.memoryOverheadFactor", 0.1);
    double factor = conf.getDouble(role + "memoryOverheadFactor", usual);
    long overhead = bytes(role + "memoryOverhead", Math.max(least, (long) (factor * Runtime.getRuntime().maxMemory())));
    return Math.max(16 * MIB, overhead / 4);
  }

  /** For settings whose plain numbers are MiB. */
  private long bytes(String key, long otherwise) {
    return conf.contains(key) ? JavaUtils.byteStringAsMb(conf.get(key)) * MIB : otherwise;
  }
}
