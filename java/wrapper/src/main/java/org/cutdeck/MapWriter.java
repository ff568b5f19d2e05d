package org.cutdeck;

/** Writes one attempt of a map of a registered shuffle. See {@link Manager#getWriter}. */
public final class MapWriter extends Writer {
  MapWriter(long pointer, Callbacks callbacks, ShuffleHandle handle) {
    super(pointer, callbacks, handle.keyWidth(), handle.valueWidth());
  }

  /** Publishes the output, and gives its status for {@link Manager#commitMapStatus} on the driver. */
  public MapStatus commit() {
    return MapStatus.of(call(Writer::commit));
  }
}
