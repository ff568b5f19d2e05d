package org.cutdeck;

import java.util.Objects;
import java.util.function.Supplier;

/** The metrics of one source. After it is closed, a {@link MetricsSystem} goes on reporting them. */
public final class Registry extends NativeObject {
  private final boolean owned;

  public Registry() {
    this(open(), true);
  }

  Registry(long pointer, boolean owned) {
    super(pointer);
    this.owned = owned;
  }

  private static long open() {
    Cutdeck.load();
    return create();
  }

  /** The metric with this name, which is made if it is new. */
  public Metric metric(Metric.Type type, String name) {
    return new Metric(call(self -> metric(self, type.ordinal(), Cutdeck.utf8(name))));
  }

  /**
   * Adds a gauge that is read for each report, on any thread. A value that is not a number or a
   * boolean is reported as text. Null, or an exception, leaves the gauge out of that report.
   */
  public void gauge(String name, Supplier<?> read) {
    run(self -> gauge(self, Cutdeck.utf8(name), Objects.requireNonNull(read)));
  }

  /** Removes a metric from later reports. */
  public void remove(String name) {
    run(self -> remove(self, Cutdeck.utf8(name)));
  }

  @Override
  void free(long self) {
    if (owned) {
      destroy(self);
    }
  }

  private static native long create();

  private static native long metric(long self, int type, byte[] name);

  private static native void gauge(long self, byte[] name, Supplier<?> read);

  private static native void remove(long self, byte[] name);

  private static native void destroy(long self);
}
