package org.cutdeck;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.cutdeck.Figures.Figure;
import org.junit.Test;

public class NetworkTest extends Fixture {
  private Manager server() throws IOException {
    Map<String, String> settings = new HashMap<>();
    settings.put("spark.local.dir", folder.newFolder().getPath());
    settings.put("spark.cutdeck.server.address", "127.0.0.1:0");
    return new Manager(settings);
  }

  @Test(timeout = 120_000)
  public void aWokenReaderTakesMergedBlocks() throws Exception {
    List<String> records = numbered(5000);
    assertEquals("", manager.serverUrl());
    try (Manager worker = server(); Manager merger = server()) {
      manager.setMergers(Collections.singletonList(merger.serverUrl()));
      ShuffleHandle handle = manager.registerShuffle(0, 2, HASHED);
      for (int map = 0; map < 2; map++) {
        try (MapWriter writer = worker.getWriter(handle, map, map)) {
          writer.write(batch(HASHED, records.subList(map * 2500, (map + 1) * 2500)));
          MapStatus status = writer.commit();
          assertEquals(worker.serverUrl(), status.location());
          manager.commitMapStatus(status);
        }
      }
      assertEquals(4, manager.finalizeMerge(handle));

      List<String> read = new ArrayList<>();
      try (Reader reader = manager.openReader(handle, Selection.partitions(0, 4))) {
        Semaphore woken = new Semaphore(0);
        reader.setWaker(() -> {
          assertThrows(CutdeckException.InvalidState.class, reader::close);
          woken.release();
        });
        while (!reader.isDone()) {
          Batch batch = reader.next(BatchBuffer.onHeap());
          if (batch != null) {
            read.addAll(records(batch));
          } else if (reader.wouldBlock()) {
            woken.acquire();
          }
        }
        assertTrue(reader.figures().get(Figure.MERGED_BLOCKS_READ) > 0);
        assertEquals(0, reader.figures().get(Figure.MERGED_CORRUPTIONS));
      }
      assertEquals(sorted(records), sorted(read));
      manager.unregisterShuffle(handle);
    }
  }
}
