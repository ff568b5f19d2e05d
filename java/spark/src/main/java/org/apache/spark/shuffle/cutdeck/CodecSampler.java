package org.apache.spark.shuffle.cutdeck;

import com.esotericsoftware.kryo.io.Output;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.shuffle.sort.SortShuffleWriter;
import org.apache.spark.storage.ShuffleBlockId;
import org.cutdeck.Batch;
import org.cutdeck.BatchBuffer;
import org.cutdeck.Column;

/**
 * Estimates what Spark's codec would store for one partition of a finished data file. It decodes the start of
 * the partition, and compresses that sample with Spark's codec. If cutdeck's own compression ratio for the
 * sample predicts the stored size of the rest, the rest is taken to be alike. Otherwise it takes more samples,
 * further in.
 */
final class CodecSampler implements AutoCloseable {
  /** A sample may stand for the rest if it predicts cutdeck's bytes to within this share of the whole estimate. */
  private static final double TOLERANCE = 0.05;
  /** A sample is read in this many pieces, so that the bytes read are close to the stored size of its records. */
  private static final int READS_PER_SAMPLE = 16;

  /** How far back Spark's codec looks for repeats. */
  final long window;
  private final boolean windowSlides;
  private final boolean holdsRows;
  /**
   * Kryo flushes the codec every 4 KiB, which makes the output larger, under every Spark writer but the serialized
   * one.
   */
  private final boolean kryoFlushes;
  private final long[] serialized;
  private final long[] offsets;
  private final RandomAccessFile file;
  private final BlockDecoder decoder;
  private final BatchBuffer buffer = BatchBuffer.onHeap();
  private final ByteBuffer rowHeader = ByteBuffer.allocate(PartitionTotals.ROW_HEADER);
  private final ByteCounter compressed = new ByteCounter();
  private OutputStream codec;
  private PartitionInput input;

  CodecSampler(Engine engine, CutdeckShuffleHandle<?, ?, ?> handle, PartitionTotals totals, File data, long[] lengths,
      TaskContext context) throws IOException {
    window = engine.taskSettings().codecWindow;
    windowSlides = engine.taskSettings().codecWindowSlides;
    holdsRows = handle.holdsRows();
    ShuffleDependency<?, ?, ?> dependency = handle.dependency();
    kryoFlushes = dependency.serializer() instanceof KryoSerializer
        && (dependency.mapSideCombine() || SortShuffleWriter.shouldBypassMergeSort(engine.settings.conf, dependency));
    serialized = totals.serialized;
    offsets = new long[lengths.length + 1];
    for (int partition = 0; partition < lengths.length; partition++) {
      offsets[partition + 1] = offsets[partition] + lengths[partition];
    }
    decoder = new BlockDecoder(engine.samplingManager(), handle.layout(), context);
    file = new RandomAccessFile(data, "r");
  }

  /** The fewest bytes that a sample of a large partition puts through the codec. */
  long leastCost() {
    return windowSlides ? window + window / 2 : window;
  }

  /** It compresses about {@code budget} bytes, and is exact for a partition no larger than that. */
  Sizes estimate(int partition, long budget) throws IOException {
    long step = windowSlides ? window / 2 : window - window / 4;
    long size = Math.max(step, budget);
    boolean whole = serialized[partition] <= size + (windowSlides ? window : 0);
    input = new PartitionInput(partition, whole ? Long.MAX_VALUE : step);
    decoder.begin(new ShuffleBlockId(0, 0, partition), input);
    // The codec compresses worse until its sliding window is full. That start counts once, and is not extrapolated.
    Sizes cold = windowSlides && !whole ? compress(window) : Sizes.NONE;
    Sizes latest = compress(whole ? Long.MAX_VALUE : size);
    Sizes seen = latest;
    while (!standsForRest(seen, cold.plus(seen)) && !standsForRest(latest, cold.plus(seen))) {
      Sizes gap = decode(Math.max(1, seen.serialized / 2), null);
      latest = input.serializedLeft > 0 ? compress(step) : Sizes.NONE;
      seen = seen.plus((latest.serialized > 0 ? latest : seen).extrapolate(gap.serialized, gap.stored)).plus(latest);
    }
    closeCodec();
    Sizes basis = standsForRest(seen, cold.plus(seen)) ? seen : latest;
    return cold.plus(seen).plus(basis.extrapolate(input.serializedLeft, input.storedLeft));
  }

  private boolean standsForRest(Sizes sample, Sizes read) {
    double predicted = (double) sample.stored / Math.max(1, sample.serialized) * input.serializedLeft;
    double estimate = read.compressed + sample.extrapolate(input.serializedLeft, input.storedLeft).compressed;
    return input.serializedLeft <= 0 || Math.abs(predicted - input.storedLeft) <= TOLERANCE * estimate;
  }

  private Sizes compress(long size) throws IOException {
    long before = compressed.count;
    if (codec == null) {
      codec = SparkEnv.get().serializerManager().wrapForCompression(new ShuffleBlockId(0, 0, 0), compressed);
      codec = kryoFlushes ? new Output(codec) : codec;
    }
    Sizes read = decode(size, codec);
    if (windowSlides && input.serializedLeft > 0) {
      codec.flush();
    } else {
      closeCodec();
    }
    return new Sizes(read.serialized, read.stored, compressed.count - before);
  }

  /** Takes batches up to at least {@code size} bytes, and writes them as Spark's serializer did, unless out is null. */
  private Sizes decode(long size, OutputStream out) throws IOException {
    long storedBefore = input.storedLeft;
    long taken = 0;
    for (Batch batch; taken < size && (batch = decoder.next(buffer)) != null; ) {
      int count = batch.count();
      taken += bytes(batch.values(), count) + (holdsRows ? PartitionTotals.ROW_HEADER * count : bytes(batch.keys(), count));
      for (int index = 0; out != null && index < count; index++) {
        Column values = batch.values();
        if (holdsRows) {
          out.write(rowHeader.putInt(0, values.end(index) - values.start(index)).array());
        } else {
          Records.writeItem(batch.keys(), index, out);
        }
        Records.writeItem(values, index, out);
      }
    }
    input.serializedLeft = taken < size ? 0 : input.serializedLeft - taken;
    return new Sizes(taken, storedBefore - input.storedLeft, 0);
  }

  private static long bytes(Column column, int count) {
    return column.end(count - 1) - column.start(0);
  }

  private void closeCodec() throws IOException {
    OutputStream open = codec;
    codec = null;
    if (open != null) {
      open.close();
    }
  }

  @Override
  public void close() throws IOException {
    decoder.finish();
    file.close();
    closeCodec();
  }

  /** One partition's stored bytes, and how much of it is left. */
  private final class PartitionInput extends InputStream {
    private final int readSize;
    long serializedLeft;
    long storedLeft;

    PartitionInput(int partition, long sampleSize) throws IOException {
      serializedLeft = serialized[partition];
      storedLeft = offsets[partition + 1] - offsets[partition];
      readSize = (int) Math.max(64, (double) sampleSize * storedLeft / Math.max(1, serializedLeft) / READS_PER_SAMPLE);
      file.seek(offsets[partition]);
    }

    @Override
    public int read() throws IOException {
      byte[] one = new byte[1];
      return read(one) < 0 ? -1 : one[0] & 0xFF;
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      int count = storedLeft == 0 ? -1 : file.read(into, offset, (int) Math.min(Math.min(length, readSize), storedLeft));
      storedLeft -= Math.max(0, count);
      return count;
    }
  }

  private static final class ByteCounter extends OutputStream {
    long count;

    @Override
    public void write(int value) {
      count++;
    }

    @Override
    public void write(byte[] bytes, int offset, int length) {
      count += length;
    }
  }
}
