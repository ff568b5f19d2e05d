package cutdeck.bench;

import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A shuffle's input in memory, with each record's partition. */
public final class Table {
    private static final int SIZE_FIELD = 4;

    /** Each record, after its size. */
    public final byte[] data;

    public final int[] partitions;
    private final int[] offsets;
    private final int maps;
    private final int keyWidth;
    private final int valueWidth;

    Table(Request load) throws IOException {
        int records = load.number("records");
        int partitionCount = load.number("partitions");
        maps = load.number("maps");
        keyWidth = load.number("key");
        valueWidth = load.number("value");
        data = read(load.text("table") + ".rows");
        offsets = new int[records + 1];
        partitions = new int[records];
        ByteBuffer sizes = ByteBuffer.wrap(data);
        ByteBuffer hashes =
                ByteBuffer.wrap(read(load.text("table") + ".hashes")).order(ByteOrder.LITTLE_ENDIAN);
        for (int i = 0; i < records; i++) {
            offsets[i + 1] = offsets[i] + SIZE_FIELD + sizes.getInt(offsets[i]);
            partitions[i] = Math.floorMod(hashes.getInt(), partitionCount);
        }
    }

    private static byte[] read(String path) throws IOException {
        try (FileInputStream file = new FileInputStream(path)) {
            return file.readAllBytes();
        }
    }

    /** The first record of a map task; the next task's first ends it. */
    public int first(int map) {
        return (int) ((long) partitions.length * map / maps);
    }

    public int start(int record) {
        return offsets[record] + SIZE_FIELD;
    }

    public int length(int record) {
        return offsets[record + 1] - start(record);
    }

    /** The part of the record's length that is its key. */
    public int keyLength(int record) {
        return keyWidth < 0 ? length(record) - valueWidth : keyWidth;
    }

    long bytes() {
        return data.length + 4L * (offsets.length + partitions.length);
    }
}
