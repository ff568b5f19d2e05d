package cutdeck.bench;

import java.util.Iterator;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Shuffles 8M pairs of a number and a short string into 200 partitions, with the context's serializer. */
public final class RddJob {
    private static final int PAIRS_PER_MAP = 1_000_000;

    private RddJob() {}

    public static long run(JavaSparkContext spark) {
        return spark.parallelize(List.of(0L, 1L, 2L, 3L, 4L, 5L, 6L, 7L), 8)
                .flatMapToPair(RddJob::pairs)
                .partitionBy(new HashPartitioner(200))
                .map(pair -> pair._1() * pair._2().hashCode())
                .reduce(Long::sum);
    }

    private static Iterator<Tuple2<Long, String>> pairs(long map) {
        return LongStream.range(map * PAIRS_PER_MAP, (map + 1) * PAIRS_PER_MAP)
                .mapToObj(n -> new Tuple2<>(n * 7919 % 1_000_003, "user" + n % 50_000))
                .iterator();
    }
}
