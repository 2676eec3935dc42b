import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

import weft.AtomicOp;
import weft.Callback;
import weft.Completion;
import weft.Endpoint;
import weft.Message;
import weft.Region;
import weft.RemoteKey;
import weft.Status;
import weft.Worker;

/** Misuse that would crash a JVM if it reached C. */
class SafetyTest extends Pair {
    private static final Callback IGNORE = completion -> { };

    private static ByteBuffer watched(List<WeakReference<ByteBuffer>> all, ByteBuffer buffer) {
        all.add(new WeakReference<>(buffer));
        return buffer;
    }

    @Test
    void buffersLiveAsLongAsTheirOperationsAndNoLonger() {
        List<WeakReference<ByteBuffer>> all = new ArrayList<>();
        List<Boolean> results = new ArrayList<>();
        Callback check = done -> results.add(done.buffer().equals(patterned(LARGE)));
        RemoteKey key = server.expose(patterned(LARGE)).key();
        toServer.send(1, watched(all, patterned(LARGE)), check);
        ByteBuffer[] list = {watched(all, patterned(LARGE))};
        toServer.send(2, list, IGNORE);
        list[0] = null;
        collectGarbage();
        toServer.get(key, 0, watched(all, empty(LARGE)), check);
        server.receive(1, Worker.EXACT, watched(all, empty(LARGE)), check);
        server.receiveMulti(2, Worker.EXACT, watched(all, empty(LARGE)), 1, check);
        collectGarbage();
        all.forEach(buffer -> assertNotNull(buffer.get()));

        finish(toServer.flush());
        until(() -> results.size() == 4);
        assertFalse(results.contains(false));
        collectGarbage();
        assertTrue(all.stream().allMatch(buffer -> buffer.get() == null));
    }

    @Test
    void aWorkerThatIsForgottenKeepsItsBuffers() {
        Worker forgotten = Worker.createWithBackgroundProgress();
        Endpoint endpoint = client.connect(forgotten.address());
        RemoteKey key = forgotten.expose(patterned(LARGE)).key();
        forgotten = null;
        collectGarbage();
        assertEquals(patterned(LARGE), endpoint.get(key, 0, empty(LARGE)).join().buffer());
    }

    @Test
    void aSliceOfARegionOutlastsEverything() {
        ByteBuffer kept = server.allocate(LARGE).buffer().put(LARGE - 1, (byte) 7).slice();
        ByteBuffer dropped;
        try (Region region = server.allocate(LARGE)) {
            dropped = region.buffer().put(0, (byte) 7).slice();
        }
        server.close();
        collectGarbage();
        assertEquals(7, kept.get(LARGE - 1));
        assertEquals(0, dropped.get(0));
    }

    /** The collector sees only their small objects, and so would have no reason to run. */
    @Test
    void withdrawnMemoryDoesNotPileUp() {
        int size = 1 << 28;
        System.gc();
        WeakReference<ByteBuffer> first = new WeakReference<>(server.allocate(size).withdraw());
        for (long total = 0; total <= Runtime.getRuntime().maxMemory(); total += size) {
            server.allocate(size).withdraw();
        }
        assertNull(first.get());
    }

    /** By reflection, since the API has moved between releases of Java. */
    private static ByteBuffer bufferOfSegment() throws ReflectiveOperationException {
        Class<?> segment;
        Object memory;
        if (Runtime.version().feature() == 17) {
            segment = Class.forName("jdk.incubator.foreign.MemorySegment");
            Class<?> scope = Class.forName("jdk.incubator.foreign.ResourceScope");
            memory = segment.getMethod("allocateNative", long.class, scope)
                    .invoke(null, 8, scope.getMethod("newSharedScope").invoke(null));
        } else {
            segment = Class.forName("java.lang.foreign.MemorySegment");
            Class<?> arena = Class.forName("java.lang.foreign.Arena");
            memory = arena.getMethod("allocate", long.class)
                    .invoke(arena.getMethod("ofShared").invoke(null), 8);
        }
        return (ByteBuffer) segment.getMethod("asByteBuffer").invoke(memory);
    }

    @Test
    void memoryThatCouldBeFreedUnderAnOperationIsRefused() throws ReflectiveOperationException {
        ByteBuffer buffer = bufferOfSegment();
        assertThrows(IllegalArgumentException.class, () -> server.receive(0, 0, buffer));
        assertThrows(IllegalArgumentException.class, () -> server.expose(buffer.slice()));
        assertThrows(IllegalArgumentException.class,
                () -> toServer.send(0, new ByteBuffer[] {buffer.asReadOnlyBuffer()}));
    }

    /** Makes the call at every depth near the end of the stack, so it overflows at every point. */
    private static int overflow(Runnable call) {
        int successes;
        try {
            successes = overflow(call);
        } catch (StackOverflowError atTheEnd) {
            successes = 0;
        }
        try {
            if (successes < 5) {
                call.run();
            }
            return successes + 1;
        } catch (StackOverflowError inTheCall) {
            return successes;
        }
    }

    /** Its callback may overflow as well. But if it is forgotten, the close cancels it. */
    @Test
    void aStackOverflowLosesNoOperation() throws InterruptedException {
        List<Status> statuses = new ArrayList<>();
        Callback note = done -> statuses.add(done.status());
        for (int round = 0; round < 8; round++) {
            server.receive(1, Worker.EXACT, empty(0), note);
            toServer.send(1, empty(0), IGNORE);
            Thread thread = new Thread(null, () -> overflow(server::progress), "small", 200_000);
            thread.start();
            thread.join();
        }
        server.receive(2, Worker.EXACT, empty(0), note);
        toServer.send(2, empty(0), IGNORE);
        toServer.send(3, empty(0), IGNORE);
        finish(server.receive(3, Worker.EXACT, empty(0)));
        server.close();
        assertEquals(Set.of(Status.OK), Set.copyOf(statuses));
    }

    @Test
    void aFutureOfTheCallersMayCloseTheWorkerThatWaitsForIt() {
        for (int call = 1; call <= 4; call++) {
            Worker worker = Worker.create();
            AtomicInteger left = new AtomicInteger(call);
            assertEquals(7, worker.await(new CompletableFuture<Integer>() {
                @Override
                public boolean isDone() {
                    // Longer than a wait spins, so that it turns to sleeping.
                    LockSupport.parkNanos(1_000_000);
                    if (left.decrementAndGet() == 0) {
                        worker.close();
                        complete(7);
                    }
                    return false;
                }
            }));
        }
    }

    @Test
    void badArgumentsThrow() {
        ByteBuffer constant = empty(8).asReadOnlyBuffer();
        RemoteKey key = server.allocate(8).key();
        assertThrows(ReadOnlyBufferException.class, () -> server.receive(0, 0, constant));
        assertThrows(ReadOnlyBufferException.class, () -> toServer.get(key, 0, constant));
        assertThrows(ReadOnlyBufferException.class,
                () -> server.receive(0, 0, new ByteBuffer[] {constant}));
        for (Executable call : List.<Executable>of(
                () -> toServer.send(0, ByteBuffer.allocate(8)),
                () -> server.expose(ByteBuffer.allocate(8)),
                () -> server.allocate(-1),
                () -> server.receiveMulti(0, 0, empty(8), -1, IGNORE))) {
            assertThrows(IllegalArgumentException.class, call);
        }
        for (Executable call : List.<Executable>of(
                () -> toServer.send(0, (ByteBuffer) null),
                () -> toServer.send(0, new ByteBuffer[1]),
                () -> toServer.send(0, empty(1), null),
                () -> toServer.put(null, 0, empty(1)),
                () -> toServer.atomic(key, 0, null, 0),
                () -> client.connect(null),
                () -> client.connect(null, 1, new byte[16]),
                () -> client.listen("127.0.0.1", 1, null))) {
            assertThrows(NullPointerException.class, call);
        }
        assertFails(Status.INVALID, () -> client.connect(new byte[0]));
        assertFails(Status.INVALID, () -> client.connect(new byte[100]));
        assertFails(Status.INVALID, () -> client.connect("127.0.0.1", -1, new byte[16]));
        client.cancel(-1);
        toServer.send(3, empty(0));
        assertEquals(3, finish(server.receive(0, 0, empty(0))).tag());
    }

    @Test
    void closedObjectsThrow() {
        toServer.send(1, empty(1));
        Message message = finish(server.probe(1, Worker.EXACT)).message();
        Region region = server.allocate(8);
        RemoteKey key = region.key();
        CompletableFuture<Completion> open = server.receive(2, Worker.EXACT, empty(1));
        toServer.forceClose();
        server.close();
        assertFails(Status.CANCELED, () -> server.await(open));
        List<Executable> calls = new ArrayList<>(List.of(server::address, server::progress,
                server::discard, () -> server.progress(1, TimeUnit.SECONDS), () -> server.cancel(1),
                () -> server.receive(0, 0, empty(1)), () -> server.probe(0, 0),
                () -> server.allocate(1), () -> server.expose(empty(1)),
                () -> server.connect(client.address()), region::buffer, region::withdraw,
                () -> message.receive(empty(1))));
        for (Endpoint endpoint : List.of(toServer, toClient)) {
            calls.addAll(List.of(endpoint::flush, endpoint::forceClose, endpoint::closeAsync,
                    endpoint::failure, endpoint::transport, () -> endpoint.send(0, empty(1)),
                    () -> endpoint.get(key, 0, empty(1)),
                    () -> endpoint.atomic(key, 0, AtomicOp.ADD, 1)));
            endpoint.close();
        }
        calls.forEach(call -> assertThrows(IllegalStateException.class, call));
        message.close();
        region.close();
    }

    @Test
    void aCallbackMayThrowOrCloseButNotWait() {
        List<Status> statuses = new ArrayList<>();
        server.cancel(server.receive(1, Worker.EXACT, empty(1), done -> server.progress()));
        server.cancel(server.receive(1, Worker.EXACT, empty(1), done -> {
            toClient.close();
            server.close();
        }));
        server.receive(1, Worker.EXACT, empty(1), done -> statuses.add(done.status()));
        assertThrows(IllegalStateException.class, server::progress);
        assertEquals(List.of(Status.CANCELED), statuses);
    }

    @Test
    void aWaitEndsWithItsTimeoutOrAnInterrupt() throws InterruptedException {
        CompletableFuture<Long> tag = server.receive(0, 0, empty(0)).thenApply(Completion::tag);
        assertEquals(0, server.progress(5, TimeUnit.MILLISECONDS));
        assertThrows(TimeoutException.class, () -> tag.get(5, TimeUnit.MILLISECONDS));
        Thread.currentThread().interrupt();
        assertThrows(InterruptedException.class, tag::get);
        finish(toServer.flush());
        toServer.send(9, empty(0));
        Thread.currentThread().interrupt();
        assertEquals(9, tag.join());
        assertTrue(Thread.interrupted());
    }

    /** Threads wait, asleep or not, and start operations; each of those must end exactly once. */
    @Test
    void aWorkerCanBeClosedUnderItsThreads() throws InterruptedException {
        for (int round = 0; round < 5; round++) {
            Worker worker = Worker.create();
            Endpoint self = worker.connect(worker.address());
            AtomicInteger open = new AtomicInteger();
            AtomicInteger exchanges = new AtomicInteger();
            List<Thread> threads = new ArrayList<>();
            for (int i = 0; i < 4; i++) {
                long tag = i;
                threads.add(new Thread(() -> exchange(worker, self, tag, open, exchanges)));
                threads.get(i).start();
            }
            while (exchanges.get() < 50 * round) {
                Thread.sleep(1);
            }
            worker.close();
            for (Thread thread : threads) {
                thread.join();
            }
            assertEquals(0, open.get());
        }
    }

    private static void exchange(
            Worker worker, Endpoint self, long tag, AtomicInteger open, AtomicInteger exchanges) {
        ByteBuffer buffer = empty(8);
        try {
            while (true) {
                CompletableFuture<Completion> received = worker.receive(tag, Worker.EXACT, buffer);
                open.incrementAndGet();
                CompletableFuture<?> ended = received.handle((c, e) -> open.decrementAndGet());
                if (tag > 0) {
                    self.send(tag, buffer, IGNORE);
                }
                ended.join();
                exchanges.incrementAndGet();
            }
        } catch (IllegalStateException closed) {
            assertTrue(closed.getMessage().contains("closed"));
        }
    }
}
