package org.cutdeck;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.nio.ByteBuffer;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.Test;

/** Nothing that Java code does may crash the JVM. */
public class MisuseTest extends Fixture {
  private static final Dependency HOST_SORTED = HASHED.orderBy(Dependency.Ordering.HOST);

  @Test
  public void aBadOptionIsNamed() {
    CutdeckException refusal = assertThrows(CutdeckException.InvalidOption.class,
        () -> new Manager(Collections.singletonMap("spark.cutdeck.codec", "\uD83C\uDCA1")));
    assertTrue(refusal.getMessage(), refusal.getMessage().matches(".*spark.cutdeck.codec.*\uD83C\uDCA1.*"));
  }

  @Test
  public void badArgumentsAreRefusedAndChangeNothing() {
    ShuffleHandle handle = manager.registerShuffle(0, 1, TEXT);
    Column good = Column.variable(ByteBuffer.allocateDirect(8), new int[] {0, 8});
    try (MapWriter writer = manager.getWriter(handle, 0, 0)) {
      for (int[] offsets : new int[][] {{0, 9}, {5, 2}, {-1, 3}, {0, -1}}) {
        Column bad = Column.variable(ByteBuffer.allocate(8), offsets);
        assertThrows(CutdeckException.InvalidArgument.class, () -> writer.write(new Batch(1, good, bad, new int[1])));
      }
      assertThrows(CutdeckException.InvalidArgument.class,
          () -> writer.write(new Batch(1, good, good, new int[] {-1})));
      assertThrows(CutdeckException.InvalidArgument.class, () -> writer.write(new Batch(1, good, good)));
      assertThrows(CutdeckException.InvalidArgument.class, () -> new Batch(2, good, good));
      assertThrows(CutdeckException.InvalidArgument.class, () -> new Batch(1, good, good, new int[0]));
      assertThrows(NullPointerException.class, () -> writer.write(null));
      manager.commitMapStatus(writer.commit());
    }
    assertEquals(Collections.emptyList(), readAll(handle, TaskOptions.DEFAULT));
    assertThrows(CutdeckException.class, () -> ShuffleHandle.of(new byte[] {1, 2, 3}));
    assertThrows(CutdeckException.class, () -> MapStatus.of(new byte[0]));
    assertThrows(CutdeckException.class, () -> manager.partitionBytes(handle, Selection.partitions(-1, 9)));
    assertThrows(CutdeckException.class, () -> manager.openBlockReader(handle, new byte[5], TaskOptions.DEFAULT));
    assertThrows(CutdeckException.class, () -> manager.registerShuffle(1, -1, TEXT));
    assertThrows(NullPointerException.class, () -> manager.getWriter(null, 0, 0));
  }

  @Test
  public void aColumnOfAnotherWidthIsNotCutIntoOtherRecords() {
    Dependency four = Dependency.ofBytes(1, 4, 4).partitionBy(Dependency.Partitioner.HASH);
    Column right = Column.fixed(ByteBuffer.allocate(64), 4);
    OutputFiles files = new OutputFiles(folder.getRoot().toPath().resolve("data"), Paths.get("unused"), 0, false);
    try (Writer map = manager.getWriter(manager.registerShuffle(0, 1, four), 0, 0);
        Writer output = manager.openOutputWriter(four, files, TaskOptions.DEFAULT)) {
      for (int width : new int[] {2, 8}) {
        Column wrong = Column.fixed(ByteBuffer.allocate(64), width);
        for (Writer writer : Arrays.asList(map, output)) {
          assertThrows(CutdeckException.InvalidArgument.class, () -> writer.write(new Batch(2, wrong, right)));
          assertThrows(CutdeckException.InvalidArgument.class, () -> writer.write(new Batch(2, right, wrong)));
          assertEquals(2, writer.write(new Batch(2, right, right)));
        }
        assertThrows(CutdeckException.InvalidArgument.class, () -> four.partitionByRanges(new Batch(2, wrong, right)));
      }
    }
  }

  @Test
  public void aReaderWhoseRecordsFoundNoMemoryNeverShowsAnEnd() {
    int size = 8 << 20;
    ShuffleHandle handle = shuffle(HASHED, new BatchBuilder(HASHED).add(bytes("k"), new byte[size]).take());
    try (Reader reader = manager.openReader(handle, Selection.partitions(0, 4))) {
      List<ByteBuffer> everything = new ArrayList<>();
      assertThrows(OutOfMemoryError.class, () -> {
        while (true) {
          everything.add(ByteBuffer.allocateDirect(size));
        }
      });
      assertThrows(OutOfMemoryError.class, () -> reader.next(BatchBuffer.direct()));
      everything.clear();
      assertThrows(CutdeckException.InvalidState.class, () -> reader.next(BatchBuffer.onHeap()));
    }
  }

  @Test
  public void closedObjectsRefuseCallsAndBatchesOutliveThem() {
    ShuffleHandle handle = shuffle(HASHED, batch(HASHED, numbered(10)));
    Reader reader = manager.openReader(handle, Selection.partitions(0, 4));
    manager.close();
    Batch batch = reader.next(BatchBuffer.direct());
    List<String> before = records(batch);
    reader.close();
    reader.close();
    reader.cancel();
    System.gc();
    assertEquals(before, records(batch));
    assertThrows(CutdeckException.InvalidState.class, () -> reader.next(BatchBuffer.direct()));
    assertThrows(CutdeckException.InvalidState.class, () -> manager.getWriter(handle, 0, 1));
  }

  @Test
  public void whatACallbackThrowsIsTheCause() {
    ShuffleHandle handle = shuffle(HOST_SORTED, batch(HASHED, numbered(100)));
    Error thrown = new AssertionError("mine");
    TaskOptions throwing = TaskOptions.DEFAULT.comparator((left, right) -> {
      throw thrown;
    });
    assertSame(thrown, assertThrows(CutdeckException.CallbackFailed.class, () -> readAll(handle, throwing)).getCause());

    AtomicReference<Reader> self = new AtomicReference<>();
    self.set(manager.openReader(handle, Selection.partition(0), TaskOptions.DEFAULT.comparator((left, right) -> {
      self.get().close();
      return 0;
    })));
    Throwable failure =
        assertThrows(CutdeckException.CallbackFailed.class, () -> drain(self.get(), BatchBuffer.onHeap()));
    assertEquals(CutdeckException.InvalidState.class, failure.getCause().getClass());

    self.set(manager.openReader(handle, Selection.partition(0),
        TaskOptions.DEFAULT.comparator((left, right) -> self.get().next(BatchBuffer.onHeap()).count())));
    failure = assertThrows(CutdeckException.CallbackFailed.class, () -> drain(self.get(), BatchBuffer.onHeap()));
    assertEquals(CutdeckException.InvalidState.class, failure.getCause().getClass());
  }

  @Test(timeout = 120_000)
  public void closeWaitsForACallInFlightAndCancelDoesNot() throws InterruptedException {
    ShuffleHandle handle = shuffle(HOST_SORTED, batch(HASHED, numbered(100)));
    CompletableFuture<Void> entered = new CompletableFuture<>();
    CompletableFuture<Void> released = new CompletableFuture<>();
    Reader reader = manager.openReader(handle, Selection.partition(0), TaskOptions.DEFAULT.comparator((left, right) -> {
      entered.complete(null);
      released.join();
      return 0;
    }));
    CompletableFuture<Batch> reading = CompletableFuture.supplyAsync(() -> reader.next(BatchBuffer.onHeap()));
    entered.join();
    Thread closing = new Thread(reader::close);
    closing.start();
    while (closing.getState() != Thread.State.WAITING) {
      assertTrue(closing.isAlive());
      Thread.yield();
    }
    reader.cancel();
    assertFalse(reading.isDone());
    released.complete(null);
    closing.join();
    assertEquals(0, manager.memoryReserved());
  }

  @Test(timeout = 120_000)
  public void racingCallsAndChangingOffsetsLeaveNothingReserved() {
    ShuffleHandle handle = manager.registerShuffle(0, 1, HASHED);
    Random random = new Random(1);
    int[] offsets = new int[5001];
    Column column = Column.variable(ByteBuffer.allocateDirect(20_000), offsets);
    for (int round = 0; round < 100; round++) {
      Arrays.setAll(offsets, at -> 4 * at);
      MapWriter writer = manager.getWriter(handle, 0, round);
      CompletableFuture<CutdeckException> writing = CompletableFuture.supplyAsync(() -> {
        while (true) {
          try {
            writer.write(new Batch(5000, column, column));
          } catch (CutdeckException.InvalidArgument | CutdeckException.InvalidState | CutdeckException.Cancelled end) {
            return end;
          }
        }
      });
      writer.spill();
      offsets[random.nextInt(5001)] = random.nextInt();
      if (random.nextBoolean()) {
        writer.cancel();
      }
      writer.close();
      writing.join();
      assertEquals(0, manager.memoryReserved());
    }
  }
}
