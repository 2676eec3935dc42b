package weft;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** What a peer needs to use a {@link Region}: the {@code weft_key} of C. It is immutable. */
public final class RemoteKey {
    /** The length of every key. */
    public static final int BYTES = 128;

    final byte[] bytes = new byte[BYTES];

    RemoteKey() {
    }

    /**
     * Reads a key. A damaged one shows when it is used.
     *
     * @param source has {@link #BYTES} bytes at its position, which moves past them
     * @return the key
     */
    public static RemoteKey read(ByteBuffer source) {
        RemoteKey key = new RemoteKey();
        source.get(key.bytes);
        return key;
    }

    /**
     * Writes this key.
     *
     * @param target gets {@link #BYTES} bytes at its position, which moves past them
     */
    public void write(ByteBuffer target) {
        target.put(bytes);
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof RemoteKey && Arrays.equals(bytes, ((RemoteKey) other).bytes);
    }

    @Override
    public int hashCode() {
        return Arrays.hashCode(bytes);
    }
}
