package weft;

import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;

/**
 * One instance of the messaging engine. It takes its settings from Weft's MCA parameters, and lasts
 * until it is closed, whether or not it is referred to.
 *
 * <pre>{@code
 * try (Worker worker = Worker.create();
 *         Endpoint server = worker.connect("store1", 7000, secret)) {
 *     server.send(REQUEST, request).join();
 *     worker.receive(REPLY, Worker.EXACT, reply).join();
 * }
 * }</pre>
 */
public final class Worker implements AutoCloseable {
    /** The mask that compares all bits of a tag. */
    public static final long EXACT = -1L;

    private final Engine engine;

    private Worker(int flags) {
        engine = new Engine(flags);
    }

    /** {@return a worker whose operations move while some thread makes progress on it} */
    public static Worker create() {
        return new Worker(0);
    }

    /**
     * Makes a worker whose operations also move between your calls, and which serves its regions
     * then, on a thread of Weft's. Callbacks still run only while you make progress.
     *
     * @return the worker
     */
    public static Worker createWithBackgroundProgress() {
        return new Worker(Native.WORKER_PROGRESS);
    }

    /** {@return what others give to {@link #connect(byte[])}; it is as secret as a password} */
    public byte[] address() {
        synchronized (engine) {
            return Native.workerAddress(engine.enter());
        }
    }

    /**
     * Also takes calls at a fixed port, so that clients find this server again after a restart.
     *
     * @param host a name or address of this host, or "0.0.0.0" or "::" for all
     * @param port a TCP port
     * @param secret at least 16 bytes, which callers must have
     */
    public void listen(String host, int port, byte[] secret) {
        Objects.requireNonNull(host, "host");
        Objects.requireNonNull(secret, "secret");
        synchronized (engine) {
            WeftException.check(Native.listen(engine.enter(), host, port, secret),
                    "listen on " + host + " port " + port);
        }
    }

    /**
     * Sets who hears of {@link Completion.Kind#ACCEPTED}, {@link Completion.Kind#PEER_CLOSED} and
     * {@link Completion.Kind#FAILED}, and must then close accepted endpoints. Without a listener,
     * such an endpoint is closed when its peer closes or fails.
     *
     * @param listener the callback, or null for none
     */
    public void setListener(Callback listener) {
        synchronized (engine) {
            engine.enter();
            engine.listener = listener;
        }
    }

    /**
     * Makes an endpoint in {@link ErrorMode#PEER}, which connects at its first operation.
     *
     * @param address the other worker's {@link #address()}
     * @return the endpoint
     */
    public Endpoint connect(byte[] address) {
        return connect(address, ErrorMode.PEER);
    }

    /**
     * As {@link #connect(byte[])}.
     *
     * @param address the other worker's {@link #address()}
     * @param mode for both ends
     * @return the endpoint
     */
    public Endpoint connect(byte[] address, ErrorMode mode) {
        Objects.requireNonNull(address, "address");
        synchronized (engine) {
            WeftException.check(
                    Native.connect(engine.enter(), address, mode.ordinal(), engine.outputAddress),
                    "use that address");
            return engine.addEndpoint(engine.output(0), false);
        }
    }

    /**
     * Makes an endpoint in {@link ErrorMode#PEER} to the worker that listens there. If there is
     * none, or the secret is wrong, its operations fail with {@link Status#UNREACHABLE}.
     *
     * @param host its name or address
     * @param port as given to {@link #listen}
     * @param secret as given to {@link #listen}
     * @return the endpoint
     */
    public Endpoint connect(String host, int port, byte[] secret) {
        return connect(host, port, secret, ErrorMode.PEER);
    }

    /**
     * As {@link #connect(String, int, byte[])}.
     *
     * @param host its name or address
     * @param port as given to {@link #listen}
     * @param secret as given to {@link #listen}
     * @param mode for both ends
     * @return the endpoint
     */
    public Endpoint connect(String host, int port, byte[] secret, ErrorMode mode) {
        Objects.requireNonNull(host, "host");
        Objects.requireNonNull(secret, "secret");
        synchronized (engine) {
            int result = Native.connectHost(
                    engine.enter(), host, port, secret, mode.ordinal(), engine.outputAddress);
            WeftException.check(result, "connect to " + host + " port " + port
                    + " with a secret of " + secret.length + " bytes");
            return engine.addEndpoint(engine.output(0), false);
        }
    }

    /**
     * Takes one message, from any peer. One that is too long fills the buffer, and completes with
     * {@link Status#TRUNCATED}.
     *
     * @param tag what the message's tag must equal
     * @param mask the bits that are compared
     * @param buffer gets the bytes
     * @param callback hears of the end
     * @return a request for {@link #cancel(long)}
     */
    public long receive(long tag, long mask, ByteBuffer buffer, Callback callback) {
        synchronized (engine) {
            long worker = engine.enter();
            Operation op = engine.begin(Completion.Kind.RECEIVED, null, callback, buffer, true);
            return engine.started(op, Native.receive(worker, tag, mask,
                    op.address, op.size, engine.lend(op), engine.outputAddress));
        }
    }

    /**
     * As {@link #receive(long, long, ByteBuffer, Callback)}.
     *
     * @param tag what the message's tag must equal
     * @param mask the bits that are compared
     * @param buffer gets the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> receive(long tag, long mask, ByteBuffer buffer) {
        return Promise.of(engine, callback -> receive(tag, mask, buffer, callback));
    }

    /**
     * Takes one message into a list of buffers, one after the other. This form allocates.
     *
     * @param tag what the message's tag must equal
     * @param mask the bits that are compared
     * @param buffers get the bytes
     * @param callback hears of the end
     * @return a request for {@link #cancel(long)}
     */
    public long receive(long tag, long mask, ByteBuffer[] buffers, Callback callback) {
        synchronized (engine) {
            long worker = engine.enter();
            Operation op = engine.begin(Completion.Kind.RECEIVED, null, callback);
            return engine.started(op, Native.receiveList(worker, tag, mask,
                    op.aimAt(buffers, true), engine.lend(op), engine.outputAddress));
        }
    }

    /**
     * As {@link #receive(long, long, ByteBuffer[], Callback)}.
     *
     * @param tag what the message's tag must equal
     * @param mask the bits that are compared
     * @param buffers get the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> receive(long tag, long mask, ByteBuffer[] buffers) {
        return Promise.of(engine, callback -> receive(tag, mask, buffers, callback));
    }

    /**
     * Posts a buffer of which each message takes the next slice, with a completion of its own. The
     * buffer is yours again with the one that {@link Completion#isReleased()}.
     *
     * @param tag what the messages' tags must equal
     * @param mask the bits that are compared
     * @param buffer gets the bytes
     * @param minimum the buffer takes no more messages once less is left, or one is truncated
     * @param callback hears of each slice
     * @return a request for {@link #cancel(long)}
     */
    public long receiveMulti(
            long tag, long mask, ByteBuffer buffer, int minimum, Callback callback) {
        if (minimum < 0) {
            throw new IllegalArgumentException("the minimum is negative");
        }
        synchronized (engine) {
            long worker = engine.enter();
            Operation op = engine.begin(Completion.Kind.RECEIVED, null, callback, buffer, true);
            return engine.started(op, Native.receiveMulti(worker, tag, mask, op.address, op.size,
                    minimum, engine.lend(op), engine.outputAddress));
        }
    }

    /**
     * Waits for a message that no receive takes, and reserves it. The completion has its {@link
     * Completion#messageLength()} and the {@link Completion#message()}, which is allocated.
     *
     * @param tag what the message's tag must equal
     * @param mask the bits that are compared
     * @param callback hears of the message
     * @return a request for {@link #cancel(long)}
     */
    public long probe(long tag, long mask, Callback callback) {
        synchronized (engine) {
            long worker = engine.enter();
            Operation op = engine.begin(Completion.Kind.PROBED, null, callback);
            return engine.started(op, Native.probe(
                    worker, tag, mask, engine.lend(op), engine.outputAddress));
        }
    }

    /**
     * As {@link #probe(long, long, Callback)}.
     *
     * @param tag what the message's tag must equal
     * @param mask the bits that are compared
     * @return the completion
     */
    public CompletableFuture<Completion> probe(long tag, long mask) {
        return Promise.of(engine, callback -> probe(tag, mask, callback));
    }

    /**
     * Asks for an operation to complete with {@link Status#CANCELED}. One that has been matched
     * completes as it would have, and one that has completed is left alone.
     *
     * @param request what the call that started it returned
     */
    public void cancel(long request) {
        synchronized (engine) {
            Native.cancel(engine.enter(), request);
        }
    }

    /**
     * Frees the unmatched messages of all peers that have closed or failed.
     *
     * @return how many there were
     */
    public long discard() {
        synchronized (engine) {
            return Native.discard(engine.enter());
        }
    }

    /**
     * Opens a buffer of yours to peers, and keeps it alive until the region is closed.
     *
     * @param buffer peers may only read it if it is read-only; their offset 0 is its position
     * @return the region
     */
    public Region expose(ByteBuffer buffer) {
        Operation place = new Operation(0);
        place.aimAt(buffer, false);
        RemoteKey key = new RemoteKey();
        int flags = buffer.isReadOnly() ? Native.READ_ONLY : 0;
        synchronized (engine) {
            WeftException.check(Native.expose(engine.enter(), place.address, place.size, flags,
                    key.bytes, engine.outputAddress), "expose a buffer");
            return addRegion(buffer, null, key);
        }
    }

    /**
     * Opens new, zeroed memory to peers. Those on this host reach it at the speed of memory.
     *
     * @param size in bytes
     * @return the region
     */
    public Region allocate(int size) {
        return allocate(size, false);
    }

    /**
     * As {@link #allocate(int)}.
     *
     * @param size in bytes
     * @param readOnly whether peers may only read it
     * @return the region
     */
    public Region allocate(int size, boolean readOnly) {
        if (size < 0) {
            throw new IllegalArgumentException("the size is negative");
        }
        Pages.makeRoom();
        RemoteKey key = new RemoteKey();
        synchronized (engine) {
            WeftException.check(Native.allocate(engine.enter(), size,
                    readOnly ? Native.READ_ONLY : 0, key.bytes, engine.outputAddress),
                    "allocate a region");
            Pages pages = new Pages(engine.output(1), size);
            return addRegion(pages.wrap(), pages, key);
        }
    }

    private Region addRegion(ByteBuffer buffer, Pages pages, RemoteKey key) {
        Region region = new Region(engine, engine.output(0), buffer, pages, key);
        engine.regions.add(region);
        return region;
    }

    /**
     * Makes one pass of progress, and runs the callbacks that are due. It leaves both to another
     * thread that is at it already.
     *
     * @return how many callbacks ran
     */
    public int progress() {
        return engine.progress();
    }

    /**
     * Makes progress until a callback has run. It spins briefly, and then sleeps.
     *
     * @param timeout the longest wait
     * @param unit of the timeout
     * @return how many callbacks ran; 0 if the time passed, or another thread closed the worker
     * @throws InterruptedException if the thread is interrupted, which it notices within 20 ms
     */
    public int progress(long timeout, TimeUnit unit) throws InterruptedException {
        long nanos = Math.max(0, unit.toNanos(timeout));
        int count = engine.progress();
        return count > 0 ? count : Math.max(0, engine.waitFor(null, nanos));
    }

    /**
     * Makes progress until any future is done, such as one from {@code CompletableFuture.allOf}.
     *
     * @param <T> the type of its result
     * @param future what to wait for
     * @return its result
     * @throws WeftException if that is why it failed; otherwise as its {@code join} does
     */
    public <T> T await(CompletableFuture<T> future) {
        engine.waitUninterruptibly(future, Long.MAX_VALUE);
        try {
            return future.join();
        } catch (CompletionException e) {
            throw e.getCause() instanceof WeftException ? (WeftException) e.getCause() : e;
        }
    }

    /**
     * Drops every connection and withdraws every region, keeping its contents. Peers see a failure.
     * Open operations complete with {@link Status#CANCELED}.
     */
    @Override
    public void close() {
        engine.close();
    }
}
