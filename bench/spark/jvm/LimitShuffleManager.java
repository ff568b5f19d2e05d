package cutdeck.bench;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.unsafe.Platform;
import scala.Option;
import scala.Product2;
import scala.Tuple2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** The limit for any plugin: it copies SQL rows to memory and back, with no codec, disk or fetch. Local mode only. */
public final class LimitShuffleManager extends SortShuffleManager {
    private static final long BASE = Platform.BYTE_ARRAY_OFFSET;

    /** One map's rows for one partition, each after a word with its size and number of fields. */
    private static final class Block {
        byte[] bytes = {};
        int size;

        void add(UnsafeRow row) {
            int length = row.getSizeInBytes();
            if (size + 8 + length > bytes.length) {
                bytes = Arrays.copyOf(bytes, 2 * (size + 8 + length));
            }
            Platform.putInt(bytes, BASE + size, length);
            Platform.putInt(bytes, BASE + size + 4, row.numFields());
            row.writeToMemory(bytes, BASE + size + 8);
            size += 8 + length;
        }
    }

    private final Map<Integer, ConcurrentSkipListMap<Integer, Block[]>> shuffles = new ConcurrentHashMap<>();

    public LimitShuffleManager(SparkConf conf) {
        super(conf);
    }

    @Override
    public <K, V> ShuffleWriter<K, V> getWriter(
            ShuffleHandle handle, long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
        Partitioner partitioner = ((BaseShuffleHandle<?, ?, ?>) handle).dependency().partitioner();
        Block[] blocks = new Block[partitioner.numPartitions()];
        Arrays.setAll(blocks, partition -> new Block());
        shuffles.computeIfAbsent(handle.shuffleId(), id -> new ConcurrentSkipListMap<>()).put(context.partitionId(), blocks);
        return new ShuffleWriter<>() {
            @Override
            public void write(Iterator<Product2<K, V>> records) {
                long count = 0;
                for (; records.hasNext(); count++) {
                    Product2<K, V> record = records.next();
                    blocks[partitioner.getPartition(record._1())].add((UnsafeRow) record._2());
                }
                // Adaptive execution drops a stage's consumers if it reports no rows.
                metrics.incRecordsWritten(count);
                metrics.incBytesWritten(Arrays.stream(getPartitionLengths()).sum());
            }

            @Override
            public Option<MapStatus> stop(boolean success) {
                return Option.apply(
                        MapStatus.apply(SparkEnv.get().blockManager().shuffleServerId(), getPartitionLengths(), mapId, 0));
            }

            @Override
            public long[] getPartitionLengths() {
                return Arrays.stream(blocks).mapToLong(block -> block.size).toArray();
            }
        };
    }

    @Override
    public <K, C> ShuffleReader<K, C> getReader(ShuffleHandle handle, int startMap, int endMap, int start, int end,
            TaskContext context, ShuffleReadMetricsReporter metrics) {
        List<Block> blocks = new ArrayList<>();
        for (Block[] map : shuffles.get(handle.shuffleId()).subMap(startMap, endMap).values()) {
            Arrays.stream(map, start, end).filter(block -> block.size > 0).forEach(blocks::add);
        }
        return () -> new Rows<>(blocks);
    }

    @Override
    public boolean unregisterShuffle(int shuffleId) {
        return shuffles.remove(shuffleId) != null;
    }

    private static final class Rows<K, C> extends AbstractIterator<Product2<K, C>> {
        private final java.util.Iterator<Block> blocks;
        private final UnsafeRow row;
        private final Product2<K, C> pair;
        private Block block = new Block();
        private int at;

        @SuppressWarnings("unchecked")
        Rows(List<Block> all) {
            blocks = all.iterator();
            row = new UnsafeRow(all.isEmpty() ? 0 : Platform.getInt(all.get(0).bytes, BASE + 4));
            pair = (Product2<K, C>) new Tuple2<Object, Object>(0, row);
        }

        @Override
        public boolean hasNext() {
            return at < block.size || blocks.hasNext();
        }

        @Override
        public Product2<K, C> next() {
            if (at == block.size) {
                block = blocks.next();
                at = 0;
            }
            row.pointTo(block.bytes, BASE + at + 8, Platform.getInt(block.bytes, BASE + at));
            at += 8 + row.getSizeInBytes();
            return pair;
        }
    }
}
