package org.cutdeck;

import java.nio.Buffer;
import java.nio.ByteBuffer;

/**
 * Sorts records, and blocks that the host fetches itself. {@link #write} records, and for each block
 * call {@link #expect}, {@link #feed} and {@link #endBlock}. Then {@link #finish}, and take the
 * records with {@link #next}. Equal keys keep their order of arrival. See {@link Manager#openSorter}.
 */
public final class Sorter extends Task {
  /** The most of a heap buffer that one call offers, since the glue copies it outside the budget. */
  private static final int HEAP_PIECE = 64 << 10;

  private final Delivery delivery = new Delivery();
  private final int keyWidth;
  private final int valueWidth;

  Sorter(long pointer, Callbacks callbacks, Dependency dependency) {
    super(pointer, callbacks);
    keyWidth = dependency.keyWidth();
    valueWidth = dependency.valueWidth();
  }

  /**
   * As {@link Writer#write}, for a batch with no partitions. A {@link BatchBuilder} makes such batches if
   * its dependency has {@link Dependency.Partitioner#HASH}.
   */
  public int write(Batch batch) {
    batch.checkWidths(keyWidth, valueWidth);
    return call(self -> write(self, batch));
  }

  /** Starts a block, as {@link Decoder#expect} does. */
  public void expect(int startPartition, int endPartition, long length) {
    run(self -> expect(self, startPartition, endPartition, length));
  }

  /**
   * Takes more of the block, and moves the position past what it took. That is everything, unless the
   * sorter has {@link TaskOptions#hostMemory}: then {@link #grant} or {@link #spill}, and feed the rest.
   *
   * @throws CutdeckException.Corrupt for a damaged block, which fails the sorter
   */
  public void feed(ByteBuffer bytes) {
    int offered;
    int taken;
    do {
      offered = bytes.isDirect() ? bytes.remaining() : Math.min(bytes.remaining(), HEAP_PIECE);
      Batch piece = new Batch(offered, Column.NONE, Column.fixed(bytes, 1));
      taken = call(self -> feed(self, piece));
      ((Buffer) bytes).position(bytes.position() + taken);
    } while (taken == offered && bytes.hasRemaining());
  }

  /**
   * Ends the block. It returns false only with {@link TaskOptions#hostMemory}: then {@link #grant} or
   * {@link #spill}, and call it again.
   *
   * @throws CutdeckException.Corrupt for a block that is cut or damaged, which fails the sorter
   */
  public boolean endBlock() {
    return call(Sorter::endBlock);
  }

  /** Ends the input, and sorts it. */
  public void finish() {
    run(Sorter::finish);
  }

  /** Copies the next records into the buffer. Null means the end, by which the memory and spills are freed. */
  public Batch next(BatchBuffer buffer) {
    return call(self -> delivery.next(buffer, lent -> next(self, lent)));
  }

  /** Whether the last {@link #next} found the end. */
  public boolean isDone() {
    return delivery.isDone();
  }

  private static native int write(long self, Batch batch);

  private static native void expect(long self, int startPartition, int endPartition, long length);

  private static native int feed(long self, Batch piece);

  private static native boolean endBlock(long self);

  private static native void finish(long self);

  private static native int next(long self, long[] lent);

  @Override
  native void cancel(long self);

  @Override
  native long[] memory(long self);

  @Override
  native void grant(long self, long bytes);

  @Override
  native long spill(long self);

  @Override
  native long[] figures(long self);

  @Override
  native void freeTask(long self);
}
