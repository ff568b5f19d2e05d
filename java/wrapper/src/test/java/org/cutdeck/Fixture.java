package org.cutdeck;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.rules.TemporaryFolder;

/** A manager in a temporary folder, and records as "key=value" text. */
public abstract class Fixture {
  static final Dependency TEXT = Dependency.ofBytes(4, Dependency.VARIABLE, Dependency.VARIABLE);
  static final Dependency HASHED = TEXT.partitionBy(Dependency.Partitioner.HASH);

  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  Manager manager;

  @Before
  public void openManager() throws IOException {
    Map<String, String> settings = new HashMap<>();
    settings.put("spark.local.dir", folder.newFolder("local dir").getPath());
    settings.put("spark.cutdeck.memory.budget", "64m");
    manager = new Manager(settings);
  }

  @After
  public void closeManager() {
    manager.close();
  }

  static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static Batch batch(Dependency dependency, List<String> records) {
    BatchBuilder builder = new BatchBuilder(dependency);
    for (String record : records) {
      String[] parts = record.split("=", -1);
      builder.add(bytes(parts[0]), bytes(parts[1]));
    }
    return builder.take();
  }

  static List<String> records(Batch batch) {
    List<String> records = new ArrayList<>();
    for (int at = 0; at < batch.count(); at++) {
      records.add(Cutdeck.text(batch.keys().get(at)) + "=" + Cutdeck.text(batch.values().get(at)));
    }
    return records;
  }

  static List<String> numbered(int count) {
    List<String> records = new ArrayList<>();
    for (int at = 0; at < count; at++) {
      records.add("k\u00e9y" + at + "=" + Integer.toHexString(at * 0x9E3779B1));
    }
    return records;
  }

  MapStatus runMap(ShuffleHandle handle, int index, long id, Batch batch) {
    try (MapWriter writer = manager.getWriter(handle, index, id)) {
      writer.write(batch);
      return writer.commit();
    }
  }

  ShuffleHandle shuffle(Dependency dependency, Batch batch) {
    ShuffleHandle handle = manager.registerShuffle(0, 1, dependency);
    manager.commitMapStatus(runMap(handle, 0, 0, batch));
    return handle;
  }

  static List<String> drain(Reader reader, BatchBuffer buffer) {
    try (Reader open = reader) {
      List<String> records = new ArrayList<>();
      for (Batch batch; (batch = open.next(buffer)) != null; ) {
        records.addAll(records(batch));
      }
      return records;
    }
  }

  List<String> readAll(ShuffleHandle handle, TaskOptions options) {
    Selection all = Selection.partitions(0, handle.partitions());
    return drain(manager.openReader(handle, all, options), BatchBuffer.direct());
  }

  static List<String> sorted(List<String> records) {
    List<String> copy = new ArrayList<>(records);
    copy.sort(null);
    return copy;
  }
}
