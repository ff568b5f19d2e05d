package org.apache.spark.sql.execution;

import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import scala.collection.IndexedSeq;
import scala.collection.Seq;

/**
 * The signatures of Spark's class of this name, for the compiler alone: the jar leaves it out. javac cannot extend
 * the real one, since Scala wrote some of its inherited methods without their generic types.
 */
@SuppressWarnings("serial")
public class SortExec extends SparkPlan {
  public SortExec(Seq<SortOrder> sortOrder, boolean global, SparkPlan child, int testSpillFrequency) {}

  public native Seq<SortOrder> sortOrder();

  public native boolean global();

  public native SparkPlan child();

  public native int testSpillFrequency();

  public native boolean supportCodegen();

  public native SortExec withNewChildInternal(SparkPlan newChild);

  @Override
  public native Seq<Attribute> output();

  @Override
  public native RDD<InternalRow> doExecute();

  @Override
  public native Seq<SparkPlan> children();

  @Override
  public native SparkPlan withNewChildrenInternal(IndexedSeq<SparkPlan> newChildren);

  @Override
  public native int productArity();

  @Override
  public native Object productElement(int index);

  @Override
  public native boolean canEqual(Object other);
}
