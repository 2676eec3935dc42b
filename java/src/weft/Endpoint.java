package weft;

import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * A connection to another worker. Its messages are matched in the order sent.
 *
 * <p>A one-sided access completes when it has taken effect at both ends. Those that are open
 * together take effect in any order, also against messages. A key that is wrong or stale, or does
 * not permit the access, gives {@link Status#DENIED}, from the call or in the completion, and the
 * endpoint goes on.
 */
public final class Endpoint implements AutoCloseable {
    private static final long CLOSE_SECONDS = 30;

    private enum State { OPEN, CLOSING, CLOSED }

    /** The program has had the failure, as an exception or through its listener. */
    boolean hasToldOfFailure;

    private final Engine engine;
    private final long handle;
    private final boolean isAccepted;
    private final ErrorMode mode;
    private State state = State.OPEN;

    Endpoint(Engine engine, long handle, boolean isAccepted) {
        this.engine = engine;
        this.handle = handle;
        this.isAccepted = isAccepted;
        query(false);
        mode = ErrorMode.values()[(int) engine.output(0)];
    }

    boolean isOpen() {
        return state == State.OPEN && !engine.isClosed();
    }

    private long enter() {
        if (!isOpen()) {
            throw new IllegalStateException("the endpoint is closed");
        }
        return engine.enter();
    }

    private String query(boolean wantsReason) {
        return Native.decode(Native.query(enter(), handle, wantsReason, engine.outputAddress));
    }

    /** Why this endpoint has failed, if it has with that status; otherwise null. */
    String reasonFor(Status status) {
        synchronized (engine) {
            String reason = isOpen() ? query(true) : null;
            if (reason == null || Status.of((int) engine.output(1)) != status) {
                return null;
            }
            hasToldOfFailure = true;
            return reason;
        }
    }

    /** {@return why the endpoint has failed, with the cause in words; null if it has not} */
    public WeftException failure() {
        synchronized (engine) {
            String reason = query(true);
            Status status = Status.of((int) engine.output(1));
            hasToldOfFailure |= status != Status.OK;
            return status == Status.OK ? null : new WeftException(status, reason);
        }
    }

    /** {@return the error mode} */
    public ErrorMode mode() {
        synchronized (engine) {
            enter();
            return mode;
        }
    }

    /** {@return the transport, such as "sm" or "tcp"; empty until it has connected} */
    public String transport() {
        synchronized (engine) {
            return query(false);
        }
    }

    /**
     * Sends a message. A long one waits for its receive.
     *
     * @param tag what receives match it by
     * @param buffer the bytes
     * @param callback hears when the buffer is free
     * @return a request for {@link Worker#cancel(long)}
     */
    public long send(long tag, ByteBuffer buffer, Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.SENT, this, callback, buffer, false);
            op.completion.tag = tag;
            return engine.started(op, Native.send(worker, handle, tag,
                    op.address, op.size, engine.lend(op), engine.outputAddress));
        }
    }

    /**
     * As {@link #send(long, ByteBuffer, Callback)}.
     *
     * @param tag what receives match it by
     * @param buffer the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> send(long tag, ByteBuffer buffer) {
        return Promise.of(engine, callback -> send(tag, buffer, callback));
    }

    /**
     * Sends one message from a list of buffers. This form allocates.
     *
     * @param tag what receives match it by
     * @param buffers the bytes
     * @param callback hears when the buffers are free
     * @return a request for {@link Worker#cancel(long)}
     */
    public long send(long tag, ByteBuffer[] buffers, Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.SENT, this, callback);
            op.completion.tag = tag;
            return engine.started(op, Native.sendList(worker, handle, tag,
                    op.aimAt(buffers, false), engine.lend(op), engine.outputAddress));
        }
    }

    /**
     * As {@link #send(long, ByteBuffer[], Callback)}.
     *
     * @param tag what receives match it by
     * @param buffers the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> send(long tag, ByteBuffer[] buffers) {
        return Promise.of(engine, callback -> send(tag, buffers, callback));
    }

    /**
     * Writes to a region of the peer's.
     *
     * @param key the region's
     * @param offset in the region
     * @param buffer the bytes
     * @param callback hears when they are there
     */
    public void put(RemoteKey key, long offset, ByteBuffer buffer, Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.ACCESSED, this, callback, buffer, false);
            engine.started(op, Native.put(
                    worker, handle, key.bytes, offset, op.address, op.size, engine.lend(op)));
        }
    }

    /**
     * As {@link #put(RemoteKey, long, ByteBuffer, Callback)}.
     *
     * @param key the region's
     * @param offset in the region
     * @param buffer the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> put(RemoteKey key, long offset, ByteBuffer buffer) {
        return Promise.of(engine, callback -> {
            put(key, offset, buffer, callback);
            return 0;
        });
    }

    /**
     * Reads from a region of the peer's.
     *
     * @param key the region's
     * @param offset in the region
     * @param buffer gets the bytes
     * @param callback hears when they are here
     */
    public void get(RemoteKey key, long offset, ByteBuffer buffer, Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.ACCESSED, this, callback, buffer, true);
            engine.started(op, Native.get(
                    worker, handle, key.bytes, offset, op.address, op.size, engine.lend(op)));
        }
    }

    /**
     * As {@link #get(RemoteKey, long, ByteBuffer, Callback)}.
     *
     * @param key the region's
     * @param offset in the region
     * @param buffer gets the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> get(RemoteKey key, long offset, ByteBuffer buffer) {
        return Promise.of(engine, callback -> {
            get(key, offset, buffer, callback);
            return 0;
        });
    }

    /**
     * Changes a word in a region of the peer's, atomically against all other atomics on it.
     *
     * @param key the region's
     * @param offset of a word whose address is a multiple of 8
     * @param op what to do
     * @param operand with what
     * @param callback gets the word's earlier {@link Completion#value()}
     */
    public void atomic(RemoteKey key, long offset, AtomicOp op, long operand, Callback callback) {
        startAtomic(key, offset, op.ordinal(), operand, 0, callback);
    }

    /**
     * As {@link #atomic(RemoteKey, long, AtomicOp, long, Callback)}.
     *
     * @param key the region's
     * @param offset of a word whose address is a multiple of 8
     * @param op what to do
     * @param operand with what
     * @return the word's earlier value
     */
    public CompletableFuture<Long> atomic(RemoteKey key, long offset, AtomicOp op, long operand) {
        return Promise.of(engine, Completion::value,
                callback -> startAtomic(key, offset, op.ordinal(), operand, 0, callback));
    }

    /**
     * Atomically replaces a word in a region of the peer's, if it has the expected value.
     *
     * @param key the region's
     * @param offset of a word whose address is a multiple of 8
     * @param expected what the word must be
     * @param value what it then becomes
     * @param callback gets the word's earlier {@link Completion#value()}
     */
    public void compareAndSwap(
            RemoteKey key, long offset, long expected, long value, Callback callback) {
        startAtomic(key, offset, Native.COMPARE_SWAP, value, expected, callback);
    }

    /**
     * As {@link #compareAndSwap(RemoteKey, long, long, long, Callback)}.
     *
     * @param key the region's
     * @param offset of a word whose address is a multiple of 8
     * @param expected what the word must be
     * @param value what it then becomes
     * @return the word's earlier value
     */
    public CompletableFuture<Long> compareAndSwap(
            RemoteKey key, long offset, long expected, long value) {
        return Promise.of(engine, Completion::value, callback ->
                startAtomic(key, offset, Native.COMPARE_SWAP, value, expected, callback));
    }

    private long startAtomic(
            RemoteKey key, long offset, int code, long operand, long expected, Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.ACCESSED, this, callback);
            op.aimAtWord();
            op.completion.length = op.size;
            return engine.started(op, Native.atomic(worker, handle, key.bytes, offset, code,
                    operand, expected, op.address, engine.lend(op)));
        }
    }

    /**
     * Connects, and waits for earlier accesses to complete and for earlier sends to leave for good,
     * so that they arrive even if this process exits.
     *
     * @param callback hears of that
     */
    public void flush(Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.FLUSHED, this, callback);
            engine.started(op, Native.flush(worker, handle, engine.lend(op)));
        }
    }

    /**
     * As {@link #flush(Callback)}.
     *
     * @return the completion
     */
    public CompletableFuture<Completion> flush() {
        return Promise.of(engine, callback -> {
            flush(callback);
            return 0;
        });
    }

    /**
     * Closes after a flush, without waiting. The peer hears {@link Completion.Kind#PEER_CLOSED}.
     *
     * @param callback hears of the end, or of the endpoint's failure
     */
    public void closeAsync(Callback callback) {
        synchronized (engine) {
            long worker = enter();
            Operation op = engine.begin(Completion.Kind.CLOSED, this, callback);
            engine.started(op, Native.close(worker, handle, Native.CLOSE_FLUSH, engine.lend(op)));
            state = State.CLOSING;
            engine.removeEndpoint(handle);
        }
    }

    /**
     * As {@link #closeAsync(Callback)}.
     *
     * @return the completion
     */
    public CompletableFuture<Completion> closeAsync() {
        return Promise.of(engine, callback -> {
            closeAsync(callback);
            return 0;
        });
    }

    void closeIfAccepted() {
        if (isAccepted) {
            closeAsync(completion -> { });
        }
    }

    /**
     * Closes at once, without waiting for the peer, which sees a failure. Open operations complete
     * with {@link Status#CANCELED}. It also cuts an orderly close short, if that has not finished.
     *
     * @throws WeftException with {@link Status#INVALID} in {@link ErrorMode#NONE}; the endpoint
     *     stays as it was
     */
    public void forceClose() {
        synchronized (engine) {
            long worker = state == State.CLOSING ? engine.enter() : enter();
            if (mode == ErrorMode.NONE) {
                throw new WeftException(Status.INVALID,
                        "an endpoint in ErrorMode.NONE cannot be closed by force");
            }
            // This fails only if an orderly close has finished already.
            Native.close(worker, handle, Native.CLOSE_FORCE, 0);
            state = State.CLOSED;
            engine.removeEndpoint(handle);
        }
    }

    /**
     * Closes after a flush, and makes progress until that is through, so that no message is lost.
     * Inside a callback it does not wait. After 30 s it gives up, and forces the close if it may.
     *
     * @throws WeftException if that happens, or for a failure of the endpoint that no exception and
     *     no listener has told of; it is closed anyway
     */
    @Override
    public void close() {
        CompletableFuture<Status> ended = new CompletableFuture<>();
        synchronized (engine) {
            if (!isOpen()) {
                return;
            }
            closeAsync(completion -> ended.complete(completion.status));
            if (hasToldOfFailure || engine.isInCallback()) {
                return;
            }
        }
        engine.waitUninterruptibly(ended, TimeUnit.SECONDS.toNanos(CLOSE_SECONDS));
        Status status = ended.getNow(engine.isClosed() ? Status.CANCELED : Status.TIMEOUT);
        synchronized (engine) {
            if (status == Status.TIMEOUT && mode == ErrorMode.PEER && state == State.CLOSING
                    && !engine.isClosed()) {
                forceClose();
            }
        }
        if (status != Status.OK) {
            throw new WeftException(
                    status, "the close may have lost messages: " + status.text());
        }
    }
}
