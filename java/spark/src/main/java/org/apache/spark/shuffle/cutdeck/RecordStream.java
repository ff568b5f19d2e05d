package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.io.InputStream;
import org.cutdeck.Batch;
import org.cutdeck.Column;

/** Batches of records as the bytes that a serializer wrote: keys and values in turns, or values alone. */
class RecordStream extends InputStream {
  interface Source {
    /** Null at the end. Its columns are on the heap. */
    Batch next() throws IOException;
  }

  private final Source source;
  private final boolean withKeys;
  private Batch batch;
  private int record;
  private boolean keyIsNext;
  /** What is left of the current key or value. */
  private byte[] bytes;
  private int at;
  private int end;
  private boolean ended;

  RecordStream(Source source, boolean withKeys) {
    this.source = source;
    this.withKeys = withKeys;
    keyIsNext = withKeys;
  }

  private boolean hasBytes() throws IOException {
    while (at == end) {
      if ((batch == null || record == batch.count()) && !nextBatch()) {
        return false;
      }
      Column column = keyIsNext ? batch.keys() : batch.values();
      bytes = column.data().array();
      at = column.start(record);
      end = column.end(record);
      if (!keyIsNext) {
        record++;
      }
      keyIsNext = withKeys && !keyIsNext;
    }
    return true;
  }

  private boolean nextBatch() throws IOException {
    batch = ended ? null : source.next();
    ended = batch == null;
    record = 0;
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
}
