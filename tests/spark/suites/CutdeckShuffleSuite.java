package cutdeck.test;

import org.apache.spark.SortShuffleSuite;

/** Spark's {@code ShuffleSuite}, which takes no settings from system properties. */
public class CutdeckShuffleSuite extends SortShuffleSuite {
  @Override
  public void beforeAll() {
    super.beforeAll();
    for (String key : new String[] {"spark.shuffle.manager", "spark.executor.extraJavaOptions"}) {
      conf().set(key, System.getProperty(key));
    }
  }
}
