package org.apache.spark.shuffle.cutdeck;

import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import org.apache.spark.unsafe.Platform;

/** Reaches the members of Spark that are private, or that only some releases have. */
final class Reflection {
  interface Access<T> {
    T get() throws ReflectiveOperationException;
  }

  private Reflection() {}

  static Field field(Class<?> owner, String name) {
    Field field = call(() -> owner.getDeclaredField(name));
    field.setAccessible(true);
    return field;
  }

  static <T> T call(Access<T> access) {
    try {
      return access.get();
    } catch (InvocationTargetException thrown) {
      Platform.throwException(thrown.getCause());
      throw new AssertionError(thrown);
    } catch (ReflectiveOperationException failure) {
      throw new IllegalStateException("this Spark differs from the Apache release of its version", failure);
    }
  }
}
