import org.apache.spark.sql.SparkSessionExtensions;
import scala.runtime.AbstractFunction1;
import scala.runtime.BoxedUnit;

/** A user's own Spark extension, which records that a session applied it. */
public class UserExtension extends AbstractFunction1<SparkSessionExtensions, BoxedUnit> {
  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    System.setProperty("user.extension", "applied");
    return BoxedUnit.UNIT;
  }
}
