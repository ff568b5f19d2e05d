package org.apache.spark.shuffle.cutdeck;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BinaryExpression;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NullsLast$;
import org.apache.spark.sql.catalyst.expressions.Pmod;
import org.apache.spark.sql.catalyst.expressions.Remainder;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.plans.physical.Partitioning;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.cutdeck.Dependency;
import org.cutdeck.KeyField;
import org.cutdeck.KeyField.Type;

/** A SQL sort's keys as fields of a row. */
final class SortKeys {
  private static final Pattern NEVER_FAIL = Pattern.compile("org\\.apache\\.spark\\.sql\\.catalyst\\.\\w+\\.("
      + "AttributeReference|Literal|GetStructField|Coalesce|If|CaseWhen|IsNull|IsNotNull|And|Or|Not|In|InSet|EqualTo"
      + "|(Less|Greater)Than(OrEqual)?|Lower|Upper|Length|Substring|StringTrim|Year|Month|Murmur3Hash|XxHash64"
      + "|NormalizeNaNAndZero|KnownFloatingPointNormalized)");

  /** The fields of the rows to sort: the input's columns, and then each key that must be computed. */
  final List<Expression> fields;
  private final List<KeyField> keys = new ArrayList<>();

  SortKeys(List<SortOrder> order, List<Attribute> columns) {
    fields = new ArrayList<>(columns);
    for (SortOrder key : order) {
      int position = columnOf(key.child(), columns);
      if (position < 0) {
        position = fields.size();
        fields.add(key.child());
      }
      KeyField field = new KeyField(position, nativeType(key.dataType()));
      field = key.isAscending() ? field : field.descending();
      keys.add(key.nullOrdering() instanceof NullsLast$ ? field.nullsLast() : field);
    }
  }

  /**
   * The index of the column that is this key, or -1. It avoids {@code semanticEquals}, which in a task would
   * look into a subquery's plan.
   */
  private static int columnOf(Expression key, List<Attribute> columns) {
    for (int index = 0; key instanceof Attribute && index < columns.size(); index++) {
      if (columns.get(index).exprId().equals(((Attribute) key).exprId())) {
        return index;
      }
    }
    return -1;
  }

  Dependency dependency(int partitions) {
    return Dependency.ofRows(partitions, fields.size())
        .keyFields(keys.toArray(new KeyField[0]))
        .orderBy(Dependency.Ordering.KEY);
  }

  /** Why cutdeck cannot order rows exactly as Spark would, or null if it can. */
  static String obstacle(List<SortOrder> order, Partitioning input) {
    for (SortOrder key : order) {
      if (nativeType(key.dataType()) == null) {
        return "a key has the type " + key.dataType().catalogString();
      }
      if (!key.deterministic()) {
        return "a key is not deterministic";
      }
      // cutdeck computes every key for every row, but Spark computes a later key only to break a tie. So a key that
      // can throw might fail a query that Spark would finish.
      if (key != order.get(0) && key.child().exists(SortKeys::canFail) && !isComputedBy(input, key.child())) {
        return "a key after the first is an expression that could fail";
      }
    }
    return order.isEmpty() ? "it has no keys" : null;
  }

  private static boolean canFail(Expression node) {
    if (node instanceof Cast) {
      return !Cast.canUpCast(((Cast) node).child().dataType(), node.dataType());
    }
    if (node instanceof Pmod || node instanceof Remainder) {
      Expression divisor = ((BinaryExpression) node).right();
      Object value = divisor instanceof Literal ? ((Literal) divisor).value() : null;
      return !(value instanceof Number) || ((Number) value).longValue() == 0;
    }
    return !NEVER_FAIL.matcher(node.getClass().getName()).matches();
  }

  /** Whether an exchange has computed the key for every row, as it has for a join or an ORDER BY. */
  private static boolean isComputedBy(Partitioning input, Expression key) {
    return input instanceof Expression && ((Expression) input).containsChild().exists(
        child -> (child instanceof SortOrder ? ((SortOrder) child).child() : (Expression) child).semanticEquals(key));
  }

  /** By the name of the class, since some types are only in later releases. */
  private static Type nativeType(DataType type) {
    switch (type.getClass().getName().replace("org.apache.spark.sql.types.", "").replace("$", "")) {
      case "NullType": case "BooleanType": case "ByteType": return Type.INT8;
      case "ShortType": return Type.INT16;
      case "IntegerType": case "DateType": case "YearMonthIntervalType": return Type.INT32;
      case "LongType": case "TimestampType": case "TimestampNTZType": case "DayTimeIntervalType": case "TimeType":
        return Type.INT64;
      case "FloatType": return Type.FLOAT32;
      case "DoubleType": return Type.FLOAT64;
      case "DecimalType":
        return ((DecimalType) type).precision() <= Decimal.MAX_LONG_DIGITS() ? Type.INT64 : Type.WIDE_DECIMAL;
      case "BinaryType": return Type.BYTES;
      // Strings of any other collation are not equal to the default type.
      case "StringType": return DataTypes.StringType.equals(type) ? Type.BYTES : null;
      default: return null;
    }
  }
}
