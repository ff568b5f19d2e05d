package org.apache.spark.shuffle.cutdeck;

import java.lang.reflect.Method;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.ColumnarRule;
import org.apache.spark.sql.execution.SortExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.runtime.AbstractFunction1;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Puts {@link CutdeckSort} in a session's plans. It is a columnar rule because those run last, after adaptive
 * execution has split skewed joins and chosen its join strategies.
 */
public final class SortExtension extends AbstractFunction1<SparkSessionExtensions, BoxedUnit> {
  private static final Logger LOG = LoggerFactory.getLogger(CutdeckShuffleManager.class);

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    extensions.injectColumnar(session -> new ColumnarRule() {
      @Override
      public Rule<SparkPlan> postColumnarTransitions() {
        return new ReplaceSorts();
      }
    });
    return BoxedUnit.UNIT;
  }

  private static final class ReplaceSorts extends Rule<SparkPlan> {
    @Override
    public SparkPlan apply(SparkPlan plan) {
      return plan.transformUp(new ReplaceSort());
    }
  }

  private static final class ReplaceSort extends AbstractPartialFunction<SparkPlan, SparkPlan> {
    private static final Method REPLACING = Reflection.call(() -> {
      boolean scala212 = scala.util.Properties.versionNumberString().startsWith("2.12.");
      String name = SortExtension.class.getPackage().getName() + (scala212 ? ".CutdeckSort" : ".CutdeckSortScala213");
      return Class.forName(name).getMethod("replacing", SortExec.class);
    });

    @Override
    public boolean isDefinedAt(SparkPlan node) {
      if (node.getClass() != SortExec.class) {
        return false;
      }
      CutdeckShuffleManager manager = CutdeckShuffleManager.current();
      return manager != null && manager.chooser.reasonToStayOff() == null;
    }

    @Override
    public SparkPlan apply(SparkPlan stock) {
      SortNode sort = (SortNode) Reflection.call(() -> REPLACING.invoke(null, stock));
      String obstacle = SortKeys.obstacle(sort.keys(), stock.outputPartitioning());
      if (obstacle != null) {
        LOG.info("A sort runs Spark's own code: {}", obstacle);
        return stock;
      }
      LOG.info("A sort is native");
      return (SparkPlan) sort;
    }

    @Override
    public <A extends SparkPlan, B> B applyOrElse(A node, scala.Function1<A, B> otherwise) {
      @SuppressWarnings("unchecked")
      B result = isDefinedAt(node) ? (B) apply(node) : otherwise.apply(node);
      return result;
    }
  }
}
