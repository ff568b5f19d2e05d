package cutdeck.test;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.rdd.OrderedRDDFunctions;
import org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager;
import scala.Tuple2;
import scala.math.Ordering;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** Sorts an RDD of awkward keys, and checks it against a stable sort in Java. */
public final class PairOrder {
  private static final int COUNT = 30_000;
  private static final double[] DOUBLES = {
    Double.NaN, -0.0, 0.0, Double.NEGATIVE_INFINITY, Double.POSITIVE_INFINITY, -Double.MIN_VALUE, -1.5, 2.5};
  /** UTF-16 puts the surrogate pair below the last, where UTF-8 puts it above. */
  private static final String[] LETTERS = {"", "\0", "a", "b", "\u00e9", "\u4e2d", "\ud83d\ude00", "\uff21"};

  private PairOrder() {}

  /**
   * @param scalaOrdering the class of a Scala ordering object, or "" for the Java API's natural order
   * @return whether a native sorter held the records
   */
  @SuppressWarnings("unchecked")
  public static boolean check(JavaSparkContext spark, String type, String scalaOrdering, boolean ascending)
      throws ReflectiveOperationException {
    Random random = new Random(1);
    List<Tuple2<Object, Object>> pairs = new ArrayList<>();
    for (int index = 0; index < COUNT; index++) {
      pairs.add(new Tuple2<>(key(type, random), index));
    }
    JavaPairRDD<Object, Object> input = spark.parallelizePairs(pairs, 1);
    JavaPairRDD<Object, Object> sorted = input.sortByKey(ascending, 1);
    if (!scalaOrdering.isEmpty()) {
      Ordering<Object> ordering = (Ordering<Object>) Class.forName(scalaOrdering).getField("MODULE$").get(null);
      ClassTag<Object> tag = ClassTag$.MODULE$.Object();
      OrderedRDDFunctions<Object, Object, Tuple2<Object, Object>> functions = new OrderedRDDFunctions<>(
          input.rdd(), ascending ? ordering : ordering.reverse(), tag, tag, ClassTag$.MODULE$.apply(Tuple2.class));
      sorted = JavaPairRDD.fromRDD(functions.repartitionAndSortWithinPartitions(new HashPartitioner(1)), tag, tag);
    }
    Comparator<Tuple2<Object, Object>> order = Comparator.comparing(pair -> (Comparable<Object>) pair._1());
    List<Object> expected =
        pairs.stream().sorted(ascending ? order : order.reversed()).map(Tuple2::_2).collect(Collectors.toList());
    if (!expected.equals(sorted.values().collect())) {
      throw new AssertionError("the order differs for " + type);
    }
    return sorted.map(pair -> CutdeckShuffleManager.current().nativeManager().memoryReserved() > 0).first();
  }

  private static Object key(String type, Random random) {
    long number = random.nextLong() >> random.nextInt(64);
    double real = random.nextBoolean() ? DOUBLES[random.nextInt(DOUBLES.length)] : random.nextGaussian();
    switch (type) {
      case "byte": return (byte) number;
      case "short": return (short) number;
      case "int": return (int) number;
      case "long": return number;
      case "float": return (float) real;
      case "double": return real;
      case "string":
        return random.ints(random.nextInt(12), 0, LETTERS.length).mapToObj(at -> LETTERS[at]).collect(Collectors.joining());
      default: return BigInteger.valueOf(number);
    }
  }
}
