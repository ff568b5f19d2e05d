package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.io.InputStream;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.SerializerManager;
import org.apache.spark.shuffle.BlockStoreShuffleReader;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.storage.BlockId;
import org.apache.spark.util.CompletionIterator;
import org.cutdeck.BatchBuffer;
import scala.Option;
import scala.collection.Iterator;

/** Reads an RDD shuffle with Spark's own reader, which deserializes, combines and sorts. Only the decoding is ours. */
final class SerializedReader extends SerializerManager {
  private final BlockDecoder decoder;
  private final BatchBuffer buffer = BatchBuffer.onHeap();

  private SerializedReader(SparkEnv spark, BlockDecoder decoder) {
    super(spark.serializer(), spark.conf(), Option.empty());
    this.decoder = decoder;
  }

  static <K, C> ShuffleReader<K, C> open(Engine engine, CutdeckShuffleHandle<K, ?, C> handle, Blocks blocks,
      TaskContext context, ShuffleReadMetricsReporter metrics) {
    SparkEnv spark = SparkEnv.get();
    SerializedReader streams =
        new SerializedReader(spark, new BlockDecoder(engine.manager(), handle.layout(), context));
    ShuffleReader<K, C> reader = new BlockStoreShuffleReader<>(handle, blocks.byAddress, context, metrics, streams,
        spark.blockManager(), spark.mapOutputTracker(), blocks.batchable);
    return () -> finishing(reader.read(), streams.decoder);
  }

  private static <T> Iterator<T> finishing(Iterator<T> records, BlockDecoder decoder) {
    return new CompletionIterator<T, Iterator<T>>(records) {
      @Override
      public void completion() {
        decoder.finish();
      }
    };
  }

  @Override
  public InputStream wrapStream(BlockId id, InputStream stored) {
    decoder.begin(id, stored);
    return new RecordStream(() -> decoder.next(buffer), true) {
      @Override
      public void close() throws IOException {
        stored.close();
      }
    };
  }
}
