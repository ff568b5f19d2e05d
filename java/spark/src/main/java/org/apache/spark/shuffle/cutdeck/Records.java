package org.apache.spark.shuffle.cutdeck;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.spark.Partitioner;
import org.apache.spark.serializer.SerializationStream;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.unsafe.Platform;
import org.cutdeck.Column;
import scala.Product2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** The loops that run once for each record of a map. Spark reuses a record once the iterator moves on. */
final class Records {
  private static final long FIRST_BYTE = Platform.BYTE_ARRAY_OFFSET;

  private Records() {}

  static <K, V> void copyRows(Iterator<Product2<K, V>> records, Partitioner partitioner, Staging staging) {
    while (records.hasNext()) {
      Product2<K, V> record = records.next();
      copyRow((UnsafeRow) record._2(), staging);
      staging.endRecord(partitioner.getPartition(record._1()));
    }
  }

  static void copyRow(UnsafeRow row, Staging staging) {
    int size = row.getSizeInBytes();
    int to = staging.values.claim(size);
    Object base = row.getBaseObject();
    if (base instanceof byte[]) {
      // Rows are usually in a byte array, and arraycopy is faster than Unsafe for those.
      System.arraycopy((byte[]) base, (int) (row.getBaseOffset() - FIRST_BYTE), staging.values.bytes, to, size);
    } else {
      Platform.copyMemory(base, row.getBaseOffset(), staging.values.bytes, FIRST_BYTE + to, size);
    }
  }

  static void serialize(
      Iterator<? extends Product2<?, ?>> records, Partitioner partitioner, Serializer serializer, Staging staging) {
    ClassTag<Object> anything = ClassTag$.MODULE$.Object();
    try (SerializationStream stream = serializer.newInstance().serializeStream(staging)) {
      while (records.hasNext()) {
        Product2<?, ?> record = records.next();
        int partition = partitioner.getPartition(record._1());
        stream.writeKey(record._1(), anything);
        stream.flush();
        staging.endKey();
        stream.writeValue(record._2(), anything);
        stream.flush();
        staging.endRecord(partition);
      }
    }
  }

  /** Writes one key or value of a column that is on the heap. The stream's exception passes through unchecked. */
  static void writeItem(Column column, int index, OutputStream out) {
    try {
      out.write(column.data().array(), column.start(index), column.end(index) - column.start(index));
    } catch (IOException failure) {
      Platform.throwException(failure);
    }
  }
}
