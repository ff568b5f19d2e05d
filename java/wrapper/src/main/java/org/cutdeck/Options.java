package org.cutdeck;

import java.util.Map;

/** Settings in their native form, for the length of a constructor's call. */
final class Options extends NativeObject {
  private Options() {
    super(create());
  }

  static Options of(Map<String, String> settings) {
    Cutdeck.load();
    Options options = new Options();
    try {
      settings.forEach((key, value) -> options.run(self -> set(self, Cutdeck.utf8(key), Cutdeck.utf8(value))));
      return options;
    } catch (RuntimeException failure) {
      options.close();
      throw failure;
    }
  }

  private static native long create();

  private static native void set(long self, byte[] key, byte[] value);

  @Override
  native void free(long self);
}
