package cutdeck.test;

import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager;

/** Runs one shuffle, and returns from main without stopping Spark. */
public final class Application {
  private Application() {}

  public static void main(String[] arguments) {
    System.out.println(Jobs.pairs(new JavaSparkContext(new SparkConf()), "group", 100));
    System.out.println(CutdeckShuffleManager.current().counts().taken());
  }
}
