package org.apache.spark.shuffle.cutdeck;

import org.apache.spark.MapOutputTracker;
import org.apache.spark.MapSizesByExecutorId;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.ShuffleBlockBatchId;
import org.apache.spark.storage.ShuffleBlockChunkId;
import org.apache.spark.storage.ShuffleBlockId;
import scala.Tuple2;
import scala.Tuple3;
import scala.collection.Iterator;
import scala.collection.Seq;

/** The blocks that one reader must fetch, found as Spark's own manager finds them. */
final class Blocks {
  final Iterator<Tuple2<BlockManagerId, Seq<Tuple3<BlockId, Object, Object>>>> byAddress;
  /** Whether adjacent blocks of a map may be fetched as one. */
  final boolean batchable;

  Blocks(CutdeckShuffleHandle<?, ?, ?> handle, int startMap, int endMap, int start, int end, TaskContext context) {
    MapOutputTracker tracker = SparkEnv.get().mapOutputTracker();
    boolean wanted = SortShuffleManager.canUseBatchFetch(start, end, context);
    if (handle.dependency().isShuffleMergeFinalizedMarked()) {
      MapSizesByExecutorId merged =
          tracker.getPushBasedShuffleMapSizesByExecutorId(handle.shuffleId(), startMap, endMap, start, end);
      byAddress = merged.iter();
      batchable = wanted && merged.enableBatchFetch();
    } else {
      byAddress = tracker.getMapSizesByExecutorId(handle.shuffleId(), startMap, endMap, start, end);
      batchable = wanted;
    }
  }

  static int startPartition(BlockId id) {
    if (id instanceof ShuffleBlockBatchId) {
      return ((ShuffleBlockBatchId) id).startReduceId();
    }
    return id instanceof ShuffleBlockId ? ((ShuffleBlockId) id).reduceId() : ((ShuffleBlockChunkId) id).reduceId();
  }

  /**
   * The exclusive end of the block's partitions. Spark batches only blocks that are not empty, so the last partition
   * has records, by which the decoder detects a block that was cut short.
   */
  static int endPartition(BlockId id) {
    return id instanceof ShuffleBlockBatchId ? ((ShuffleBlockBatchId) id).endReduceId() : startPartition(id) + 1;
  }
}
