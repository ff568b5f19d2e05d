package cutdeck.bench;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.spark.Aggregator;
import org.apache.spark.HashPartitioner;
import org.apache.spark.PartitionIdPassthrough;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.UnsafeRowSerializer;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.util.MutablePair;
import scala.Product2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;
import scala.math.Ordering;

/** A table's records as the objects that a Spark job would shuffle. */
abstract class SparkRecords {
    final Table table;
    final Partitioner partitioner;
    final Serializer serializer;

    private SparkRecords(Table table, Partitioner partitioner, Serializer serializer) {
        this.table = table;
        this.partitioner = partitioner;
        this.serializer = serializer;
    }

    static SparkRecords of(Request load, Table table, SparkConf conf) {
        int partitions = load.number("partitions");
        return switch (load.text("operation")) {
            case "move" -> new Rows(table, partitions, load.number("fields"));
            case "sort" -> new Sorted(table, partitions, load.number("key"), load.number("value"), conf);
            case "count" -> new Words(table, partitions, conf);
            case "sum" -> new Sums(table, partitions, conf);
            default -> throw new IllegalArgumentException(load.text("operation"));
        };
    }

    /** Makes `pair` the given record, reusing the objects that it holds where Spark allows. */
    abstract void fill(MutablePair<Object, Object> pair, int record);

    abstract void consume(Product2<Object, Object> pair, Tally tally);

    Ordering<Object> ordering() {
        return null;
    }

    Aggregator<Object, Object, Object> aggregator() {
        return null;
    }

    final Iterator<Object> input(int map) {
        return new AbstractIterator<>() {
            private final MutablePair<Object, Object> pair = new MutablePair<>();
            private final int end = table.first(map + 1);
            private int record = table.first(map);

            @Override
            public boolean hasNext() {
                return record < end;
            }

            @Override
            public Object next() {
                fill(pair, record++);
                return pair;
            }
        };
    }

    private static long word(byte[] bytes, int offset) {
        return Platform.getLong(bytes, (long) Platform.BYTE_ARRAY_OFFSET + offset);
    }

    private static byte[] bytes(long word) {
        byte[] bytes = new byte[Long.BYTES];
        Platform.putLong(bytes, Platform.BYTE_ARRAY_OFFSET, word);
        return bytes;
    }

    /** A SQL exchange: the key is the partition id, and the value one reused row. */
    private static final class Rows extends SparkRecords {
        private static final byte[] NO_KEY = {};

        private final int fields;
        private final Integer[] ids;

        Rows(Table table, int partitions, int fields) {
            super(table, new PartitionIdPassthrough(partitions), new UnsafeRowSerializer(fields, null));
            this.fields = fields;
            ids = IntStream.range(0, partitions).boxed().toArray(Integer[]::new);
        }

        @Override
        void fill(MutablePair<Object, Object> pair, int record) {
            UnsafeRow row = pair._2() == null ? new UnsafeRow(fields) : (UnsafeRow) pair._2();
            long offset = (long) Platform.BYTE_ARRAY_OFFSET + table.start(record);
            row.pointTo(table.data, offset, table.length(record));
            pair.update(ids[table.partitions[record]], row);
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

    /** repartitionAndSortWithinPartitions on byte arrays, in equal ranges of the first byte. */
    private static final class Sorted extends SparkRecords {
        private final int keyWidth;
        private final int valueWidth;

        Sorted(Table table, int partitions, int keyWidth, int valueWidth, SparkConf conf) {
            super(table, new FirstByteRanges(partitions), new KryoSerializer(conf));
            this.keyWidth = keyWidth;
            this.valueWidth = valueWidth;
        }

        @Override
        Ordering<Object> ordering() {
            return Ordering.comparatorToOrdering((a, b) -> Arrays.compareUnsigned((byte[]) a, (byte[]) b));
        }

        @Override
        void fill(MutablePair<Object, Object> pair, int record) {
            if (pair._1() == null) {
                pair.update(new byte[keyWidth], new byte[valueWidth]);
            }
            System.arraycopy(table.data, table.start(record), pair._1(), 0, keyWidth);
            System.arraycopy(table.data, table.start(record) + keyWidth, pair._2(), 0, valueWidth);
        }

        @Override
        void consume(Product2<Object, Object> pair, Tally tally) {
            byte[] value = (byte[]) pair._2();
            tally.add(word(value, valueWidth - Long.BYTES));
            if (tally.checking) {
                tally.check((byte[]) pair._1(), value);
            }
        }
    }

    private static final class FirstByteRanges extends Partitioner {
        private static final long serialVersionUID = 1;

        private final int partitions;

        FirstByteRanges(int partitions) {
            this.partitions = partitions;
        }

        @Override
        public int numPartitions() {
            return partitions;
        }

        @Override
        public int getPartition(Object key) {
            return Byte.toUnsignedInt(((byte[]) key)[0]) * partitions / 256;
        }
    }

    /** reduceByKey(_ + _) on longs. The table's hashes are the keys' hashCode. */
    private abstract static class Totals extends SparkRecords {
        Totals(Table table, int partitions, SparkConf conf) {
            super(table, new HashPartitioner(partitions), new KryoSerializer(conf));
        }

        abstract byte[] keyBytes(Object key);

        @Override
        Aggregator<Object, Object, Object> aggregator() {
            return new Aggregator<>(value -> value, Totals::add, Totals::add);
        }

        private static Object add(Object a, Object b) {
            return (Long) a + (Long) b;
        }

        @Override
        void consume(Product2<Object, Object> pair, Tally tally) {
            tally.add((Long) pair._2());
            if (tally.checking) {
                tally.check(keyBytes(pair._1()), bytes((Long) pair._2()));
            }
        }
    }

    private static final class Words extends Totals {
        Words(Table table, int partitions, SparkConf conf) {
            super(table, partitions, conf);
        }

        @Override
        void fill(MutablePair<Object, Object> pair, int record) {
            pair.update(new String(table.data, table.start(record), table.length(record), ISO_8859_1), 1L);
        }

        @Override
        byte[] keyBytes(Object key) {
            return ((String) key).getBytes(ISO_8859_1);
        }
    }

    private static final class Sums extends Totals {
        Sums(Table table, int partitions, SparkConf conf) {
            super(table, partitions, conf);
        }

        @Override
        void fill(MutablePair<Object, Object> pair, int record) {
            int start = table.start(record);
            pair.update(word(table.data, start), word(table.data, start + Long.BYTES));
        }

        @Override
        byte[] keyBytes(Object key) {
            return bytes((Long) key);
        }
    }
}
