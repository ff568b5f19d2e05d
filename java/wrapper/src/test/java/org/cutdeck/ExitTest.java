package org.cutdeck;

import static org.junit.Assert.assertEquals;

import java.time.Duration;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.junit.Test;

public class ExitTest extends Fixture {
  /** Leaves {@code main} while servers listen, a reader is open and a sink is in the middle of a report. */
  public static void main(String[] arguments) throws InterruptedException {
    Cutdeck.logTo(Cutdeck.LogLevel.DEBUG, (level, target, message) -> {});
    Map<String, String> settings = new HashMap<>();
    settings.put("spark.local.dir", arguments[0]);
    settings.put("spark.cutdeck.server.address", "127.0.0.1:0");
    ExitTest host = new ExitTest();
    host.manager = new Manager(settings);
    ShuffleHandle handle = host.shuffle(HASHED, batch(HASHED, numbered(1000)));
    host.manager.openReader(handle, Selection.partitions(0, 4)).next(BatchBuffer.onHeap());

    MetricsSystem system = new MetricsSystem("worker", Collections.singletonMap("spark.cutdeck.metrics.address", "0"));
    system.follow(host.manager);
    system.start();
    CountDownLatch reporting = new CountDownLatch(1);
    system.addSink("busy", Duration.ofSeconds(1), readings -> {
      while (system.read() != null) {
        reporting.countDown();
      }
    });
    reporting.await();
  }

  @Test(timeout = 900_000)
  public void aJvmExitsWithoutClosingAnything() throws Exception {
    ProcessBuilder command = new ProcessBuilder(System.getProperty("java.home") + "/bin/java",
        "-cp", System.getProperty("java.class.path"), getClass().getName(), folder.newFolder().getPath());
    for (int exit = 0; exit < Integer.getInteger("exits", 1); exit++) {
      Process jvm = command.redirectError(ProcessBuilder.Redirect.INHERIT).start();
      try {
        assertEquals(0, jvm.waitFor());
      } finally {
        jvm.destroyForcibly();
      }
    }
  }
}
