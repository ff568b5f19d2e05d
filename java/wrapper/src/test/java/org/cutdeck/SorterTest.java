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
