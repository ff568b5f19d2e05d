package org.apache.spark.shuffle.cutdeck;

import java.util.List;
import java.util.function.Function;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;

/** A {@link CutdeckSort} in terms that are the same under every Scala. As a function, it projects its rows. */
interface SortNode extends Function<List<Expression>, UnsafeProjection> {
  List<SortOrder> keys();

  List<Attribute> columns();
}
