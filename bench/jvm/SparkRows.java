package cutdeck.bench;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.PartitionIdPassthrough;
import org.apache.spark.SparkEnv;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.RecordBinaryComparator;
import org.apache.spark.sql.execution.UnsafeExternalRowSorter;
import org.apache.spark.sql.execution.UnsafeRowSerializer;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.hash.Murmur3_x86_32;
import org.apache.spark.util.MutablePair;
import org.apache.spark.util.collection.unsafe.sort.PrefixComparators;
import scala.Product2;
import scala.collection.Iterator;

/** A SQL exchange: the key is the partition id, and the value one reused row. */
final class SparkRows extends SparkRecords {
    private static final byte[] NO_KEY = {};
    private static final int SQL_HASH_SEED = 42;

    private final int fields;
    private final Integer[] ids;
    private final boolean roundRobin;
    /** From a record to its partition, or null if the table gives it. */
    private final IntUnaryOperator placer;

    SparkRows(Request load, Table table) {
        super(
                table,
                new PartitionIdPassthrough(load.number("partitions")),
                new UnsafeRowSerializer(load.number("fields"), null));
        fields = load.number("fields");
        ids = IntStream.range(0, partitioner.numPartitions()).boxed().toArray(Integer[]::new);
        roundRobin = load.text("partitioner").equals("round-robin");
        placer =
                switch (load.text("partitioner")) {
                    case "hash" -> record -> Math.floorMod(Murmur3_x86_32.hashLong(key(record), SQL_HASH_SEED), ids.length);
                    case "range" -> {
                        long[] bounds = IntStream.range(0, ids.length - 1).mapToLong(this::key).sorted().toArray();
                        yield record -> range(Arrays.binarySearch(bounds, key(record)));
                    }
                    default -> null;
                };
    }

    private long key(int record) {
        return word(table.data, table.start(record) + UnsafeRow.calculateBitSetWidthInBytes(fields));
    }

    @Override
    void fill(MutablePair<Object, Object> pair, int record) {
        UnsafeRow row = pair._2() == null ? new UnsafeRow(fields) : (UnsafeRow) pair._2();
        long offset = (long) Platform.BYTE_ARRAY_OFFSET + table.start(record);
        row.pointTo(table.data, offset, table.length(record));
        pair.update(ids[placer == null ? table.partitions[record] : placer.applyAsInt(record)], row);
    }

    @Override
    Iterator<Object> input(int map) {
        if (!roundRobin) {
            return super.input(map);
        }
        MutablePair<Object, Object> pair = new MutablePair<>();
        int[] dealt = {map};
        return sorted(super.input(map).map(each -> (UnsafeRow) ((Product2<?, ?>) each)._2()))
                .map(row -> pair.update(ids[dealt[0]++ % ids.length], row));
    }

    /** As Spark SQL does before a round-robin exchange, so that a rerun places each row as before. */
    private Iterator<InternalRow> sorted(Iterator<UnsafeRow> rows) {
        StructType schema = new StructType();
        for (int field = 0; field < fields; field++) {
            schema = schema.add("field" + field, DataTypes.LongType);
        }
        UnsafeExternalRowSorter.PrefixComputer hashes =
                new UnsafeExternalRowSorter.PrefixComputer() {
                    private final Prefix prefix = new Prefix();

                    @Override
                    public Prefix computePrefix(InternalRow row) {
                        prefix.value = row.hashCode();
                        return prefix;
                    }
                };
        long pageSize = SparkEnv.get().memoryManager().pageSizeBytes();
        try {
            return UnsafeExternalRowSorter.createWithRecordComparator(
                            schema, RecordBinaryComparator::new, PrefixComparators.LONG, hashes, pageSize, false)
                    .sort(rows);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    void consume(Product2<Object, Object> pair, Tally tally) {
        UnsafeRow row = (UnsafeRow) pair._2();
        long end = row.getBaseOffset() + row.getSizeInBytes();
        tally.add(Platform.getLong(row.getBaseObject(), end - Long.BYTES));
        if (tally.checking) {
            tally.check(NO_KEY, row.getBytes());
        }
    }
}
