package org.apache.spark.shuffle.cutdeck;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.execution.SortExec;
import org.apache.spark.sql.execution.SparkPlan;
import scala.collection.JavaConverters;
import scala.collection.Seq;

/**
 * A {@code SortExec} that sorts natively. As a subclass, it is still a sort to every rule that looks for one.
 *
 * <p>Scala 2.13 gives Spark's methods another {@code Seq}, so the build makes a second copy of this class with that
 * type. Every use of those methods belongs here.
 */
public final class CutdeckSort extends SortExec implements SortNode {
  private static final long serialVersionUID = 1;

  private SortFunction function;

  public CutdeckSort(Seq<SortOrder> sortOrder, boolean global, SparkPlan child, int testSpillFrequency) {
    super(sortOrder, global, child, testSpillFrequency);
  }

  /** Not a constructor, since Spark copies a node by whichever constructor fits. */
  public static SortNode replacing(SortExec stock) {
    return new CutdeckSort(stock.sortOrder(), stock.global(), stock.child(), stock.testSpillFrequency());
  }

  @Override
  public List<SortOrder> keys() {
    return new ArrayList<>(JavaConverters.asJavaCollection(sortOrder()));
  }

  @Override
  public List<Attribute> columns() {
    return new ArrayList<>(JavaConverters.asJavaCollection(output()));
  }

  @Override
  public UnsafeProjection apply(List<Expression> expressions) {
    return UnsafeProjection.create(JavaConverters.asScalaBuffer(expressions).toList(), output());
  }

  @Override
  public RDD<InternalRow> doExecute() {
    // Spark makes the metrics at their first use, which must be on the driver.
    metrics();
    RDD<InternalRow> rows = child().execute();
    function = new SortFunction(this, rows);
    return rows.mapPartitionsInternal(function, false, rows.elementClassTag());
  }

  /** A sort-merge join calls this in its task, once it needs no more rows. */
  @Override
  public void cleanupResources() {
    if (function != null) {
      function.stop();
    }
    super.cleanupResources();
  }

  @Override
  public boolean supportCodegen() {
    return false;
  }

  @Override
  public String nodeName() {
    return "CutdeckSort";
  }

  @Override
  public SortExec withNewChildInternal(SparkPlan newChild) {
    return new CutdeckSort(sortOrder(), global(), newChild, testSpillFrequency());
  }

  /** Never equal to a plain SortExec: if a rule returns an equal node, Spark keeps the old one. */
  @Override
  public boolean canEqual(Object other) {
    return other instanceof CutdeckSort;
  }

  @Override
  public boolean equals(Object other) {
    return canEqual(other) && super.equals(other);
  }

  @Override
  public int hashCode() {
    return super.hashCode();
  }
}
