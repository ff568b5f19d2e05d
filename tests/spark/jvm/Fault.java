package cutdeck.test;

import org.apache.spark.TaskContext;
import org.apache.spark.sql.api.java.UDF2;

/** The SQL function {@code fault(kind, value)}: it misbehaves as asked, and returns the value. */
public final class Fault implements UDF2<String, Long, Long> {
  private static final long serialVersionUID = 1;

  @Override
  public Long call(String kind, Long value) throws InterruptedException {
    TaskContext task = TaskContext.get();
    boolean firstAttempt = task.attemptNumber() == 0 && task.stageAttemptNumber() == 0;
    if (kind.equals("halt once") && firstAttempt) {
      Runtime.getRuntime().halt(1);
    } else if (kind.equals("fail once") && firstAttempt) {
      throw new IllegalStateException("a planned failure");
    }
    while (kind.equals("stall") || (kind.equals("stall once") && firstAttempt)) {
      task.killTaskIfInterrupted();
      Thread.sleep(10);
    }
    return value;
  }
}
