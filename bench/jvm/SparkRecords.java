package cutdeck.bench;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Arrays;
import org.apache.spark.Aggregator;
import org.apache.spark.HashPartitioner;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.serializer.Serializer;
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

    SparkRecords(Table table, Partitioner partitioner, Serializer serializer) {
        this.table = table;
        this.partitioner = partitioner;
        this.serializer = serializer;
    }

    static SparkRecords of(Request load, Table table, SparkConf conf) {
        int partitions = load.number("partitions");
        return switch (load.text("operation")) {
            case "move", "sort" -> load.number("key") == 0 ? new SparkRows(load, table) : new Pairs(load, table, conf);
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

    Iterator<Object> input(int map) {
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

    /** The range of a key, from a binary search of distinct bounds. */
    static int range(int found) {
        return found < 0 ? -found - 1 : found;
    }

    static long word(byte[] bytes, int offset) {
        return Platform.getLong(bytes, (long) Platform.BYTE_ARRAY_OFFSET + offset);
    }

    private static byte[] bytes(long word) {
        byte[] bytes = new byte[Long.BYTES];
        Platform.putLong(bytes, Platform.BYTE_ARRAY_OFFSET, word);
        return bytes;
    }

    /** partitionBy, or repartitionAndSortWithinPartitions, on byte arrays. */
    private static final class Pairs extends SparkRecords {
        private final boolean sorted;

        Pairs(Request load, Table table, SparkConf conf) {
            super(table, new Placement(load, table), new KryoSerializer(conf));
            sorted = load.text("operation").equals("sort");
        }

        @Override
        Ordering<Object> ordering() {
            return sorted ? Ordering.comparatorToOrdering((a, b) -> Arrays.compareUnsigned((byte[]) a, (byte[]) b)) : null;
        }

        @Override
        void fill(MutablePair<Object, Object> pair, int record) {
            int start = table.start(record);
            int keyLength = table.keyLength(record);
            ((Placement) partitioner).given.get()[0] = table.partitions[record];
            pair.update(
                    copy(start, keyLength, pair._1()),
                    copy(start + keyLength, table.length(record) - keyLength, pair._2()));
        }

        private byte[] copy(int start, int length, Object last) {
            byte[] item = last instanceof byte[] old && old.length == length ? old : new byte[length];
            System.arraycopy(table.data, start, item, 0, length);
            return item;
        }

        @Override
        void consume(Product2<Object, Object> pair, Tally tally) {
            byte[] value = (byte[]) pair._2();
            tally.add(word(value, value.length - Long.BYTES));
            if (tally.checking) {
                tally.check((byte[]) pair._1(), value);
            }
        }
    }

    /** A key's range or, if there are no bounds, the partition that the table gives the thread's latest record. */
    @SuppressWarnings("serial")
    private static final class Placement extends Partitioner {
        final ThreadLocal<int[]> given = ThreadLocal.withInitial(() -> new int[1]);
        private final int partitions;
        private final byte[][] bounds;

        Placement(Request load, Table table) {
            partitions = load.number("partitions");
            bounds = new byte[load.text("partitioner").equals("range") ? partitions - 1 : 0][];
            Arrays.setAll(bounds, i -> Arrays.copyOfRange(table.data, table.start(i), table.start(i) + table.keyLength(i)));
            Arrays.sort(bounds, Arrays::compareUnsigned);
        }

        @Override
        public int numPartitions() {
            return partitions;
        }

        @Override
        public int getPartition(Object key) {
            return bounds.length == 0 ? given.get()[0] : range(Arrays.binarySearch(bounds, (byte[]) key, Arrays::compareUnsigned));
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
