package org.cutdeck;

import java.nio.Buffer;
import java.nio.ByteBuffer;

/**
 * Decodes blocks that the host fetches itself, one after another. For each: {@link #expect} it, {@link #feed}
 * it and take records until its bytes are used up, {@link #endBlock}, and take the remaining records.
 */
public final class Decoder extends NativeObject {
  /** Pass this as the length of a block if the host does not know it. */
  public static final long UNKNOWN_LENGTH = -1;
  /** The most of a heap buffer that one call offers, since what is not taken is copied again. */
  private static final int HEAP_PIECE = 64 << 10;

  final Delivery delivery = new Delivery();

  Decoder(long pointer) {
    super(pointer);
  }

  /**
   * Starts each block. It may hold only these partitions, and must have exactly this length or, with
   * {@link #UNKNOWN_LENGTH}, end with the last of them.
   */
  public void expect(int startPartition, int endPartition, long length) {
    run(self -> expect(self, startPartition, endPartition, length));
  }

  /** Copies in more of the block, and moves the position past what it took, which may not be all. */
  public void feed(ByteBuffer bytes) {
    int offered = bytes.isDirect() ? bytes.remaining() : Math.min(bytes.remaining(), HEAP_PIECE);
    Batch piece = new Batch(offered, Column.NONE, Column.fixed(bytes, 1));
    int taken = call(self -> feed(self, piece));
    ((Buffer) bytes).position(bytes.position() + taken);
  }

  /** Says that the block has no more bytes. */
  public void endBlock() {
    run(Decoder::endBlock);
  }

  /**
   * Copies the next records into the buffer. Null means that the bytes so far are used up or, after
   * {@link #endBlock}, that the block was whole.
   *
   * @throws CutdeckException.Corrupt for a block that is cut or damaged
   */
  public Batch next(BatchBuffer buffer) {
    return call(self -> delivery.next(buffer, lent -> next(self, lent)));
  }

  /** Whether the last {@link #next} found the end of a whole block. */
  public boolean isDone() {
    return delivery.isDone();
  }

  /** The partition of the last segment that was decoded to its end. */
  public int lastPartition() {
    return call(Decoder::lastPartition);
  }

  public Figures figures() {
    return new Figures(call(Decoder::figures));
  }

  private static native void expect(long self, int startPartition, int endPartition, long length);

  private static native int feed(long self, Batch piece);

  private static native void endBlock(long self);

  private static native int next(long self, long[] lent);

  private static native int lastPartition(long self);

  private static native long[] figures(long self);

  @Override
  native void free(long self);
}
