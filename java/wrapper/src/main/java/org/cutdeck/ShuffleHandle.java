package org.cutdeck;

/** Names a registered shuffle. It travels with each task, as bytes. */
public final class ShuffleHandle {
  /** The writers among which registration chooses. */
  public enum WriterKind { BYPASS, SERIALIZED, SORT }

  final byte[] bytes;
  private final long[] info;

  private ShuffleHandle(byte[] bytes) {
    this.bytes = bytes;
    info = describe(bytes);
  }

  /** Checks and reads what {@link #toBytes} gave, in any process. */
  public static ShuffleHandle of(byte[] bytes) {
    Cutdeck.load();
    return new ShuffleHandle(bytes.clone());
  }

  public byte[] toBytes() {
    return bytes.clone();
  }

  public int shuffleId() {
    return (int) info[0];
  }

  public int maps() {
    return (int) info[1];
  }

  public int partitions() {
    return (int) info[2];
  }

  public WriterKind writer() {
    return WriterKind.values()[(int) info[3] - 1];
  }

  int keyWidth() {
    return (int) info[4];
  }

  int valueWidth() {
    return (int) info[5];
  }

  private static native long[] describe(byte[] handle);
}
