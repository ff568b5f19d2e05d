package org.apache.spark.shuffle.cutdeck;

/**
 * Recognizes a shuffle whose blocks will be fetched and decoded without the shuffle manager, and so must be in
 * Spark's own format. Delta Lake's optimized write does that. Spark, Iceberg, Hudi and Paimon have no such reader.
 *
 * <p>Its exchange is an ordinary one that no plan shows, so only the call stack tells it apart.
 */
final class DirectReaders {
  private static final String DELTA_WRITER = "DeltaOptimizedWriterExec";
  private static final String PLAN = "org.apache.spark.sql.execution.SparkPlan";

  private DirectReaders() {}

  static boolean isRegistering() {
    int plansBetween = 0;
    for (StackTraceElement frame : new Throwable().getStackTrace()) {
      if (frame.getClassName().contains(DELTA_WRITER)) {
        return true;
      }
      // Delta's writer executes its own exchange directly. With another plan in between, the exchange belongs
      // to the query whose result is being written.
      if (frame.getClassName().equals(PLAN) && frame.getMethodName().equals("execute") && ++plansBetween > 1) {
        return false;
      }
    }
    return false;
  }
}
