package org.cutdeck;

import java.util.Map;

/**
 * Where reports go. It is called on a thread of its own: each period, on request, and at the stop.
 * It must not start, stop or close a metrics system, or ask one for a report.
 */
public interface Sink {
  /** Takes each metric's reading by its full name. An exception is logged and counted. */
  void report(Map<String, Reading> readings) throws Exception;

  /** Runs after the last report. */
  default void close() throws Exception {}
}
