package org.cutdeck;

/** A thread-safe handle through which the host updates one metric. Closing it leaves the metric in its registry. */
public final class Metric extends NativeObject {
  /** The types of cutdeck.h, in its order. */
  public enum Type {
    /** An update sets the value. */
    GAUGE,
    /** An update, which may be negative, is added to the count. */
    COUNTER,
    /** An update is one value of the distribution. */
    HISTOGRAM,
    /** An update is a number of events. */
    METER,
    /** An update is one event's duration in nanoseconds. */
    TIMER
  }

  Metric(long pointer) {
    super(pointer);
  }

  public void update(long value) {
    run(self -> update(self, value));
  }

  private static native void update(long self, long value);

  @Override
  native void free(long self);
}
