package org.cutdeck;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import org.junit.Test;

public class SorterTest extends Fixture {
  private static final Dependency ONE =
      Dependency.ofBytes(1, Dependency.VARIABLE, Dependency.VARIABLE).partitionBy(Dependency.Partitioner.HASH);
  private static final Dependency SORTED = ONE.orderBy(Dependency.Ordering.KEY);

  private byte[] block(List<String> records) throws IOException {
    Path data = folder.newFile().toPath();
    OutputFiles files = new OutputFiles(data, folder.newFile().toPath(), 0, false);
    try (OutputWriter writer = manager.openOutputWriter(ONE, files, TaskOptions.DEFAULT)) {
      writer.write(batch(ONE, records));
      writer.finish(false);
    }
    return Files.readAllBytes(data);
  }

  private List<String> sortedBy(Comparator<byte[]> comparator, List<String> input) {
    Dependency hosted = ONE.orderBy(Dependency.Ordering.HOST);
    try (Sorter sorter = manager.openSorter(hosted, null, TaskOptions.DEFAULT.comparator(comparator))) {
      sorter.write(batch(hosted, input.subList(0, input.size() / 3)));
      sorter.spill();
      sorter.write(batch(hosted, input.subList(input.size() / 3, input.size())));
      sorter.finish();
      List<String> found = new ArrayList<>();
      BatchBuffer buffer = BatchBuffer.onHeap();
      for (Batch batch = sorter.next(buffer); batch != null; batch = sorter.next(buffer)) {
        found.addAll(records(batch));
      }
      return found;
    }
  }

  @Test
  public void aComparatorSortsStablyWithKeysOfAnySizeAndLosesNothingIfItIsNoOrder() {
    Random random = new Random(1);
    List<String> input = new ArrayList<>();
    for (int number = 0; number < 20_000; number++) {
      // Some pairs fill the glue's window alone, and together the keys overflow its cache.
      int length = random.nextInt(number % 1000 == 0 ? 300_000 : number % 20 == 0 ? 3000 : 40);
      input.add(new String(new char[length]).replace('\0', 'k') + "=" + number);
    }
    List<String> due = new ArrayList<>(input);
    due.sort(Comparator.comparing(record -> -record.indexOf('=')));
    assertTrue(due.equals(sortedBy((left, right) -> right.length - left.length, input)));

    List<String> found = sortedBy((left, right) -> random.nextInt(3) - 1, input);
    found.sort(null);
    due.sort(null);
    assertTrue(due.equals(found));
  }

  @Test
  public void recordsAndBlocksComeBackInOrder() throws IOException {
    List<String> input = numbered(100_000);
    byte[] block = block(input.subList(10, input.size()));
    ByteBuffer direct = ByteBuffer.allocateDirect(block.length).put(block);
    List<String> due = new ArrayList<>(input);
    due.sort(Comparator.comparing(record -> record.split("=")[0]));
    for (boolean hostMemory : new boolean[] {false, true}) {
      ByteBuffer bytes = hostMemory ? (ByteBuffer) ((Buffer) direct).flip() : ByteBuffer.wrap(block);
      Path spill = hostMemory ? folder.getRoot().toPath().resolve("spill") : null;
      TaskOptions options = hostMemory ? TaskOptions.DEFAULT.hostMemory() : TaskOptions.DEFAULT;
      try (Sorter sorter = manager.openSorter(SORTED, spill, options)) {
        assertEquals(10, sorter.write(batch(SORTED, input.subList(0, 10))));
        sorter.expect(0, 1, block.length);
        for (sorter.feed(bytes); bytes.hasRemaining(); sorter.feed(bytes)) {
          sorter.spill();
        }
        while (!sorter.endBlock()) {
          sorter.spill();
        }
        sorter.finish();
        List<String> found = new ArrayList<>();
        BatchBuffer buffer = BatchBuffer.onHeap();
        for (Batch batch = sorter.next(buffer); batch != null; batch = sorter.next(buffer)) {
          found.addAll(records(batch));
        }
        assertTrue(sorter.isDone());
        assertEquals(due, found);
        assertEquals(hostMemory, sorter.figures().get(Figures.Figure.SPILLS) > 0);
        assertEquals(0, sorter.memoryReserved());
      }
    }
  }

  @Test
  public void aCutBlockAndACancelEachEndTheSorter() throws IOException {
    byte[] block = block(numbered(100));
    try (Sorter sorter = manager.openSorter(SORTED, null, TaskOptions.DEFAULT)) {
      sorter.expect(0, 1, Decoder.UNKNOWN_LENGTH);
      sorter.feed(ByteBuffer.wrap(block, 0, block.length - 1));
      assertThrows(CutdeckException.Corrupt.class, sorter::endBlock);
      assertThrows(CutdeckException.Corrupt.class, () -> sorter.next(BatchBuffer.onHeap()));
      assertFalse(sorter.isDone());
    }
    try (Sorter sorter = manager.openSorter(SORTED, null, TaskOptions.DEFAULT)) {
      sorter.cancel();
      assertThrows(CutdeckException.Cancelled.class, sorter::finish);
      assertEquals(0, manager.memoryReserved());
    }
  }
}
