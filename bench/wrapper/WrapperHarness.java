package cutdeck.bench;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.Column;
import org.cutdeck.Dependency;
import org.cutdeck.Manager;
import org.cutdeck.MapStatus;
import org.cutdeck.MapWriter;
import org.cutdeck.Reader;
import org.cutdeck.Selection;
import org.cutdeck.ShuffleHandle;

/** Times cutdeck through its Java wrapper. As in the C host, the rows wait in memory as batches. */
public final class WrapperHarness extends Harness {
    private static final int BATCH_RECORDS = 4096;
    private static final byte[] NO_KEY = {};

    private final ThreadLocal<BatchBuffer> buffers = ThreadLocal.withInitial(BatchBuffer::direct);
    private Manager manager;
    private Dependency dependency;
    private Batch[][] maps;
    private ShuffleHandle handle;
    private int shuffles;

    public static void main(String[] arguments) {
        new WrapperHarness().serve();
    }

    @Override
    protected void open(Request load, Table table) {
        Map<String, String> options = load.options();
        options.put("spark.local.dir", load.text("directory"));
        manager = new Manager(options);
        dependency = Dependency.ofRows(load.number("partitions"), load.number("fields"));
        maps = new Batch[load.number("maps")][];
        for (int map = 0; map < maps.length; map++) {
            int first = table.first(map);
            int end = table.first(map + 1);
            maps[map] = new Batch[(end - first + BATCH_RECORDS - 1) / BATCH_RECORDS];
            Arrays.setAll(maps[map], index -> batch(table, first + index * BATCH_RECORDS, end));
        }
    }

    private static Batch batch(Table table, int first, int mapEnd) {
        int count = Math.min(BATCH_RECORDS, mapEnd - first);
        int[] offsets = new int[count + 1];
        for (int i = 0; i < count; i++) {
            offsets[i + 1] = offsets[i] + table.length(first + i);
        }
        ByteBuffer rows = ByteBuffer.allocateDirect(offsets[count]);
        for (int i = 0; i < count; i++) {
            rows.put(offsets[i], table.data, table.start(first + i), table.length(first + i));
        }
        int[] partitions = Arrays.copyOfRange(table.partitions, first, first + count);
        return new Batch(count, Column.NONE, Column.variable(rows, offsets), partitions);
    }

    @Override
    protected void register() {
        handle = manager.registerShuffle(shuffles++, maps.length, dependency);
    }

    @Override
    protected long map(int index) {
        try (MapWriter writer = manager.getWriter(handle, index, index)) {
            for (Batch batch : maps[index]) {
                writer.write(batch);
            }
            MapStatus status = writer.commit();
            manager.commitMapStatus(status);
            return status.size();
        }
    }

    @Override
    protected void reduce(int partition, Tally tally) {
        BatchBuffer buffer = buffers.get();
        try (Reader reader = manager.openReader(handle, Selection.partition(partition))) {
            for (Batch batch; (batch = reader.next(buffer)) != null; ) {
                count(batch, tally);
            }
        }
    }

    private static void count(Batch batch, Tally tally) {
        Column rows = batch.values();
        ByteBuffer data = rows.data();
        for (int i = 0; i < batch.count(); i++) {
            tally.add(data.getLong(rows.end(i) - Long.BYTES));
        }
        for (int i = 0; tally.checking && i < batch.count(); i++) {
            tally.check(NO_KEY, rows.get(i));
        }
    }

    @Override
    protected void unregister() {
        manager.unregisterShuffle(handle);
    }

    @Override
    protected void close() {
        manager.close();
        maps = null;
    }
}
