package cutdeck.bench;

import java.util.Arrays;
import java.util.zip.CRC32;

/** What one reduce task saw. The runner compares it with its model. */
public final class Tally {
    /** Whether this is the untimed run, in which each record also goes to {@link #check}. */
    public final boolean checking;

    long records;
    long sum;
    long digest;
    long descents;
    private final CRC32 crc = new CRC32();
    private byte[] lastKey = {};

    Tally(boolean checking) {
        this.checking = checking;
    }

    /** The work that every run does: count the record and add up its last eight bytes. */
    public void add(long lastWord) {
        records++;
        sum += lastWord;
    }

    public void check(byte[] key, byte[] value) {
        crc.reset();
        crc.update(key);
        crc.update(value);
        digest += crc.getValue();
        if (Arrays.compareUnsigned(lastKey, key) > 0) {
            descents++;
        }
        lastKey = key;
    }
}
