package cutdeck.test;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import scala.Tuple2;

/** Jobs that Python cannot express. */
public final class Jobs {
  private Jobs() {}

  /** A line for each row, with its partition and its exact bytes, sorted. */
  public static String placedRows(RDD<InternalRow> rows) {
    List<String> lines = new ArrayList<>(lines(rows));
    Collections.sort(lines);
    return String.join("\n", lines);
  }

  /** A digest of the same lines in the order of the rows. It is empty if there are none. */
  public static String orderedRows(RDD<InternalRow> rows) {
    List<String> lines = lines(rows);
    return lines.isEmpty() ? "" : UUID.nameUUIDFromBytes(lines.toString().getBytes(StandardCharsets.UTF_8)).toString();
  }

  private static List<String> lines(RDD<InternalRow> rows) {
    return rows.toJavaRDD()
        .map(row -> TaskContext.getPartitionId() + " " + Base64.getEncoder().encodeToString(((UnsafeRow) row).getBytes()))
        .collect();
  }

  /** Shuffles the pairs {@code (n % 100, n)} for each n below the count, and prints the result in order of key. */
  public static String pairs(JavaSparkContext spark, String operation, int count) {
    JavaPairRDD<Integer, Long> pairs = spark
        .parallelize(IntStream.range(0, count).boxed().collect(Collectors.toList()), 2)
        .mapToPair(number -> new Tuple2<>(number % 100, (long) number));
    JavaPairRDD<Integer, Long> sums;
    switch (operation) {
      case "group":
        sums = pairs.groupByKey(3).mapValues(Jobs::sum);
        break;
      case "reduce":
        sums = pairs.reduceByKey(Long::sum, 3);
        break;
      case "sort":
        return pairs.repartitionAndSortWithinPartitions(new HashPartitioner(1)).keys().collect().toString();
      default:
        throw new IllegalArgumentException(operation);
    }
    List<Tuple2<Integer, Long>> found = new ArrayList<>(sums.collect());
    found.sort((left, right) -> left._1().compareTo(right._1()));
    return found.stream().map(Tuple2::_2).collect(Collectors.toList()).toString();
  }

  /** Shuffles the pairs of a table's first two columns as an RDD, and counts them. */
  public static long shufflePairs(Dataset<Row> table, int partitions) {
    return table.toJavaRDD().mapToPair(row -> new Tuple2<>(row.get(0), row.get(1)))
        .partitionBy(new HashPartitioner(partitions)).count();
  }

  private static long sum(Iterable<Long> values) {
    long sum = 0;
    for (long value : values) {
      sum += value;
    }
    return sum;
  }
}
