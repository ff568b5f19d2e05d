package org.apache.spark.shuffle.cutdeck;

import java.lang.reflect.Field;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.sql.execution.UnsafeRowSerializer;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.sql.internal.SQLConf;
import scala.Tuple2;
import scala.collection.Iterator;

/** What the plugin reads from Spark SQL, which an application may run without. */
final class SqlInternals {
  private static final Field FIELDS = Reflection.field(UnsafeRowSerializer.class, "numFields");
  private static final Field DATA_SIZE = Reflection.field(UnsafeRowSerializer.class, "dataSize");

  private SqlInternals() {}

  static int fields(Serializer rows) {
    return (Integer) Reflection.call(() -> FIELDS.get(rows));
  }

  /** Adaptive execution plans by this metric, which the bypassed serializer would have counted. */
  static void addDataSize(Serializer rows, long bytes) {
    SQLMetric metric = (SQLMetric) Reflection.call(() -> DATA_SIZE.get(rows));
    if (metric != null) {
      metric.add(bytes);
    }
  }

  /** The settings of the thread's active session whose keys start with the prefix. */
  static Map<String, String> sessionSettings(String prefix) {
    Map<String, String> found = new HashMap<>();
    for (Iterator<Tuple2<String, String>> all = SQLConf.get().getAllConfs().iterator(); all.hasNext(); ) {
      Tuple2<String, String> setting = all.next();
      if (setting._1().startsWith(prefix)) {
        found.put(setting._1(), setting._2());
      }
    }
    return found;
  }
}
