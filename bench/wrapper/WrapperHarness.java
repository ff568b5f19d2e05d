package cutdeck.bench;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.Set;
import java.util.function.IntUnaryOperator;
import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.Column;
import org.cutdeck.Dependency;
import org.cutdeck.KeyField;
import org.cutdeck.Manager;
import org.cutdeck.MapStatus;
import org.cutdeck.MapWriter;
import org.cutdeck.Reader;
import org.cutdeck.Selection;
import org.cutdeck.ShuffleHandle;
import org.cutdeck.TaskOptions;

/** Times cutdeck through its Java wrapper. As in the C host, the records wait in memory as batches. */
public final class WrapperHarness extends Harness {
    private static final TaskOptions.Combiner SUM =
            new TaskOptions.Combiner() {
                @Override
                public byte[] create(byte[] value) {
                    return value;
                }

                @Override
                public byte[] mergeValue(byte[] combined, byte[] value) {
                    ByteBuffer total = ByteBuffer.wrap(combined).order(LITTLE_ENDIAN);
                    total.putLong(0, total.getLong(0) + ByteBuffer.wrap(value).order(LITTLE_ENDIAN).getLong(0));
                    return combined;
                }

                @Override
                public byte[] mergeCombined(byte[] earlier, byte[] later) {
                    return mergeValue(earlier, later);
                }
            };

    private final ThreadLocal<BatchBuffer> buffers = ThreadLocal.withInitial(BatchBuffer::direct);
    private Manager manager;
    private Dependency dependency;
    private TaskOptions task;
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
        Part keys = new Part(table, load.number("key"), table::start, table::keyLength);
        Part values =
                new Part(
                        table,
                        load.number("value"),
                        record -> table.start(record) + table.keyLength(record),
                        record -> table.length(record) - table.keyLength(record));
        describe(load);
        int bounds = dependency.partitions() - 1;
        switch (load.text("partitioner")) {
            case "hash" -> dependency = dependency.partitionBy(Dependency.Partitioner.HASH);
            case "round-robin" -> dependency = dependency.partitionBy(Dependency.Partitioner.ROUND_ROBIN);
            case "range" -> {
                Batch samples = new Batch(bounds, keys.column(0, bounds), values.column(0, bounds));
                dependency =
                        task == TaskOptions.DEFAULT
                                ? dependency.partitionByRanges(samples)
                                : dependency.partitionByRanges(samples, Arrays::compareUnsigned);
            }
            default -> {}
        }
        boolean given = load.text("partitioner").equals("given");
        int size = load.number("batch");
        maps = new Batch[load.number("maps")][];
        for (int map = 0; map < maps.length; map++) {
            maps[map] = new Batch[(table.first(map + 1) - table.first(map) + size - 1) / size];
            for (int index = 0; index < maps[map].length; index++) {
                int first = table.first(map) + index * size;
                int end = Math.min(first + size, table.first(map + 1));
                int[] partitions = given ? Arrays.copyOfRange(table.partitions, first, end) : null;
                maps[map][index] = new Batch(end - first, keys.column(first, end), values.column(first, end), partitions);
            }
        }
    }

    private void describe(Request load) {
        int partitions = load.number("partitions");
        boolean rows = load.number("key") == 0;
        boolean callbacks = load.number("callbacks") == 1;
        task = TaskOptions.DEFAULT;
        dependency =
                rows
                        ? Dependency.ofRows(partitions, load.number("fields"))
                        : Dependency.ofBytes(partitions, width(load.number("key")), width(load.number("value")));
        if (rows && Set.of("hash", "range").contains(load.text("partitioner"))) {
            dependency = dependency.keyFields(new KeyField(0, KeyField.Type.INT64));
        }
        if (load.number("relocatable") == 0) {
            dependency = dependency.with(Dependency.Flag.NOT_RELOCATABLE);
        }
        switch (load.text("operation")) {
            case "sort" -> {
                dependency = dependency.orderBy(callbacks ? Dependency.Ordering.HOST : Dependency.Ordering.KEY);
                task = callbacks ? task.comparator(Arrays::compareUnsigned) : task;
            }
            case "count" -> combineBy(Dependency.Aggregator.COUNT);
            case "sum" -> {
                combineBy(callbacks ? Dependency.Aggregator.HOST : Dependency.Aggregator.SUM_INT64);
                task = callbacks ? task.combiner(SUM) : task;
            }
            default -> {}
        }
    }

    private void combineBy(Dependency.Aggregator aggregator) {
        dependency = dependency.aggregateBy(aggregator).with(Dependency.Flag.MAP_SIDE_COMBINE);
    }

    private static int width(int setting) {
        return setting < 0 ? Dependency.VARIABLE : setting == 0 ? Dependency.NONE : setting;
    }

    /** All the keys, or all the values, in a direct buffer. */
    private static final class Part {
        private final int width;
        private final int[] offsets;
        private final ByteBuffer data;

        Part(Table table, int width, IntUnaryOperator start, IntUnaryOperator length) {
            int records = table.partitions.length;
            this.width = width;
            offsets = new int[records + 1];
            for (int i = 0; i < records; i++) {
                offsets[i + 1] = offsets[i] + length.applyAsInt(i);
            }
            data = ByteBuffer.allocateDirect(offsets[records]);
            for (int i = 0; i < records; i++) {
                data.put(offsets[i], table.data, start.applyAsInt(i), length.applyAsInt(i));
            }
        }

        Column column(int first, int end) {
            if (width < 0) {
                return Column.variable(data, Arrays.copyOfRange(offsets, first, end + 1));
            }
            return width == 0 ? Column.NONE : Column.fixed(data.slice(offsets[first], (end - first) * width), width);
        }
    }

    @Override
    protected void register() {
        handle = manager.registerShuffle(shuffles++, maps.length, dependency);
    }

    @Override
    protected long map(int index) {
        try (MapWriter writer = manager.getWriter(handle, index, index, task)) {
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
        try (Reader reader = manager.openReader(handle, Selection.partition(partition), task)) {
            for (Batch batch; (batch = reader.next(buffer)) != null; ) {
                count(batch, tally);
            }
        }
    }

    private static void count(Batch batch, Tally tally) {
        Column values = batch.values();
        ByteBuffer data = values.data();
        for (int i = 0; i < batch.count(); i++) {
            tally.add(data.getLong(values.end(i) - Long.BYTES));
        }
        for (int i = 0; tally.checking && i < batch.count(); i++) {
            tally.check(batch.keys().get(i), values.get(i));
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
