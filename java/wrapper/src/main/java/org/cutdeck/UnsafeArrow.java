package org.cutdeck;

/**
 * Shuffles Arrow record batches, through the C data interface. docs/arrow.md is the guide.
 *
 * <p>Each {@code long} is the address of a struct, as {@code memoryAddress()} gives it in Arrow's
 * {@code arrow-c-data}. No address can be checked, so unlike the rest of this package, a wrong or
 * released one crashes the JVM.
 */
public final class UnsafeArrow {
  private UnsafeArrow() {}

  /** The schema must outlive every use of the dependency. */
  public static Dependency dependency(int partitions, long schema) {
    return Dependency.ofArrow(partitions, schema);
  }

  /** As {@link Dependency#partitionByRanges}. The batch must outlive every use of the dependency. */
  public static Dependency partitionByRanges(Dependency dependency, long samples) {
    return dependency.ranged(null, TaskOptions.DEFAULT, samples);
  }

  /**
   * As {@link Writer#write}, from {@code firstRow} on. The caller still releases the schema and batch.
   * For {@link Dependency.Partitioner#GIVEN}, {@code partitions} has an id for each row; otherwise it is null.
   */
  public static long write(Writer writer, long schema, long batch, int[] partitions, long firstRow) {
    return writer.call(self -> write(self, schema, batch, partitions, firstRow));
  }

  /** Fills {@code batch}, which the caller releases. False means what null does for {@link Reader#next}. */
  public static boolean next(Reader reader, int maxRows, long batch) {
    return reader.call(self -> reader.delivery.delivers(() -> readerNext(self, maxRows, batch)));
  }

  /** The same for {@link Decoder#next}. */
  public static boolean next(Decoder decoder, int maxRows, long batch) {
    return decoder.call(self -> decoder.delivery.delivers(() -> decoderNext(self, maxRows, batch)));
  }

  /** Fills an ArrowArrayStream with the reader's batches. The caller releases it, and closes the reader. */
  public static void exportStream(Reader reader, int maxRows, long stream) {
    reader.run(self -> stream(self, maxRows, stream));
  }

  private static native long write(long writer, long schema, long batch, int[] partitions, long firstRow);

  private static native int readerNext(long reader, int maxRows, long batch);

  private static native int decoderNext(long decoder, int maxRows, long batch);

  private static native void stream(long reader, int maxRows, long stream);
}
