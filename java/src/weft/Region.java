package weft;

import java.nio.ByteBuffer;

/** Memory that peers can read and write, from {@link Worker#expose} or {@link Worker#allocate}. */
public final class Region implements AutoCloseable {
    private final Engine engine;
    private final long handle;
    private final ByteBuffer buffer;
    /** Null for a buffer of the program's. */
    private final Pages pages;
    private final RemoteKey key;
    private boolean closed;

    Region(Engine engine, long handle, ByteBuffer buffer, Pages pages, RemoteKey key) {
        this.engine = engine;
        this.handle = handle;
        this.buffer = buffer;
        this.pages = pages;
        this.key = key;
    }

    /** {@return the memory; the buffer itself stays safe to use, whatever is closed later} */
    public ByteBuffer buffer() {
        synchronized (engine) {
            checkOpen();
            return buffer;
        }
    }

    /** {@return the key, to be passed on to peers} */
    public RemoteKey key() {
        synchronized (engine) {
            checkOpen();
            return key;
        }
    }

    /**
     * Closes the region and keeps its contents. On return no peer can touch them, not even one that
     * was stopped in mid-access. Allocated memory may be copied, so do not write to it meanwhile,
     * nor have a receive or a get open on it.
     *
     * @return the memory, which now lasts until it is garbage collected
     */
    public ByteBuffer withdraw() {
        synchronized (engine) {
            checkOpen();
            end(Native.KEEP_CONTENTS);
            return buffer;
        }
    }

    /**
     * As {@link #withdraw()}, but allocated memory goes back to the system at once, and reads as
     * zeros from then on.
     */
    @Override
    public void close() {
        synchronized (engine) {
            if (!closed && !engine.isClosed()) {
                end(Native.DROP_CONTENTS);
                if (pages != null) {
                    pages.noteDropped();
                }
            }
        }
    }

    private void checkOpen() {
        if (closed || engine.isClosed()) {
            throw new IllegalStateException("the region is closed");
        }
    }

    private void end(int mode) {
        WeftException.check(Native.withdraw(engine.enter(), handle, mode), "withdraw a region");
        closed = true;
        engine.regions.remove(this);
    }
}
