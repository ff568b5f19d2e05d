package org.cutdeck;

/** Describes one committed map output. It travels to the driver, as bytes. */
public final class MapStatus {
  final byte[] bytes;
  private final long[] info = new long[4];
  private final String location;

  private MapStatus(byte[] bytes) {
    this.bytes = bytes;
    location = Cutdeck.text(describe(bytes, info));
  }

  /** Checks and reads what {@link #toBytes} gave, in any process. */
  public static MapStatus of(byte[] bytes) {
    Cutdeck.load();
    return new MapStatus(bytes.clone());
  }

  public byte[] toBytes() {
    return bytes.clone();
  }

  public int shuffleId() {
    return (int) info[0];
  }

  public int mapIndex() {
    return (int) info[1];
  }

  public long mapId() {
    return info[2];
  }

  /** The size of the data file. */
  public long size() {
    return info[3];
  }

  /** The directory or URL of the output. */
  public String location() {
    return location;
  }

  private static native byte[] describe(byte[] status, long[] info);
}
