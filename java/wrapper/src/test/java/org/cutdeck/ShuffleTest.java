package org.cutdeck;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import java.util.zip.Adler32;
import org.cutdeck.Figures.Figure;
import org.junit.Test;

public class ShuffleTest extends Fixture {
  @Test
  public void recordsCrossProcessesAsBytes() {
    List<String> records = numbered(30_000);
    ShuffleHandle handle = ShuffleHandle.of(manager.registerShuffle(7, 2, HASHED).toBytes());
    assertEquals(Arrays.asList(7, 2, 4), Arrays.asList(handle.shuffleId(), handle.maps(), handle.partitions()));
    assertEquals(ShuffleHandle.WriterKind.BYPASS, handle.writer());
    for (int map = 0; map < 2; map++) {
      Batch batch = batch(HASHED, records.subList(map * 15_000, (map + 1) * 15_000));
      MapStatus status = MapStatus.of(runMap(handle, map, Long.MAX_VALUE - map, batch).toBytes());
      assertEquals(Long.MAX_VALUE - map, status.mapId());
      assertEquals(map, status.mapIndex());
      assertEquals(Manager.Outcome.WON, manager.commitMapStatus(status));
      long rounded = manager.mapBytes(handle, Selection.partitions(0, 4).ofMaps(map, map + 1))[0];
      assertTrue(status.size() <= rounded && rounded < status.size() * 1.2);
    }
    List<String> read = new ArrayList<>();
    for (int partition = 0; partition < 4; partition++) {
      byte[] blocks = manager.planRead(handle, Selection.partition(partition));
      BatchBuffer buffer = partition % 2 == 0 ? BatchBuffer.direct() : BatchBuffer.onHeap();
      read.addAll(drain(manager.openBlockReader(handle, blocks, TaskOptions.DEFAULT), buffer));
    }
    assertEquals(sorted(records), sorted(read));
    assertEquals(4, manager.partitionBytes(handle, Selection.partitions(0, 4)).length);
    assertEquals(30_000, manager.figures().get(Figure.RECORDS_READ));
    assertEquals(64 << 20, manager.memoryBudget());
    assertEquals(0, manager.memoryReserved());
    manager.unregisterShuffle(handle);
    assertThrows(CutdeckException.NotFound.class, () -> manager.missingMaps(handle));
  }

  @Test
  public void mapOrderPutsARemoteMapBeforeALocalOne() throws IOException {
    Map<String, String> settings = new HashMap<>();
    settings.put("spark.local.dir", folder.newFolder().getPath());
    settings.put("spark.cutdeck.server.address", "127.0.0.1:0");
    ShuffleHandle handle = manager.registerShuffle(0, 2, HASHED);
    try (Manager remote = new Manager(settings); MapWriter writer = remote.getWriter(handle, 0, 0)) {
      writer.write(batch(HASHED, Arrays.asList("key=remote")));
      manager.commitMapStatus(writer.commit());
      manager.commitMapStatus(runMap(handle, 1, 1, batch(HASHED, Arrays.asList("key=local"))));
      assertEquals(Arrays.asList("key=local", "key=remote"), readAll(handle, TaskOptions.DEFAULT));
      assertEquals(Arrays.asList("key=remote", "key=local"), readAll(handle, TaskOptions.DEFAULT.mapOrder()));
    }
  }

  @Test
  public void fixedWidthsComeFromThePositionOfAHeapBuffer() {
    ByteBuffer numbers = ByteBuffer.allocate(40).order(ByteOrder.nativeOrder());
    numbers.asLongBuffer().put(new long[] {99, 98, 5, -3, 5});
    numbers.getLong();
    Column column = Column.fixed(numbers, 8);
    Dependency sums = Dependency.ofBytes(1, 8, 8).partitionBy(Dependency.Partitioner.HASH)
        .keyFields(new KeyField(0, KeyField.Type.INT64).descending())
        .orderBy(Dependency.Ordering.KEY).aggregateBy(Dependency.Aggregator.SUM_INT64)
        .with(Dependency.Flag.MAP_SIDE_COMBINE);
    ShuffleHandle handle = shuffle(sums, new Batch(4, column, column).skip(1));
    assertEquals(ShuffleHandle.WriterKind.SORT, handle.writer());
    try (Reader reader = manager.openReader(handle, Selection.partition(0))) {
      Batch batch = reader.next(BatchBuffer.direct());
      long[] found = new long[batch.count()];
      batch.values().data().asLongBuffer().get(found);
      assertArrayEquals(new long[] {10, -3}, found);
      assertNull(reader.next(BatchBuffer.direct()));
      assertTrue(reader.isDone());
    }
  }

  @Test
  public void batchesOfAnySizeShareOneHeapArray() {
    List<String> records = numbered(600);
    Batch whole = batch(HASHED, records);
    Batch rest = new Batch(whole.count(), onHeap(whole.keys(), 600), onHeap(whole.values(), 600));
    ShuffleHandle handle = manager.registerShuffle(0, 1, HASHED);
    try (MapWriter writer = manager.getWriter(handle, 0, 0)) {
      for (int count : new int[] {0, 1, 2, 40, 57, 100, 400}) {
        rest = rest.skip(writer.write(new Batch(count, rest.keys(), rest.values())));
      }
      manager.commitMapStatus(writer.commit());
    }
    assertEquals(sorted(records), sorted(readAll(handle, TaskOptions.DEFAULT)));
  }

  private static Column onHeap(Column direct, int count) {
    ByteBuffer copy = ByteBuffer.allocate(3 + direct.start(count));
    Column.range(copy, 3, copy.capacity()).put(direct.data());
    int[] offsets = IntStream.rangeClosed(0, count).map(direct::start).toArray();
    return Column.variable(Column.range(copy, 3, copy.capacity()), offsets);
  }

  @Test
  public void callbacksOrderAndCombine() {
    Comparator<byte[]> longestFirst = (left, right) -> right.length - left.length;
    TaskOptions options = TaskOptions.DEFAULT.comparator(longestFirst).combiner(new TaskOptions.Combiner() {
      @Override public byte[] create(byte[] value) {
        return bytes("<" + Cutdeck.text(value));
      }

      @Override public byte[] mergeValue(byte[] combined, byte[] value) {
        String added = Cutdeck.text(value);
        return bytes(Cutdeck.text(combined) + added + (value.length > 1 ? added : ""));
      }

      @Override public byte[] mergeCombined(byte[] earlier, byte[] later) {
        return bytes(Cutdeck.text(earlier) + Cutdeck.text(later).substring(1));
      }
    });
    Dependency ranged = TEXT.orderBy(Dependency.Ordering.HOST).aggregateBy(Dependency.Aggregator.HOST)
        .partitionByRanges(batch(HASHED, Arrays.asList("a=", "bb=", "ccc=")), longestFirst);
    ShuffleHandle handle = manager.registerShuffle(0, 1, ranged);
    // Both arguments and results outgrow the memory that they pass through.
    String big = String.join("", Collections.nCopies(4096, "x"));
    try (MapWriter writer = manager.getWriter(handle, 0, 0, options)) {
      writer.write(batch(ranged, Arrays.asList("a=1", "ccc=2", "a=3", "bb=4", "bb=" + big, big + "=5")));
      manager.commitMapStatus(writer.commit());
    }
    assertEquals(Arrays.asList(big + "=<5", "ccc=<2", "bb=<4" + big + big, "a=<13"), readAll(handle, options));
  }

  @Test
  public void aLostOutputIsNamedAndRunAgain() throws IOException {
    ShuffleHandle handle = manager.registerShuffle(3, 2, HASHED);
    MapStatus status = runMap(handle, 1, 1L << 40, batch(HASHED, numbered(50)));
    manager.commitMapStatus(status);
    assertArrayEquals(new int[] {0}, manager.missingMaps(handle));
    assertThrows(CutdeckException.MissingMapOutput.class, () -> readAll(handle, TaskOptions.DEFAULT));
    try (Stream<Path> files = Files.walk(Paths.get(status.location()))) {
      for (Path file : files.filter(path -> path.toString().endsWith(".data")).collect(Collectors.toList())) {
        Files.delete(file);
      }
    }
    CutdeckException.FetchFailed lost = assertThrows(CutdeckException.FetchFailed.class,
        () -> drain(manager.openReader(handle, Selection.partition(2).ofMaps(1, 2)), BatchBuffer.onHeap()));
    assertEquals(Arrays.<Object>asList(status.location(), 3, 1L << 40, 1, 2),
        Arrays.<Object>asList(lost.location, lost.shuffleId, lost.mapId, lost.mapIndex, lost.partition));
    assertTrue(manager.reportLostOutput(handle, lost.mapId));
    assertFalse(manager.reportLostOutput(handle, lost.mapId));
    MapStatus rerun = runMap(handle, 1, 5, batch(HASHED, numbered(51)));
    assertEquals(Manager.Outcome.RERUN_READERS, manager.commitMapStatus(rerun));
    // A late report spares the rerun, but not a map that was never lost.
    manager.commitMapStatus(runMap(handle, 0, 6, batch(HASHED, numbered(51))));
    assertEquals(1, manager.reportLostLocation(handle, rerun.location()));
    assertArrayEquals(new int[] {0}, manager.missingMaps(handle));
  }

  @Test
  public void anOutputWriterAsksForMemoryAndADecoderReadsItsFile() throws IOException {
    List<String> records = numbered(200_000);
    Path data = folder.getRoot().toPath().resolve("data");
    OutputFiles files = new OutputFiles(data, data.resolveSibling("spill"), 0, false);
    OutputWriter.Summary summary;
    try (OutputWriter writer = manager.openOutputWriter(HASHED, files, TaskOptions.DEFAULT.hostMemory())) {
      Batch rest = batch(HASHED, records);
      rest = rest.skip(writer.write(rest));
      long granted = writer.memoryNeeded();
      assertThrows(CutdeckException.InvalidState.class, () -> writer.finish(true));
      writer.grant(granted);
      assertEquals(granted, writer.spill());
      while ((rest = rest.skip(writer.write(rest))).count() > 0) {
        writer.grant(writer.memoryNeeded());
      }
      summary = writer.finish(true);
      assertEquals(1, writer.figures().get(Figure.SPILLS));
    }
    byte[] stored = Files.readAllBytes(data);
    assertEquals(stored.length, Arrays.stream(summary.lengths).sum());
    Adler32 checksum = new Adler32();
    checksum.update(stored, 0, (int) summary.lengths[0]);
    assertEquals(checksum.getValue(), summary.checksums[0]);
    try (Decoder decoder = manager.openDecoder(HASHED)) {
      assertThrows(CutdeckException.InvalidState.class, decoder::lastPartition);
      decoder.expect(0, 4, stored.length);
      assertEquals(sorted(records), sorted(decode(decoder, ByteBuffer.wrap(stored))));
      assertEquals(3, decoder.lastPartition());
      ByteBuffer first = ByteBuffer.wrap(stored, 0, (int) summary.lengths[0]);
      assertThrows(CutdeckException.InvalidState.class, () -> decoder.feed(first));
      decoder.expect(0, 1, Decoder.UNKNOWN_LENGTH);
      decode(decoder, first.duplicate());
      assertEquals(0, decoder.lastPartition());
      decoder.expect(0, 4, Decoder.UNKNOWN_LENGTH);
      assertThrows(CutdeckException.Corrupt.class, () -> decode(decoder, first));
    }
  }

  @Test
  public void aLenientBudgetAdmitsARecordThatAStrictOneRefuses() {
    Batch huge = new BatchBuilder(HASHED).add(bytes("k"), new byte[32 << 20]).take();
    assertThrows(CutdeckException.OutOfMemory.class, () -> shuffle(HASHED, huge));
    manager.close();
    Map<String, String> settings = new HashMap<>();
    settings.put("spark.local.dir", folder.getRoot().getPath());
    settings.put("spark.cutdeck.memory.budget", "4m");
    settings.put("spark.cutdeck.memory.strict", "false");
    manager = new Manager(settings);
    assertEquals(records(huge), readAll(shuffle(HASHED, huge), TaskOptions.DEFAULT));
    assertEquals(0, manager.memoryReserved());
  }

  @Test
  public void theLogReachesAListener() {
    List<String> lines = new CopyOnWriteArrayList<>();
    Cutdeck.logTo(Cutdeck.LogLevel.INFO, (level, target, message) -> lines.add(level + " " + message));
    manager.registerShuffle(4711, 1, HASHED);
    Cutdeck.logTo(Cutdeck.LogLevel.OFF, (level, target, message) -> lines.add("off"));
    manager.registerShuffle(4712, 1, HASHED);
    assertEquals(lines.toString(), 1, lines.size());
    assertTrue(lines.get(0), lines.get(0).startsWith("INFO") && lines.get(0).contains("4711"));
  }

  private static List<String> decode(Decoder decoder, ByteBuffer block) {
    List<String> records = new ArrayList<>();
    BatchBuffer buffer = BatchBuffer.onHeap();
    do {
      if (block.hasRemaining()) {
        decoder.feed(block);
      } else {
        decoder.endBlock();
      }
      for (Batch batch; (batch = decoder.next(buffer)) != null; ) {
        records.addAll(records(batch));
      }
    } while (!decoder.isDone());
    return records;
  }
}
