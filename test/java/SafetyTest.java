import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;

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
