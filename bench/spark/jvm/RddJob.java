package cutdeck.bench;

import java.util.Iterator;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Shuffles, sorts or reduces 8M pairs of a number and a short string, with the context's serializer. */
public final class RddJob {
    private static final int PAIRS_PER_MAP = 1_000_000;

    private RddJob() {}

    public static long run(JavaSparkContext spark, String job) {
        JavaPairRDD<Long, String> pairs =
                spark.parallelize(List.of(0L, 1L, 2L, 3L, 4L, 5L, 6L, 7L), 8).flatMapToPair(RddJob::pairs);
        switch (job) {
            case "rdd":
                return digest(pairs.partitionBy(new HashPartitioner(200)));
            case "rdd-sort":
                return digestSorted(pairs.sortByKey(true, 8));
            case "rdd-sort-text":
                return digestSorted(pairs.mapToPair(Tuple2::swap).sortByKey(true, 8));
            case "rdd-reduce":
                return digest(pairs.mapValues(String::hashCode).reduceByKey(Integer::sum, 8));
            case "rdd-reduce-few":
                return digest(pairs.mapToPair(pair -> new Tuple2<>(pair._1() % 100, pair._1())).reduceByKey(Long::sum, 8));
            default:
                throw new IllegalArgumentException(job);
        }
    }

    private static long digest(JavaPairRDD<?, ?> pairs) {
        return pairs.map(pair -> (long) pair._1().hashCode() * pair._2().hashCode()).reduce(Long::sum);
    }

    private static <K extends Comparable<K>, V> long digestSorted(JavaPairRDD<K, V> pairs) {
        return pairs.mapPartitions(partition -> {
            long digest = 0;
            for (K last = null; partition.hasNext(); ) {
                Tuple2<K, V> pair = partition.next();
                if (last != null && last.compareTo(pair._1()) > 0) {
                    throw new IllegalStateException("out of order: " + pair);
                }
                last = pair._1();
                digest += (long) last.hashCode() * pair._2().hashCode();
            }
            return List.of(digest).iterator();
        }).reduce(Long::sum);
    }

    private static Iterator<Tuple2<Long, String>> pairs(long map) {
        return LongStream.range(map * PAIRS_PER_MAP, (map + 1) * PAIRS_PER_MAP)
                .mapToObj(n -> new Tuple2<>(n * 7919 % 1_000_003, "user" + n % 50_000))
                .iterator();
    }
}
