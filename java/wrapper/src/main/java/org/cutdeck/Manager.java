package org.cutdeck;

import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A process's memory budget, directories and threads and, on the driver, its record of map outputs.
 * Thread-safe. Its open tasks keep working after it is closed. Once they are closed too, the output of the
 * shuffles that it registered is deleted: at once in the default temporary directory, and elsewhere after
 * spark.cutdeck.lease. With spark.cutdeck.keepOutput, it stays until it is unregistered.
 */
public final class Manager extends NativeObject {
  /** The result of {@link Manager#commitMapStatus}. */
  public enum Outcome {
    /** Readers will get this attempt's output. */
    WON,
    /** Another attempt of the same map was committed first, and readers keep getting that one. */
    SUPERSEDED,
    /**
     * Readers will get this output, but it differs from the lost one that some were already given: run every reader
     * again.
     */
    RERUN_READERS
  }

  public Manager() {
    this(Collections.emptyMap());
  }

  /** docs/options.md lists the settings. */
  public Manager(Map<String, String> settings) {
    super(open(settings));
  }

  private static long open(Map<String, String> settings) {
    try (Options options = Options.of(settings)) {
      return options.call(Manager::create);
    }
  }

  public long memoryBudget() {
    return call(Manager::memory)[0];
  }

  /** The part of the budget that tasks hold now. */
  public long memoryReserved() {
    return call(Manager::memory)[1];
  }

  /** The figures summed over every task so far. */
  public Figures figures() {
    return new Figures(call(Manager::figures));
  }

  /** The URL of the block server that serves this manager's output, or empty text if there is none. */
  public String serverUrl() {
    return Cutdeck.text(call(Manager::serverUrl));
  }

  /** On the driver: names the block servers that later shuffles push to. None turns push-merge off. */
  public void setMergers(List<String> urls) {
    run(self -> setMergers(self, Cutdeck.utf8(String.join(",", urls))));
  }

  /** On the driver, once the maps have ended: stops pushes, and counts the partitions with a merged block. */
  public int finalizeMerge(ShuffleHandle handle) {
    return call(self -> finalizeMerge(self, handle.bytes));
  }

  /** On the driver: registers a shuffle of {@code maps} map tasks. */
  public ShuffleHandle registerShuffle(int shuffleId, int maps, Dependency dependency) {
    return ShuffleHandle.of(call(self -> dependency.lend(lent -> register(self, shuffleId, maps, lent))));
  }

  /** Removes a shuffle's files and, on the driver, its statuses. Safe to repeat. */
  public void unregisterShuffle(ShuffleHandle handle) {
    run(self -> unregister(self, handle.bytes));
  }

  public MapWriter getWriter(ShuffleHandle handle, int mapIndex, long mapId) {
    return getWriter(handle, mapIndex, mapId, TaskOptions.DEFAULT);
  }

  /** In any process. The index is the map's place in its stage; the id names this attempt. */
  public MapWriter getWriter(ShuffleHandle handle, int mapIndex, long mapId, TaskOptions options) {
    Callbacks callbacks = new Callbacks(options);
    long writer = callbacks.open(task -> call(self -> getWriter(self, handle.bytes, mapIndex, mapId, task)));
    return new MapWriter(writer, callbacks, handle);
  }

  /** On the driver. The first status for a map index wins until it is reported lost. */
  public Outcome commitMapStatus(MapStatus status) {
    return Outcome.values()[call(self -> commitStatus(self, status.bytes)) - 1];
  }

  /** Forgets one attempt's output. Returns false if it was already forgotten or replaced. */
  public boolean reportLostOutput(ShuffleHandle handle, long mapId) {
    return call(self -> lostOutput(self, handle.bytes, mapId)) > 0;
  }

  /**
   * Forgets the shuffle's outputs at a location, and returns how many. A report may be late, so outputs
   * committed there after an earlier loss are kept, until {@link #reportLostOutput} removes one of those. If
   * the host never calls that, they are kept only until a reader is given them.
   */
  public int reportLostLocation(ShuffleHandle handle, String location) {
    return call(self -> lostLocation(self, handle.bytes, Cutdeck.utf8(location)));
  }

  /** The indexes of the maps that have no output, and so must run. */
  public int[] missingMaps(ShuffleHandle handle) {
    return call(self -> missingMaps(self, handle.bytes, handle.maps()));
  }

  /** The stored bytes of each selected partition, rounded up by about a tenth at most. */
  public long[] partitionBytes(ShuffleHandle handle, Selection of) {
    return sizes(handle, of, false, of.partitionCount(handle));
  }

  /** The stored bytes of each selected map, rounded up by about a tenth at most. */
  public long[] mapBytes(ShuffleHandle handle, Selection of) {
    return sizes(handle, of, true, of.mapCount(handle));
  }

  private long[] sizes(ShuffleHandle handle, Selection of, boolean byMap, int count) {
    return call(self ->
        sizes(self, handle.bytes, of.startMap, of.endMap, of.startPartition, of.endPartition, byMap, count));
  }

  public Reader openReader(ShuffleHandle handle, Selection of) {
    return openReader(handle, of, TaskOptions.DEFAULT);
  }

  /** On the driver: opens a reader that sees exactly one attempt of each selected map. */
  public Reader openReader(ShuffleHandle handle, Selection of, TaskOptions options) {
    Callbacks callbacks = new Callbacks(options);
    long reader = callbacks.open(task -> call(self ->
        openReader(self, handle.bytes, of.startMap, of.endMap, of.startPartition, of.endPartition, task)));
    return new Reader(reader, callbacks);
  }

  /** On the driver: lists the blocks that a reducer in another process gives {@link #openBlockReader}. */
  public byte[] planRead(ShuffleHandle handle, Selection of) {
    return call(self -> planRead(self, handle.bytes, of.startMap, of.endMap, of.startPartition, of.endPartition));
  }

  /** In any process: opens a reader of the blocks that {@link #planRead} listed. */
  public Reader openBlockReader(ShuffleHandle handle, byte[] blocks, TaskOptions options) {
    Objects.requireNonNull(blocks);
    Callbacks callbacks = new Callbacks(options);
    long reader = callbacks.open(task -> call(self -> openBlockReader(self, handle.bytes, blocks, task)));
    return new Reader(reader, callbacks);
  }

  /** Opens a writer of files that the host names and commits, as Spark does. Nothing is registered. */
  public OutputWriter openOutputWriter(Dependency dependency, OutputFiles files, TaskOptions options) {
    Callbacks callbacks = new Callbacks(options);
    long writer = callbacks.open(task -> call(self -> dependency.lend(lent ->
        openOutputWriter(self, lent, files.data, files.spill, files.mapIndex, files.rowChecksum, task))));
    return new OutputWriter(writer, callbacks, dependency);
  }

  /** Opens a decoder of blocks that were written with this dependency, and this manager's key if any. */
  public Decoder openDecoder(Dependency dependency) {
    return new Decoder(call(self -> dependency.lend(lent -> openDecoder(self, lent))));
  }

  /**
   * Opens a sorter, for a dependency of bytes or rows with an ordering or an aggregator.
   *
   * @param spill must not exist, or be empty. It is used if the sorter spills, and unlinked as soon as
   *     it is open. With null, spills go to the manager's directories.
   */
  public Sorter openSorter(Dependency dependency, Path spill, TaskOptions options) {
    byte[] path = Cutdeck.utf8(spill == null ? "" : spill.toString());
    Callbacks callbacks = new Callbacks(options);
    long sorter = callbacks.open(task -> call(self -> dependency.lend(lent -> openSorter(self, lent, path, task))));
    return new Sorter(sorter, callbacks, dependency);
  }

  private static native long create(long options);

  private static native long[] memory(long self);

  private static native long[] figures(long self);

  private static native byte[] serverUrl(long self);

  private static native void setMergers(long self, byte[] urls);

  private static native int finalizeMerge(long self, byte[] handle);

  private static native byte[] register(long self, int shuffleId, int maps, long dependency);

  private static native void unregister(long self, byte[] handle);

  private static native long getWriter(long self, byte[] handle, int mapIndex, long mapId, long options);

  private static native int commitStatus(long self, byte[] status);

  private static native int lostOutput(long self, byte[] handle, long mapId);

  private static native int lostLocation(long self, byte[] handle, byte[] location);

  private static native int[] missingMaps(long self, byte[] handle, int maps);

  private static native long[] sizes(
      long self, byte[] handle, int startMap, int endMap, int start, int end, boolean byMap, int count);

  private static native long openReader(
      long self, byte[] handle, int startMap, int endMap, int start, int end, long options);

  private static native byte[] planRead(long self, byte[] handle, int startMap, int endMap, int start, int end);

  private static native long openBlockReader(long self, byte[] handle, byte[] blocks, long options);

  private static native long openOutputWriter(
      long self, long dependency, byte[] data, byte[] spill, int mapIndex, boolean rowChecksum, long options);

  private static native long openDecoder(long self, long dependency);

  private static native long openSorter(long self, long dependency, byte[] spill, long options);

  @Override
  native void free(long self);
}
