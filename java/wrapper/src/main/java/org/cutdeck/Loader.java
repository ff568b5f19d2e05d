package org.cutdeck;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Finds and loads the JNI library, once for each class loader. */
final class Loader {
  private static final String NAME = "cutdeck_jni";
  private static final String FILE = "lib" + NAME + ".so";
  private static final int MAJOR = 1;

  private static volatile boolean loaded;
  private static String failure;

  private Loader() {}

  static void load(String path, List<String> directories) {
    if (loaded) {
      return;
    }
    synchronized (Loader.class) {
      if (!loaded && failure == null) {
        failure = attempt(path != null ? path : System.getProperty("cutdeck.library.path"), directories);
        loaded = failure == null;
      }
      if (failure != null) {
        throw new CutdeckException.LibraryUnavailable("cannot load cutdeck's native library: " + failure);
      }
    }
  }

  /** Returns what went wrong, or null. */
  private static String attempt(String path, List<String> directories) {
    String platform = platform();
    URL copy = Loader.class.getResource("native/" + platform + "/" + FILE);
    try {
      if (path != null) {
        System.load(Paths.get(path).toAbsolutePath().toString());
      } else if (copy == null) {
        System.loadLibrary(NAME);
      } else {
        unpackAnywhere(copy, directories);
      }
      int major = Cutdeck.version0() / 1_000_000;
      return major == MAJOR ? null : "its major version is " + major + ", not " + MAJOR;
    } catch (UnsatisfiedLinkError error) {
      String missing = path == null && copy == null ? "the jar has none for " + platform + ", and " : "";
      return missing + error.getMessage();
    } catch (LinkageError mismatch) {
      return "it was built for another version of this jar: " + mismatch;
    }
  }

  private static String platform() {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT).replace(" ", "");
    return system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
  }

  /** A directory may be full, read-only or mounted noexec, so several are tried. */
  private static void unpackAnywhere(URL copy, List<String> preferred) {
    List<String> directories = new ArrayList<>(preferred);
    directories.add(System.getProperty("cutdeck.library.dir"));
    directories.add(System.getProperty("java.io.tmpdir"));
    directories.add(System.getProperty("user.dir"));
    List<String> problems = new ArrayList<>();
    for (String directory : directories) {
      if (directory != null) {
        try {
          unpack(copy, Paths.get(directory));
          return;
        } catch (IOException | InvalidPathException | UnsatisfiedLinkError problem) {
          problems.add("in " + directory + ": " + problem);
        }
      }
    }
    throw new UnsatisfiedLinkError(String.join("; ", problems));
  }

  private static void unpack(URL copy, Path directory) throws IOException {
    File folder = Files.createTempDirectory(directory, "cutdeck-").toFile();
    File file = new File(folder, FILE).getAbsoluteFile();
    try {
      // A stream, since on Java 8 an interrupt closes a channel: one killed task would make loading fail for all
      // later ones.
      try (InputStream from = copy.openStream(); OutputStream to = new FileOutputStream(file)) {
        byte[] piece = new byte[64 << 10];
        for (int count; (count = from.read(piece)) >= 0; ) {
          to.write(piece, 0, count);
        }
      }
      System.load(file.getPath());
    } finally {
      // A loaded library stays mapped, so a killed process leaves nothing. NFS keeps a mapped file,
      // and so its folder, which is no reason to fail.
      file.delete();
      folder.delete();
    }
  }
}
