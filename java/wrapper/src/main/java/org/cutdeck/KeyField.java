package org.cutdeck;

import java.util.Objects;

/** One field of a key, by which records are hashed, ranged and ordered. */
public final class KeyField {
  /** The key types of cutdeck.h, which explains each, in its order. */
  public enum Type { BYTES, INT8, INT16, INT32, INT64, UINT32, UINT64, FLOAT32, FLOAT64, WIDE_DECIMAL }

  private static final int DESCENDING = 1;
  private static final int NULLS_LAST = 2;

  final int position;
  final Type type;
  final int flags;

  /** For rows, the position is the field's index; for bytes, its offset in the key. */
  public KeyField(int position, Type type) {
    this(position, type, 0);
  }

  /** A column of an Arrow batch, whose schema has its type. */
  public static KeyField ofColumn(int index) {
    return new KeyField(index, Type.BYTES);
  }

  private KeyField(int position, Type type, int flags) {
    this.position = position;
    this.type = Objects.requireNonNull(type);
    this.flags = flags;
  }

  public KeyField descending() {
    return new KeyField(position, type, flags | DESCENDING);
  }

  public KeyField nullsLast() {
    return new KeyField(position, type, flags | NULLS_LAST);
  }
}
