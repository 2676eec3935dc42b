package weft;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.ReadOnlyBufferException;

/**
 * An operation from its start until its callback has run, or a completion that has no operation of
 * its own. They are reused, so that a message allocates nothing. C knows one by its slot.
 */
final class Operation {
    final int slot;
    final Completion completion = new Completion();
    Callback callback;
    /** C has it, and may touch its buffers. */
    boolean isOpen;
    Operation next;
    long request;
    /** Where the buffer's index 0 is. */
    long base;
    long address;
    int size;
    /** Only keeps them alive. */
    ByteBuffer[] list;
    boolean isAtomic;
    private ByteBuffer word;

    Operation(int slot) {
        this.slot = slot;
    }

    /**
     * Sets {@code address} and {@code size}, and gives the position. Another thread may be moving
     * the position and the limit, but whatever they are read as lies within the buffer.
     */
    int aimAt(ByteBuffer buffer, boolean writes) {
        if (!buffer.isDirect()) {
            throw new IllegalArgumentException("the buffer is not direct; use allocateDirect");
        }
        if (Native.isOfSegment(buffer)) {
            throw new IllegalArgumentException("the buffer is a memory segment's, and so could be "
                    + "freed while it is in use; use allocateDirect");
        }
        if (writes && buffer.isReadOnly()) {
            throw new ReadOnlyBufferException();
        }
        int position = buffer.position();
        size = Math.max(0, buffer.limit() - position);
        base = Native.address(buffer);
        address = base + position;
        return position;
    }

    /** Gives the {@code struct iovec}s. */
    long[] aimAt(ByteBuffer[] buffers, boolean writes) {
        list = buffers.clone();
        long[] pieces = new long[2 * list.length];
        for (int i = 0; i < list.length; i++) {
            aimAt(list[i], writes);
            pieces[2 * i] = address;
            pieces[2 * i + 1] = size;
            completion.length += size;
        }
        return pieces;
    }

    void aimAtWord() {
        if (word == null) {
            word = ByteBuffer.allocateDirect(Long.BYTES).order(ByteOrder.nativeOrder());
        }
        aimAt(word, true);
        isAtomic = true;
    }

    void setResult(Status status) {
        completion.status = status;
        completion.released = true;
        completion.value = isAtomic && status == Status.OK ? word.getLong(0) : 0;
    }

    void report() {
        try {
            callback.completed(completion);
        } finally {
            clear();
        }
    }

    void clear() {
        callback = null;
        list = null;
        isAtomic = false;
        completion.endpoint = null;
        completion.buffer = null;
        completion.message = null;
        completion.offset = 0;
        completion.tag = 0;
        completion.length = 0;
        completion.messageLength = 0;
        completion.value = 0;
    }
}
