package org.cutdeck;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import org.apache.arrow.c.ArrowArray;
import org.apache.arrow.c.ArrowArrayStream;
import org.apache.arrow.c.ArrowSchema;
import org.apache.arrow.c.Data;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** Arrow's own Java library is the other side. Its allocator fails the test if anything leaks. */
public class ArrowTest extends Fixture {
  private static final Schema NUMBERS =
      new Schema(Collections.singletonList(Field.nullable("n", new ArrowType.Int(32, true))));

  private final RootAllocator allocator = new RootAllocator();
  private final ArrowSchema schema = ArrowSchema.allocateNew(allocator);
  private final ArrowArray input = ArrowArray.allocateNew(allocator);
  private final ArrowArray output = ArrowArray.allocateNew(allocator);

  @Before
  public void exportInput() {
    try (VectorSchemaRoot root = VectorSchemaRoot.create(NUMBERS, allocator)) {
      IntVector numbers = (IntVector) root.getVector(0);
      numbers.setSafe(0, 3);
      numbers.setSafe(2, -1);
      root.setRowCount(3);
      Data.exportVectorSchemaRoot(allocator, root, null, input, schema);
    }
  }

  @After
  public void release() {
    schema.release();
    input.release();
    schema.close();
    input.close();
    output.close();
    allocator.close();
  }

  private String importOutput() {
    try (VectorSchemaRoot root = VectorSchemaRoot.create(NUMBERS, allocator)) {
      Data.importIntoVectorSchemaRoot(allocator, output, root, null);
      return root.getVector(0).toString();
    }
  }

  @Test
  public void batchesAreRangedAndSorted() throws IOException {
    Dependency sorted = UnsafeArrow.dependency(2, schema.memoryAddress())
        .keyFields(KeyField.ofColumn(0).nullsLast()).orderBy(Dependency.Ordering.KEY);
    ShuffleHandle handle = manager.registerShuffle(0, 1, UnsafeArrow.partitionByRanges(sorted, input.memoryAddress()));
    try (MapWriter writer = manager.getWriter(handle, 0, 0)) {
      assertEquals(3, UnsafeArrow.write(writer, schema.memoryAddress(), input.memoryAddress(), null, 0));
      manager.commitMapStatus(writer.commit());
    }
    try (Reader reader = manager.openReader(handle, Selection.partitions(0, 2))) {
      assertTrue(UnsafeArrow.next(reader, 10, output.memoryAddress()));
      assertEquals("[-1, 3, null]", importOutput());
    }
    try (Reader reader = manager.openReader(handle, Selection.partitions(0, 2));
        ArrowArrayStream stream = ArrowArrayStream.allocateNew(allocator)) {
      UnsafeArrow.exportStream(reader, 10, stream.memoryAddress());
      try (ArrowReader batches = Data.importArrayStream(allocator, stream)) {
        assertTrue(batches.loadNextBatch());
        assertEquals("[-1, 3, null]", batches.getVectorSchemaRoot().getVector(0).toString());
        assertFalse(batches.loadNextBatch());
      }
    }
  }

  @Test
  public void aDecoderGivesBatchesByGivenPartition() throws IOException {
    Dependency given = UnsafeArrow.dependency(2, schema.memoryAddress());
    Path data = folder.getRoot().toPath().resolve("data");
    OutputFiles files = new OutputFiles(data, data.resolveSibling("spill"), 0, false);
    try (OutputWriter writer = manager.openOutputWriter(given, files, TaskOptions.DEFAULT)) {
      assertThrows(ArrayIndexOutOfBoundsException.class,
          () -> UnsafeArrow.write(writer, schema.memoryAddress(), input.memoryAddress(), new int[2], 0));
      UnsafeArrow.write(writer, schema.memoryAddress(), input.memoryAddress(), new int[] {1, 0, 0}, 0);
      writer.finish(false);
    }
    try (Decoder decoder = manager.openDecoder(given)) {
      decoder.expect(0, 2, Files.size(data));
      decoder.feed(ByteBuffer.wrap(Files.readAllBytes(data)));
      decoder.endBlock();
      assertTrue(UnsafeArrow.next(decoder, 10, output.memoryAddress()));
      assertEquals("[null, -1, 3]", importOutput());
    }
  }
}
