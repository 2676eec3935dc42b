package weft;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * The C worker and its open operations. This object's monitor guards all of it, and is held for
 * every call on that worker; methods need it unless they take it. Callbacks run without it, on one
 * thread at a time, the dispatcher. One waiting thread sleeps on the worker's descriptor, also
 * without it, and any others follow on the monitor.
 *
 * <p>Any call can throw a StackOverflowError, and any allocation an OutOfMemoryError. So an
 * operation counts as open before C hears of it, and changes lists in steps that have neither.
 */
final class Engine {
    private static final Completion.Kind[] KINDS = Completion.Kind.values();
    private static final int BATCH = 32;
    private static final long SPIN_NANOS = 50_000;
    /** Neither an interrupt nor the end of a future from elsewhere ends a sleep. */
    private static final long SLEEP_MILLIS = 20;

    /** Where C writes handles and other results. */
    final long outputAddress;
    /** They keep their memory alive. */
    final Set<Region> regions = new HashSet<>();
    Callback listener;

    private final ByteBuffer output = allocate(3 * Long.BYTES);
    private final ByteBuffer polled = allocate(BATCH * Native.COMPLETION_BYTES);
    private final long polledAddress = Native.address(polled);
    private final long worker;
    private final int wakeFd;
    /** A global reference, since C may use our buffers until the worker is closed. */
    private final long anchor;

    private final List<Operation> slots = new ArrayList<>();
    /** The lists, linked by {@link Operation#next}. */
    private Operation free;
    private Operation firstReady;
    private Operation lastReady;
    /** The dispatcher's. They stay here, emptied, until the next one frees them. */
    private Operation firstRunning;
    private Operation lastRunning;
    private int polledCount;
    private int takenCount;
    private final Map<Handle, Endpoint> endpoints = new HashMap<>();
    private final Handle wanted = new Handle(0);
    /** What {@link #wanted} gave last. */
    private Endpoint found;
    private final Callback events = this::announce;

    private volatile Thread dispatcher;
    private volatile int followers;
    private volatile boolean closed;
    private boolean hasSleeper;
    private boolean maySleep = true;

    /** A key that can be reused for lookups, where a Long would be allocated each time. */
    private static final class Handle {
        private long value;

        Handle(long value) {
            this.value = value;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Handle && ((Handle) other).value == value;
        }

        @Override
        public int hashCode() {
            return Long.hashCode(value);
        }
    }

    Engine(int flags) {
        outputAddress = Native.address(output);
        WeftException.check(Native.create(flags, this, outputAddress), "make a worker");
        worker = output(0);
        wakeFd = (int) output(1);
        anchor = output(2);
    }

    private static ByteBuffer allocate(int size) {
        return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
    }

    long output(int index) {
        return output.getLong(index * Long.BYTES);
    }

    boolean isClosed() {
        return closed;
    }

    /** Gives the C worker, for a call that may leave work which no descriptor tells of. */
    long enter() {
        checkOpen();
        if (hasSleeper) {
            Native.wake(wakeFd);
        }
        return worker;
    }

    private void checkOpen() {
        if (closed) {
            throw new IllegalStateException("the worker is closed");
        }
    }

    Endpoint addEndpoint(long handle, boolean isAccepted) {
        Endpoint endpoint = new Endpoint(this, handle, isAccepted);
        found = null;
        endpoints.put(new Handle(handle), endpoint);
        return endpoint;
    }

    void removeEndpoint(long handle) {
        found = null;
        wanted.value = handle;
        endpoints.remove(wanted);
    }

    /** Null if it is closed. Messages often come from the same peer as the last. */
    private Endpoint endpointOf(long handle) {
        if (found == null || wanted.value != handle) {
            found = null;
            wanted.value = handle;
            found = endpoints.get(wanted);
        }
        return found;
    }

    // Starting operations

    /** It stays free until {@link #lend}, so nothing is lost if the caller throws. */
    private Operation nextFree() {
        if (free == null) {
            Operation made = new Operation(slots.size());
            slots.add(made);
            free = made;
        }
        free.clear();
        return free;
    }

    Operation begin(Completion.Kind kind, Endpoint endpoint, Callback callback) {
        Operation op = nextFree();
        op.callback = Objects.requireNonNull(callback, "callback");
        op.completion.kind = kind;
        op.completion.endpoint = endpoint;
        output.putLong(0, 0);
        return op;
    }

    Operation begin(Completion.Kind kind, Endpoint endpoint, Callback callback, ByteBuffer buffer,
            boolean writes) {
        Operation op = begin(kind, endpoint, callback);
        op.completion.offset = op.aimAt(buffer, writes);
        op.completion.buffer = buffer;
        op.completion.length = op.size;
        return op;
    }

    /** Gives the slot. It must be the last argument of the C call that can throw. */
    int lend(Operation op) {
        free = op.next;
        op.isOpen = true;
        return op.slot;
    }

    /** Takes the result of the C call, and gives the request, or 0 if there is none. */
    long started(Operation op, int result) {
        if (result < 0) {
            op.isOpen = false;
            op.next = free;
            free = op;
            op.completion.status = Status.of(result);
            throw op.completion.failure();
        }
        if (result != Native.IN_PROGRESS) {
            op.completion.messageLength = op.completion.length;
            op.setResult(Status.OK);
            makeReady(op);
        }
        op.request = output(0);
        return op.request;
    }

    // Completing them

    /** For one that is open, or the first that is free. */
    private void makeReady(Operation op) {
        if (op == free) {
            free = op.next;
        }
        op.isOpen = false;
        op.next = null;
        if (firstReady == null) {
            firstReady = op;
        } else {
            lastReady.next = op;
        }
        lastReady = op;
    }

    /** Gives the operation that reports a completion of C's. It can be repeated if it throws. */
    private Operation translate(int at) {
        Completion.Kind kind = KINDS[polled.getInt(at + Native.KIND)];
        Status status = Status.of(polled.getInt(at + Native.STATUS));
        long peer = polled.getLong(at + Native.PEER);
        Operation posted;
        if (kind == Completion.Kind.ACCEPTED || kind == Completion.Kind.PEER_CLOSED
                || kind == Completion.Kind.FAILED) {
            Endpoint accepted = kind == Completion.Kind.ACCEPTED ? addEndpoint(peer, true) : null;
            posted = begin(kind, accepted, events);
        } else {
            posted = slots.get((int) polled.getLong(at + Native.CONTEXT));
        }
        boolean isLast = kind != Completion.Kind.RECEIVED
                || (polled.getInt(at + Native.FLAGS) & Native.RELEASED) != 0;
        Operation op = isLast ? posted : begin(kind, null, posted.callback);
        op.setResult(status);
        Completion completion = op.completion;
        completion.released = isLast;
        completion.buffer = posted.completion.buffer;
        if (kind == Completion.Kind.RECEIVED && completion.buffer != null) {
            completion.offset = (int) (polled.getLong(at + Native.BUFFER) - posted.base);
        }
        if (completion.endpoint == null) {
            completion.endpoint = endpointOf(peer);
        }
        completion.tag = polled.getLong(at + Native.TAG);
        completion.length = polled.getLong(at + Native.LENGTH);
        completion.messageLength = polled.getLong(at + Native.MESSAGE_LENGTH);
        if (kind == Completion.Kind.PROBED && status == Status.OK) {
            completion.message = new Message(this, op.request);
        }
        return op;
    }

    private void poll() {
        if (takenCount == polledCount) {
            polledCount = Native.poll(worker, polledAddress, BATCH);
            takenCount = 0;
        }
        for (; takenCount < polledCount; takenCount++) {
            makeReady(translate(takenCount * Native.COMPLETION_BYTES));
        }
    }

    /** The callback of an endpoint's events. Takes the monitor. */
    private void announce(Completion event) {
        Callback callback;
        synchronized (this) {
            if (closed || event.endpoint == null || !event.endpoint.isOpen()) {
                return;
            }
            callback = listener;
            if (callback == null && event.kind != Completion.Kind.ACCEPTED) {
                event.endpoint.closeIfAccepted();
            } else if (event.kind == Completion.Kind.FAILED) {
                event.endpoint.hasToldOfFailure = true;
            }
        }
        if (callback != null) {
            callback.completed(event);
        }
    }

    /** Makes this thread the dispatcher of what is ready, and gives the first of that, or null. */
    private synchronized Operation claim() {
        Thread self = Thread.currentThread();
        if (dispatcher == self) {
            throw new IllegalStateException("a callback cannot wait, or make progress");
        }
        if (dispatcher != null || hasSleeper) {
            return null;
        }
        if (!closed) {
            poll();
        }
        if (firstReady == null) {
            return null;
        }
        if (firstRunning != null) {
            lastRunning.next = free;
            free = firstRunning;
        }
        firstRunning = firstReady;
        lastRunning = lastReady;
        firstReady = null;
        dispatcher = self;
        return firstRunning;
    }

    /** As {@link #claim}, if the worker was closed meanwhile and has left us what it canceled. */
    private synchronized Operation handOver() {
        notifyAll();
        return closed ? claim() : null;
    }

    /** Takes the monitor. Gives the number of callbacks, or -1 if the worker is closed. */
    @SuppressWarnings("checkstyle:IllegalCatch") // each is thrown again
    private int pass() {
        int count = 0;
        Throwable first = null;
        for (Operation op = claim(); op != null; op = followers > 0 || closed ? handOver() : null) {
            try {
                for (; op != null; op = op.next, count++) {
                    try {
                        op.report();
                    } catch (Throwable thrown) {
                        if (first == null) {
                            first = thrown;
                        } else if (first != thrown && !(thrown instanceof VirtualMachineError)) {
                            first.addSuppressed(thrown);
                        }
                    }
                }
            } finally {
                dispatcher = null;
            }
        }
        if (first instanceof Error) {
            throw (Error) first;
        } else if (first != null) {
            throw first instanceof RuntimeException
                    ? (RuntimeException) first : new IllegalStateException(first);
        }
        return count == 0 && closed ? -1 : count;
    }

    boolean isInCallback() {
        return dispatcher == Thread.currentThread();
    }

    // Waiting. All of these take the monitor.

    int progress() {
        int count = pass();
        if (count < 0) {
            checkOpen();
        }
        return count;
    }

    /**
     * Until the future is done, or without one until a callback has run, but at most that long.
     * Gives the callbacks of the last pass, or -1 once the worker is closed.
     */
    int waitFor(Future<?> future, long nanos) throws InterruptedException {
        long start = System.nanoTime();
        long lastWork = start;
        while (future == null || !future.isDone()) {
            int count = pass();
            if (count < 0 || count > 0 && future == null) {
                return count;
            }
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            long now = System.nanoTime();
            long left = nanos - (now - start);
            if (left <= 0) {
                break;
            } else if (count > 0) {
                lastWork = now;
            } else if (now - lastWork > SPIN_NANOS) {
                sleep(future, Math.min(TimeUnit.NANOSECONDS.toMillis(left) + 1, SLEEP_MILLIS));
            }
        }
        return 0;
    }

    void waitUninterruptibly(Future<?> future, long nanos) {
        long start = System.nanoTime();
        boolean wasInterrupted = false;
        try {
            while (true) {
                try {
                    waitFor(future, nanos - (System.nanoTime() - start));
                    return;
                } catch (InterruptedException e) {
                    wasInterrupted = true;
                }
            }
        } finally {
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }

    private void sleep(Future<?> future, long millis) throws InterruptedException {
        synchronized (this) {
            // First, so that a dispatcher which ends after our look at it wakes us.
            followers++;
            try {
                boolean isLed = dispatcher != null || hasSleeper;
                // In this order, since isDone may be the caller's code.
                if (future != null && future.isDone() || closed || !maySleep) {
                    return;
                } else if (isLed) {
                    wait(millis);
                    return;
                }
            } finally {
                followers--;
            }
            if (firstReady != null || hasSleeper || !Native.arm(worker)) {
                return;
            }
            hasSleeper = true;
        }
        try {
            Native.sleep(worker, wakeFd, (int) millis);
        } finally {
            synchronized (this) {
                hasSleeper = false;
                notifyAll();
            }
        }
    }

    /** Nobody sees the worker as closed until no peer can touch its buffers and regions. */
    void close() {
        synchronized (this) {
            endSleep();
            if (closed) {
                return;
            }
            Native.destroy(worker, wakeFd, anchor);
            closed = true;
            notifyAll();
            regions.clear();
            endpoints.clear();
            for (Operation op : slots) {
                if (op.isOpen) {
                    op.setResult(Status.CANCELED);
                    op.completion.length = 0;
                    makeReady(op);
                }
            }
        }
        if (!isInCallback()) {
            pass();
        }
    }

    private void endSleep() {
        boolean wasInterrupted = false;
        maySleep = false;
        while (hasSleeper) {
            Native.wake(wakeFd);
            try {
                wait();
            } catch (InterruptedException e) {
                wasInterrupted = true;
            }
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
