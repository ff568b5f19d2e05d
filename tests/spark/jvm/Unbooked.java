package cutdeck.test;

import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager;
import org.apache.spark.sql.api.java.UDF1;

/** The SQL function {@code unbooked(anything)}: the native memory that Spark does not know of, if one task runs. */
public final class Unbooked implements UDF1<Long, Long> {
  private static final long serialVersionUID = 1;

  @Override
  public Long call(Long anything) {
    long booked = TaskContext.get().taskMemoryManager().getMemoryConsumptionForThisTask();
    return CutdeckShuffleManager.current().nativeManager().memoryReserved() - booked;
  }
}
