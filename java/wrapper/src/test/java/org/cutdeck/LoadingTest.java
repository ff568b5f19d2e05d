package org.cutdeck;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.lang.reflect.InvocationTargetException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

public class LoadingTest {
  @Rule public final TemporaryFolder folder = new TemporaryFolder();

  private static URLClassLoader freshLoader() {
    return new URLClassLoader(new URL[] {Cutdeck.class.getProtectionDomain().getCodeSource().getLocation()}, null);
  }

  private static void load(ClassLoader loader, String path, List<String> directories) throws Exception {
    loader.loadClass(Cutdeck.class.getName()).getMethod("load", String.class, List.class)
        .invoke(null, path, directories);
  }

  private static void useManager(ClassLoader loader) throws Exception {
    ((AutoCloseable) loader.loadClass(Manager.class.getName()).getConstructor().newInstance()).close();
  }

  @Test
  public void aSecondClassLoaderUnpacksInTheFirstDirectoryThatWorks() throws Exception {
    assertTrue(Cutdeck.version().startsWith("1."));
    File chosen = folder.newFolder();
    try (URLClassLoader loader = freshLoader()) {
      load(loader, null, Arrays.asList(new File(chosen, "missing").getPath(), chosen.getPath()));
      useManager(loader);
    }
    assertTrue(Files.readAllLines(new File("/proc/self/maps").toPath()).toString().contains(chosen.getPath()));
    assertArrayEquals(new String[0], chosen.list());
  }

  @Test
  public void everyErrorCarriesTheLoadersMessage() throws Exception {
    File broken = folder.newFile("broken.so");
    try (URLClassLoader loader = freshLoader()) {
      Throwable first = assertThrows(InvocationTargetException.class,
          () -> load(loader, broken.getPath(), Collections.emptyList())).getCause();
      assertTrue(first.getMessage(), first.getMessage().matches(".*broken.so.*file too short.*"));
      Throwable later = assertThrows(InvocationTargetException.class, () -> useManager(loader)).getCause();
      assertEquals(first.toString(), later.toString());
    }
  }
}
