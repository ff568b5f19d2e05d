import static java.nio.charset.StandardCharsets.UTF_8;

import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.BatchBuilder;
import org.cutdeck.Dependency;
import org.cutdeck.Manager;
import org.cutdeck.MapWriter;
import org.cutdeck.Reader;
import org.cutdeck.Selection;
import org.cutdeck.ShuffleHandle;

/** Counts its arguments in two partitions. */
public final class Hello {
  public static void main(String[] arguments) {
    Dependency words = Dependency.ofBytes(2, Dependency.VARIABLE, Dependency.NONE)
        .partitionBy(Dependency.Partitioner.HASH)
        .aggregateBy(Dependency.Aggregator.COUNT);
    try (Manager manager = new Manager()) {
      ShuffleHandle handle = manager.registerShuffle(0, 1, words);

      BatchBuilder builder = new BatchBuilder(words);
      for (String word : arguments) {
        builder.add(word.getBytes(UTF_8), new byte[0]);
      }
      try (MapWriter writer = manager.getWriter(handle, 0, 0)) {
        writer.write(builder.take());
        manager.commitMapStatus(writer.commit());
      }

      BatchBuffer buffer = BatchBuffer.direct();
      for (int partition = 0; partition < 2; partition++) {
        try (Reader reader = manager.openReader(handle, Selection.partitions(partition, partition + 1))) {
          for (Batch batch; (batch = reader.next(buffer)) != null; ) {
            for (int i = 0; i < batch.count(); i++) {
              long count = batch.values().data().getLong(batch.values().start(i));
              System.out.println(new String(batch.keys().get(i), UTF_8) + " " + count);
            }
          }
        }
      }
      manager.unregisterShuffle(handle);
    }
  }
}
