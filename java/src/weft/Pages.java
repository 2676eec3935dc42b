package weft;

import java.lang.ref.Cleaner;
import java.nio.ByteBuffer;

/**
 * The memory of an allocated region, which is unmapped when its buffer has been garbage collected.
 * The collector does not see how much that is. So, as the JDK does for direct buffers, we ask for a
 * collection whenever a heap's worth has piled up since the last one that we asked for.
 */
final class Pages {
    private static final Cleaner CLEANER = Cleaner.create();
    private static final long LIMIT = Runtime.getRuntime().maxMemory();
    /** What a mapping counts as, beside its bytes: Linux gives a process only 65,530. */
    private static final long MAPPING = LIMIT / 8192;

    private static long pile;

    private final long address;
    private final int size;
    private volatile boolean isDropped;

    Pages(long address, int size) {
        this.address = address;
        this.size = size;
    }

    /** Before an allocation, and without a worker's monitor. */
    static void makeRoom() {
        synchronized (Pages.class) {
            if (pile < LIMIT) {
                return;
            }
            pile = 0;
        }
        System.gc();
    }

    private static synchronized void count(long bytes) {
        pile = Math.max(0, pile + bytes);
    }

    /** Once. Every slice and view of the buffer refers to it, so none can outlive the memory. */
    ByteBuffer wrap() {
        ByteBuffer buffer = Native.wrap(address, size);
        CLEANER.register(buffer, this::free);
        count(MAPPING + size);
        return buffer;
    }

    /** The bytes are back with the system, and only the mapping is left. */
    void noteDropped() {
        isDropped = true;
        count(-size);
    }

    private void free() {
        Native.free(address, size);
        count(-MAPPING - (isDropped ? 0 : size));
    }
}
