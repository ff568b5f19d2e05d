package org.apache.spark.shuffle.cutdeck;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NullsLast$;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.cutdeck.Dependency;
import org.cutdeck.KeyField;
import org.cutdeck.KeyField.Type;

/** A SQL sort's keys as fields of a row. */
final class SortKeys {
  /** The fields of the rows to sort: the input's columns, and then each key that must be computed. */
  final List<Expression> fields;
  private final List<KeyField> keys = new ArrayList<>();

  SortKeys(List<SortOrder> order, List<Attribute> columns) {
    fields = new ArrayList<>(columns);
    for (SortOrder key : order) {
      int position = 0;
      while (position < fields.size() && !fields.get(position).semanticEquals(key.child())) {
        position++;
      }
      if (position == fields.size()) {
        fields.add(key.child());
      }
      KeyField field = new KeyField(position, nativeType(key.dataType()));
      field = key.isAscending() ? field : field.descending();
      keys.add(key.nullOrdering() instanceof NullsLast$ ? field.nullsLast() : field);
    }
  }

  Dependency dependency(int partitions) {
    return Dependency.ofRows(partitions, fields.size())
        .keyFields(keys.toArray(new KeyField[0]))
        .orderBy(Dependency.Ordering.KEY);
  }

  /** Why cutdeck cannot order rows exactly as Spark would, or null if it can. */
  static String obstacle(List<SortOrder> order) {
    for (SortOrder key : order) {
      if (nativeType(key.dataType()) == null) {
        return "a key has the type " + key.dataType().catalogString();
      }
      if (!key.deterministic()) {
        return "a key is not deterministic";
      }
    }
    return order.isEmpty() ? "it has no keys" : null;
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
