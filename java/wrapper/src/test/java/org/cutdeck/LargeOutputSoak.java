package org.cutdeck;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.zip.Adler32;
import org.cutdeck.Figures.Figure;
import org.junit.Test;

/** Lengths past 32 bits, on a budget of 64 MiB. It needs 13 GB of disk, so only `make soak` runs it. */
public class LargeOutputSoak extends Fixture {
  private static final Dependency VALUES = Dependency.ofBytes(3, Dependency.NONE, Dependency.VARIABLE);
  private static final long[] SIZES = {(1L << 31) + 1, (1L << 32) + 1, 10};
  private static final int RECORD = 1 << 20;

  @Test
  public void lengthsChecksumsAndFiguresAreExact() throws IOException {
    Map<String, String> settings = new HashMap<>();
    settings.put("spark.cutdeck.memory.budget", "64m");
    settings.put("spark.shuffle.compress", "false");
    manager.close();
    manager = new Manager(settings);
    Path data = folder.getRoot().toPath().resolve("data");
    OutputFiles files = new OutputFiles(data, data.resolveSibling("spill"), 0, false);
    ByteBuffer record = ByteBuffer.allocateDirect(RECORD);
    OutputWriter.Summary summary;
    try (OutputWriter writer = manager.openOutputWriter(VALUES, files, TaskOptions.DEFAULT)) {
      for (int partition = 0; partition < SIZES.length; partition++) {
        for (long done = 0; done < SIZES[partition]; done += RECORD) {
          int[] offsets = {0, (int) Math.min(RECORD, SIZES[partition] - done)};
          record.put(0, (byte) (done / RECORD));
          writer.write(new Batch(1, Column.NONE, Column.variable(record, offsets), new int[] {partition}));
        }
      }
      summary = writer.finish(true);
      assertEquals(Arrays.stream(SIZES).sum(), writer.figures().get(Figure.BYTES_TAKEN));
    }
    try (FileChannel file = FileChannel.open(data); Decoder decoder = manager.openDecoder(VALUES)) {
      assertEquals(file.size(), Arrays.stream(summary.lengths).sum());
      for (int partition = 0; partition < SIZES.length; partition++) {
        decoder.expect(partition, partition + 1, summary.lengths[partition]);
        Adler32 checksum = new Adler32();
        assertEquals(SIZES[partition], decode(decoder, file, summary.lengths[partition], checksum));
        assertEquals(checksum.getValue(), summary.checksums[partition]);
      }
    }
  }

  /** Decodes the file's next block, and returns the size of its records. */
  private static long decode(Decoder decoder, FileChannel file, long length, Adler32 checksum) throws IOException {
    ByteBuffer piece = ByteBuffer.allocateDirect(RECORD);
    BatchBuffer buffer = BatchBuffer.direct();
    long decoded = 0;
    for (long left = length; left > 0; ) {
      ((Buffer) piece).clear().limit((int) Math.min(RECORD, left));
      left -= file.read(piece);
      ((Buffer) piece).flip();
      checksum.update(piece.duplicate());
      while (piece.hasRemaining()) {
        decoder.feed(piece);
        if (left == 0 && !piece.hasRemaining()) {
          decoder.endBlock();
        }
        for (Batch batch; (batch = decoder.next(buffer)) != null; ) {
          for (int at = 0; at < batch.count(); at++) {
            assertEquals((byte) (decoded / RECORD), batch.values().data().get(batch.values().start(at)));
            decoded += batch.values().end(at) - batch.values().start(at);
          }
        }
      }
    }
    assertTrue(decoder.isDone());
    return decoded;
  }
}
