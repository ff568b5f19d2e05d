package org.apache.spark.shuffle.cutdeck;

import java.lang.reflect.Field;
import java.util.Comparator;
import java.util.function.BiConsumer;
import java.util.function.ToLongFunction;
import java.util.regex.Pattern;
import scala.math.Ordering;
import scala.runtime.BoxesRunTime;

/** Recognizes the natural order of an RDD's keys, and writes keys as bytes that sort the same way. */
final class NaturalOrder {
  /** Scala's orderings that agree with {@code compareTo} of the boxed type. */
  private static final Pattern SCALAS = Pattern.compile("scala\\.math\\.Ordering\\$"
      + "(Byte|Short|Int|Long|String|(Float|Double)(\\$TotalOrdering)?|Deprecated(Float|Double)Ordering)\\$");
  /** Spark's Java API sorts by Guava's, which Spark shades. */
  private static final Pattern GUAVAS = Pattern.compile("org\\.sparkproject\\.guava\\.collect\\.NaturalOrdering");

  private NaturalOrder() {}

  static boolean isAscending(Ordering<?> ordering) {
    String name = ordering.getClass().getName();
    if (name.startsWith("scala.math.LowPriorityOrderingImplicits")) {
      // Scala's wrapper of a Java comparator.
      for (Field field : ordering.getClass().getDeclaredFields()) {
        if (field.getType() == Comparator.class) {
          Object comparator = Reflection.call(() -> Reflection.field(ordering.getClass(), field.getName()).get(ordering));
          return comparator == Comparator.naturalOrder() || GUAVAS.matcher(comparator.getClass().getName()).matches();
        }
      }
    }
    return SCALAS.matcher(name).matches();
  }

  static boolean isDescending(Ordering<?> ordering) {
    return ordering.getClass().getName().startsWith("scala.math.") && isAscending(ordering.reverse());
  }

  /** An encoder for keys of the same class as {@code first}, or null if that is not a number or a string. */
  static BiConsumer<Object, Staging> encoder(Object first) {
    switch (first == null ? "" : first.getClass().getName()) {
      case "java.lang.Byte": return numbers(BoxesRunTime::unboxToByte);
      case "java.lang.Short": return numbers(BoxesRunTime::unboxToShort);
      case "java.lang.Integer": return numbers(BoxesRunTime::unboxToInt);
      case "java.lang.Long": return numbers(BoxesRunTime::unboxToLong);
      case "java.lang.Float": return numbers(key -> rank(BoxesRunTime.unboxToFloat(key)));
      case "java.lang.Double": return numbers(key -> rank(BoxesRunTime.unboxToDouble(key)));
      case "java.lang.String": return (key, out) -> writeString((String) key, out);
      default: return null;
    }
  }

  /** As {@link Double#compare}: -0.0 is below 0.0, and NaN above all else. */
  private static long rank(double value) {
    long bits = Double.doubleToLongBits(value);
    return bits < 0 ? bits ^ Long.MAX_VALUE : bits;
  }

  private static BiConsumer<Object, Staging> numbers(ToLongFunction<Object> value) {
    return (key, out) -> {
      long unsigned = value.applyAsLong(key) ^ Long.MIN_VALUE;
      int at = out.keys.claim(Long.BYTES);
      for (int index = 0; index < Long.BYTES; index++) {
        out.keys.bytes[at + index] = (byte) (unsigned >>> 56 - 8 * index);
      }
    };
  }

  /** Strings compare by UTF-16 units, so each unit is encoded alone, as in CESU-8. */
  private static void writeString(String key, Staging out) {
    for (int index = 0; index < key.length(); index++) {
      char unit = key.charAt(index);
      if (unit < 0x80) {
        out.write(unit);
      } else {
        if (unit < 0x800) {
          out.write(0xC0 | unit >> 6);
        } else {
          out.write(0xE0 | unit >> 12);
          out.write(0x80 | unit >> 6 & 0x3F);
        }
        out.write(0x80 | unit & 0x3F);
      }
    }
  }
}
