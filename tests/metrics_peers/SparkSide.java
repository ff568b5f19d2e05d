import com.codahale.metrics.Clock;
import com.codahale.metrics.ExponentiallyDecayingReservoir;
import com.codahale.metrics.Gauge;
import com.codahale.metrics.Histogram;
import com.codahale.metrics.MetricRegistry;
import com.codahale.metrics.Reservoir;
import com.codahale.metrics.Timer;
import java.io.IOException;
import java.net.URI;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.metrics.source.Source;

/** Real Spark with the same `demo` source, arguments and dialogue as demo.c. */
public final class SparkSide {
  private SparkSide() {}

  public static void main(String[] arguments) throws IOException {
    SparkConf conf = new SparkConf().setMaster("local[1]").setAppName("demo");
    for (String argument : arguments) {
      String[] pair = argument.split("=", 2);
      conf.set(pair[0], pair[1]);
    }
    SparkContext spark = new SparkContext(conf.set("spark.ui.port", "0"));
    MetricRegistry registry = demo();
    spark.env().metricsSystem().registerSource(new Source() {
      @Override
      public String sourceName() {
        return "demo";
      }

      @Override
      public MetricRegistry metricRegistry() {
        return registry;
      }
    });
    System.out.println(URI.create(spark.uiWebUrl().get()).getPort());
    System.in.readAllBytes();
    spark.stop();
  }

  private static MetricRegistry demo() {
    MetricRegistry registry = new MetricRegistry();
    registry.counter("count").inc(3);
    registry.counter("with space/and-slash").dec(4);
    registry.register("whole", (Gauge<Long>) () -> 7L);
    registry.register("large", (Gauge<Double>) () -> 1.5e10);
    registry.register("tie", (Gauge<Double>) () -> 0.125);
    registry.register("flag", (Gauge<Boolean>) () -> true);
    registry.register("text", (Gauge<String>) () -> "hello");
    registry.meter("meter").mark(3);
    Histogram histogram = registry.register("histogram", new Histogram(withinOneSecond()));
    Timer timer = registry.register("timer", new Timer(withinOneSecond()));
    for (int value = 1; value <= 10; value++) {
      histogram.update(value);
      timer.update(value * 1_250_000L, TimeUnit.NANOSECONDS);
    }
    return registry;
  }

  /** Spark's reservoir, on a clock that stands still so that all values weigh the same. */
  private static Reservoir withinOneSecond() {
    return new ExponentiallyDecayingReservoir(1028, 0.015, new Clock() {
      @Override
      public long getTick() {
        return 0;
      }

      @Override
      public long getTime() {
        return 0;
      }
    });
  }
}
