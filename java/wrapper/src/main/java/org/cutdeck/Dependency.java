package org.cutdeck;

import java.util.Arrays;
import java.util.Comparator;
import java.util.function.LongFunction;

/** What a shuffle moves, and how. It never changes: each method gives a changed copy. */
public final class Dependency {
  /** As a width: each key, or value, has its own length. */
  public static final int VARIABLE = 0;
  /** As a width: records have no key, or no value. */
  public static final int NONE = -1;

  /** How records are placed. These four enums follow cutdeck.h, which explains each value. */
  public enum Partitioner { GIVEN, HASH, RANGE, ROUND_ROBIN }

  public enum Ordering { NONE, KEY, HOST }

  public enum Aggregator {
    NONE, GROUP, COUNT, SUM_INT64, MIN_INT64, MAX_INT64, SUM_FLOAT64, MIN_FLOAT64, MAX_FLOAT64, HOST
  }

  public enum Flag { MAP_SIDE_COMBINE, NOT_RELOCATABLE, BARRIER, DETERMINISTIC }

  // Places in `words`: the numbers of cutdeck_dependency in its order, then three for each key field.
  private static final int LAYOUT = 1;
  private static final int KEY_WIDTH = 2;
  private static final int VALUE_WIDTH = 3;
  private static final int ROW_FIELDS = 4;
  private static final int PARTITIONER = 5;
  private static final int ORDERING = 6;
  private static final int AGGREGATOR = 7;
  private static final int FLAGS = 8;
  private static final int KEY_FIELDS = 9;
  private static final int LAYOUT_BYTES = 0;
  private static final int LAYOUT_ROWS = 1;
  private static final int LAYOUT_ARROW = 2;

  private final int[] words;
  private final Batch samples;
  private final TaskOptions sampleOptions;
  private final long arrowSchema;
  private final long arrowSamples;

  private Dependency(int[] words) {
    this(words, null, TaskOptions.DEFAULT, 0, 0);
  }

  private Dependency(int[] words, Batch samples, TaskOptions sampleOptions, long arrowSchema, long arrowSamples) {
    this.arrowSchema = arrowSchema;
    this.arrowSamples = arrowSamples;
    this.words = words;
    this.samples = samples;
    this.sampleOptions = sampleOptions;
  }

  /** Opaque keys and values, each of a fixed width, {@link #VARIABLE} or {@link #NONE}. */
  public static Dependency ofBytes(int partitions, int keyWidth, int valueWidth) {
    int[] words = {partitions, LAYOUT_BYTES, keyWidth, valueWidth, 0, 0, 0, 0, 0};
    return new Dependency(words);
  }

  /** No keys, and values shaped like Spark's UnsafeRow. */
  public static Dependency ofRows(int partitions, int fields) {
    int[] words = {partitions, LAYOUT_ROWS, 0, 0, fields, 0, 0, 0, 0};
    return new Dependency(words);
  }

  /** The default is {@link Partitioner#GIVEN}. For ranges, use {@link #partitionByRanges}. */
  public Dependency partitionBy(Partitioner partitioner) {
    return with(PARTITIONER, partitioner.ordinal());
  }

  /** Places records in ranges that split the sample keys, or rows, evenly. */
  public Dependency partitionByRanges(Batch samples) {
    return ranged(samples, TaskOptions.DEFAULT, 0);
  }

  /** The same under {@link Ordering#HOST}, with the comparator that the tasks will use. */
  public Dependency partitionByRanges(Batch samples, Comparator<byte[]> comparator) {
    return ranged(samples, TaskOptions.DEFAULT.comparator(comparator), 0);
  }

  public Dependency orderBy(Ordering ordering) {
    return with(ORDERING, ordering.ordinal());
  }

  public Dependency aggregateBy(Aggregator aggregator) {
    return with(AGGREGATOR, aggregator.ordinal());
  }

  public Dependency with(Flag flag) {
    return with(FLAGS, words[FLAGS] | 1 << flag.ordinal());
  }

  /** The fields to hash, range and order by. For bytes, the default is the whole key. */
  public Dependency keyFields(KeyField... fields) {
    int[] changed = Arrays.copyOf(words, KEY_FIELDS + 3 * fields.length);
    int at = KEY_FIELDS;
    for (KeyField field : fields) {
      changed[at++] = field.position;
      changed[at++] = field.type.ordinal();
      changed[at++] = field.flags;
    }
    return withWords(changed);
  }

  public int partitions() {
    return words[0];
  }

  static Dependency ofArrow(int partitions, long schema) {
    int[] words = {partitions, LAYOUT_ARROW, 0, 0, 0, 0, 0, 0, 0};
    return new Dependency(words, null, TaskOptions.DEFAULT, schema, 0);
  }

  Dependency ranged(Batch batch, TaskOptions options, long arrowBatch) {
    if (batch != null) {
      batch.keys().checkWidth("the samples' keys", keyWidth());
    }
    return new Dependency(partitionBy(Partitioner.RANGE).words, batch, options, arrowSchema, arrowBatch);
  }

  Partitioner partitioner() {
    return Partitioner.values()[words[PARTITIONER]];
  }

  int keyWidth() {
    return words[LAYOUT] == LAYOUT_ROWS ? NONE : words[KEY_WIDTH];
  }

  int valueWidth() {
    return words[VALUE_WIDTH];
  }

  /** Lends a cutdeck_dependency to {@code work}. */
  <T> T lend(LongFunction<T> work) {
    try (Callbacks callbacks = new Callbacks(sampleOptions)) {
      long options = sampleOptions == TaskOptions.DEFAULT ? 0 : callbacks.options();
      long dependency = create(words, samples, options, arrowSchema, arrowSamples);
      try {
        return work.apply(dependency);
      } catch (CutdeckException failure) {
        throw callbacks.explain(failure);
      } finally {
        free(dependency, samples);
      }
    }
  }

  private Dependency with(int place, int value) {
    int[] changed = words.clone();
    changed[place] = value;
    return withWords(changed);
  }

  private Dependency withWords(int[] changed) {
    return new Dependency(changed, samples, sampleOptions, arrowSchema, arrowSamples);
  }

  private static native long create(
      int[] words, Batch samples, long sampleOptions, long arrowSchema, long arrowSamples);

  /** Taking {@code samples} keeps the garbage collector from freeing their memory before this call. */
  private static native void free(long dependency, Batch samples);
}
