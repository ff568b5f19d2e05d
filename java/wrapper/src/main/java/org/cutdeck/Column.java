package org.cutdeck;

import java.lang.annotation.Native;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Objects;

/**
 * The keys, or the values, of a batch: a view of the caller's buffer from its position to its
 * limit. A direct buffer is read in place; from one on the heap, each write copies its items.
 */
public final class Column {
  /** For records that have no key, or no value. */
  public static final Column NONE = new Column(ByteBuffer.allocate(0), null, 0, 0);

  /** The array offset of a column that has no array. */
  @Native private static final int DIRECT = -1;

  // The glue reads these fields.
  private final ByteBuffer data;
  private final byte[] array;
  private final int arrayOffset;
  private final int size;
  private final int[] offsets;
  private final int firstOffset;
  private final int width;

  private Column(ByteBuffer buffer, int[] offsets, int firstOffset, int width) {
    if (!buffer.isDirect() && !buffer.hasArray()) {
      throw new CutdeckException.InvalidArgument("a read-only buffer must be direct");
    }
    data = buffer.slice();
    array = data.isDirect() ? null : data.array();
    arrayOffset = data.isDirect() ? DIRECT : data.arrayOffset();
    size = data.capacity();
    this.offsets = offsets;
    this.firstOffset = firstOffset;
    this.width = width;
  }

  /** Items of one width, back to back. */
  public static Column fixed(ByteBuffer data, int width) {
    if (width < 1) {
      throw new CutdeckException.InvalidArgument("a fixed width must be positive, not " + width);
    }
    return new Column(data, null, 0, width);
  }

  /** Item i runs from {@code offsets[i]} to {@code offsets[i + 1]}. */
  public static Column variable(ByteBuffer data, int[] offsets) {
    return new Column(data, Objects.requireNonNull(offsets), 0, 0);
  }

  /** The bytes that {@link #start} and {@link #end} index, in the machine's byte order. */
  public ByteBuffer data() {
    return data.duplicate().order(ByteOrder.nativeOrder());
  }

  public int start(int index) {
    return offsets == null ? index * width : offsets[firstOffset + index];
  }

  public int end(int index) {
    return start(index + 1);
  }

  /** A copy of one item. */
  public byte[] get(int index) {
    byte[] item = new byte[end(index) - start(index)];
    range(data, start(index), end(index)).get(item);
    return item;
  }

  boolean holds(int count) {
    return offsets == null ? (long) count * width <= size : count < offsets.length - firstOffset;
  }

  /** The library uses the shuffle's width, so a column of another width would be cut at the wrong places. */
  void checkWidth(String items, int expected) {
    if (width > 0 && expected > 0 && width != expected) {
      throw new CutdeckException.InvalidArgument(
          items + " have a width of " + width + ", but the shuffle's is " + expected);
    }
  }

  Column skip(int count) {
    return offsets == null
        ? new Column(range(data, count * width, size), null, 0, width)
        : new Column(data, offsets, firstOffset + count, 0);
  }

  static ByteBuffer range(ByteBuffer buffer, int start, int end) {
    ByteBuffer view = buffer.duplicate();
    // The cast keeps the class file valid on Java 8, where only Buffer has these methods.
    ((Buffer) view).limit(end).position(start);
    return view;
  }
}
