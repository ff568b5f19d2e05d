package org.cutdeck;

import java.nio.file.Path;

/** The files of an {@link OutputWriter}. Each must not exist yet, or be empty. */
public final class OutputFiles {
  final byte[] data;
  final byte[] spill;
  final int mapIndex;
  final boolean rowChecksum;

  /**
   * @param data receives the output
   * @param spill is used if the writer spills, and unlinked as soon as it is open
   * @param mapIndex is the map's place in its stage, on which round-robin placement depends
   * @param rowChecksum asks for Spark's order-independent checksum of the values
   */
  public OutputFiles(Path data, Path spill, int mapIndex, boolean rowChecksum) {
    this.data = Cutdeck.utf8(data.toString());
    this.spill = Cutdeck.utf8(spill.toString());
    this.mapIndex = mapIndex;
    this.rowChecksum = rowChecksum;
  }
}
