package org.cutdeck;

/** A range of partitions, over a range of maps. Ends are exclusive. */
public final class Selection {
  private static final int ALL_MAPS = Integer.MAX_VALUE;

  final int startMap;
  final int endMap;
  final int startPartition;
  final int endPartition;

  private Selection(int startMap, int endMap, int startPartition, int endPartition) {
    this.startMap = startMap;
    this.endMap = endMap;
    this.startPartition = startPartition;
    this.endPartition = endPartition;
  }

  /** One partition of every map. */
  public static Selection partition(int partition) {
    return partitions(partition, partition + 1);
  }

  /** Adjacent partitions of every map. */
  public static Selection partitions(int start, int end) {
    return new Selection(0, ALL_MAPS, start, end);
  }

  /** The same partitions, of these map indexes only. */
  public Selection ofMaps(int start, int end) {
    return new Selection(start, end, startPartition, endPartition);
  }

  int partitionCount(ShuffleHandle handle) {
    return within(startPartition, endPartition, handle.partitions());
  }

  int mapCount(ShuffleHandle handle) {
    return within(startMap, endMap, handle.maps());
  }

  private static int within(int start, int end, int total) {
    return start < 0 || end < start ? 0 : Math.max(0, Math.min(end, total) - start);
  }
}
