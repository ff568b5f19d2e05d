package org.apache.spark.shuffle.cutdeck;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.SequenceInputStream;
import java.nio.ByteBuffer;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.ShuffleBlockFetcherIterator;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.util.SystemClock;
import org.cutdeck.Batch;
import org.cutdeck.CutdeckException;
import org.cutdeck.Decoder;
import org.cutdeck.Dependency;
import org.cutdeck.Sorter;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.runtime.AbstractFunction2;

/** The decoded batches of every block that Spark's fetcher brings. */
final class Batches {
  private static final int READ_SIZE = 64 << 10;

  private final TaskSettings settings;
  private final BlockDecoder decoder;
  private final OpenBlock stored;
  private final Iterator<Tuple2<BlockId, InputStream>> fetched;
  private final AlternatingBuffers buffers = new AlternatingBuffers();
  private InputStream block;
  private Batch decoded;
  /** If this is set, blocks are fed to it instead of being decoded. */
  private Sorter sorter;
  private byte[] input;

  Batches(Engine engine, Dependency layout, Blocks blocks, TaskContext context, ShuffleReadMetricsReporter metrics) {
    settings = engine.taskSettings();
    decoder = new BlockDecoder(engine.manager(), layout, context);
    stored = new OpenBlock(context);
    BlockManager manager = SparkEnv.get().blockManager();
    boolean inBatches = blocks.batchable && !settings.oldProtocol;
    boolean diagnoses = settings.checksums && !(inBatches && SparkVersions.FAILS_TO_DIAGNOSE_BATCHES);
    fetched = new ShuffleBlockFetcherIterator(context, manager.blockStoreClient(), manager,
        SparkEnv.get().mapOutputTracker(), blocks.byAddress, new Wrapper(), settings.maxBytesInFlight,
        settings.maxRequestsInFlight, settings.maxBlocksPerAddress, settings.maxBytesToMemory,
        settings.maxAttemptsOnOom, settings.detectCorrupt, false, diagnoses, settings.checksumAlgorithm,
        metrics, inBatches, new SystemClock()).toCompletionIterator();
  }

  /** Null at the end. A batch stays valid until the second call after this one. */
  Batch next() {
    try {
      while (block != null || fetched.hasNext()) {
        if (block == null) {
          block = fetched.next()._2();
        }
        if (block.read() >= 0) {
          buffers.swap();
          return decoded;
        }
        block.close();
        block = null;
      }
    } catch (IOException failure) {
      Platform.throwException(failure);
    }
    decoder.finish();
    return null;
  }

  /** In place of {@link #next}: gives every block to a sorter. */
  void feed(Sorter into) {
    sorter = into;
    input = new byte[READ_SIZE];
    next();
    input = null;
  }

  private final class Wrapper extends AbstractFunction2<BlockId, InputStream, InputStream> {
    @Override
    public InputStream apply(BlockId id, InputStream arrived) {
      InputStream bytes = stored;
      try {
        stored.moveTo(arrived);
        bytes = settings.checkEarly ? checked(id) : stored;
      } catch (IOException damage) {
        // Spark fetches a remote block once more if this function throws.
        Platform.throwException(damage);
      }
      if (sorter == null) {
        decoder.begin(id, bytes);
      }
      return new Stepper(id, bytes);
    }
  }

  /**
   * An InputStream in name only: each {@code read()} decodes one batch, or feeds the sorter the whole block.
   * Spark turns an exception into a fetch failure only if this stream throws it, so decoding must happen here.
   * It returns no bytes, since that would copy every row.
   */
  private final class Stepper extends InputStream {
    private final BlockId id;
    private final InputStream bytes;

    Stepper(BlockId id, InputStream bytes) {
      this.id = id;
      this.bytes = bytes;
    }

    @Override
    public int read() throws IOException {
      if (sorter != null) {
        feedSorter();
        return -1;
      }
      decoded = decoder.next(buffers.free());
      return decoded == null ? -1 : 0;
    }

    private void feedSorter() throws IOException {
      try {
        sorter.expect(Blocks.startPartition(id), Blocks.endPartition(id), Decoder.UNKNOWN_LENGTH);
        for (int count; (count = bytes.read(input)) >= 0; ) {
          sorter.feed(ByteBuffer.wrap(input, 0, count));
          settings.spillIfOverThreshold(sorter);
        }
        sorter.endBlock();
      } catch (CutdeckException.Corrupt damage) {
        throw Failures.ofBlock(damage);
      }
    }

    @Override
    public void close() throws IOException {
      stored.close();
    }
  }

  /** For spark.shuffle.detectCorrupt.useExtraMemory: decodes the block's start once, before any row is used. */
  private InputStream checked(BlockId id) throws IOException {
    ByteArrayOutputStream start = new ByteArrayOutputStream();
    decoder.begin(id, new FilterInputStream(stored) {
      @Override
      public int read(byte[] into, int offset, int length) throws IOException {
        int count = super.read(into, offset, length);
        start.write(into, offset, Math.max(count, 0));
        return count;
      }
    });
    while (start.size() < settings.maxBytesInFlight / 3) {
      if (decoder.next(buffers.free()) == null) {
        return new ByteArrayInputStream(start.toByteArray());
      }
    }
    return new SequenceInputStream(new ByteArrayInputStream(start.toByteArray()), stored);
  }
}
