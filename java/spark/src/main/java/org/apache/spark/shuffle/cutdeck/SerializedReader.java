package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.SerializerManager;
import org.apache.spark.shuffle.BlockStoreShuffleReader;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.storage.BlockId;
import org.apache.spark.util.CompletionIterator;
import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.Column;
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
    SerializedReader streams = new SerializedReader(spark, new BlockDecoder(engine, handle.layout(), context));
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
    return new Decoded(stored);
  }

  /** A block's keys and values in turns, as the serializer wrote them. */
  private final class Decoded extends InputStream {
    private final InputStream stored;
    private final Column[] columns = new Column[2];
    private final byte[][] arrays = new byte[2][];
    /** A batch has two items for each record. */
    private int items;
    private int nextItem;
    /** What is left of the current item. */
    private byte[] bytes;
    private int at;
    private int end;
    private boolean ended;

    Decoded(InputStream stored) {
      this.stored = stored;
    }

    private boolean hasBytes() throws IOException {
      while (at == end) {
        if (nextItem == items && !nextBatch()) {
          return false;
        }
        Column column = columns[nextItem & 1];
        bytes = arrays[nextItem & 1];
        at = column.start(nextItem >> 1);
        end = column.end(nextItem++ >> 1);
      }
      return true;
    }

    private boolean nextBatch() throws IOException {
      Batch batch = ended ? null : decoder.next(buffer);
      ended = batch == null;
      if (!ended) {
        columns[0] = batch.keys();
        columns[1] = batch.values();
        Arrays.setAll(arrays, part -> columns[part].data().array());
        items = 2 * batch.count();
        nextItem = 0;
      }
      return !ended;
    }

    @Override
    public int read() throws IOException {
      return hasBytes() ? bytes[at++] & 0xFF : -1;
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      int filled = 0;
      while (filled < length && hasBytes()) {
        int count = Math.min(length - filled, end - at);
        System.arraycopy(bytes, at, into, offset + filled, count);
        at += count;
        filled += count;
      }
      return filled == 0 && length > 0 ? -1 : filled;
    }

    @Override
    public void close() throws IOException {
      stored.close();
    }
  }
}
