import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;

import weft.Completion;
import weft.Endpoint;
import weft.Status;
import weft.WeftException;
import weft.Worker;

/** Two connected workers, which the test's thread drives. WEFT_MCA_btl names their transport. */
abstract class Pair {
    static final int LARGE = 1 << 20;

    final Queue<Completion> events = new ArrayDeque<>();
    Worker client;
    Worker server;
    Endpoint toServer;
    Endpoint toClient;

    @BeforeEach
    void connect() {
        client = Worker.create();
        server = Worker.create();
        server.setListener(event -> events.add(event.copy()));
        toServer = client.connect(server.address());
        toClient = accept(toServer);
        assertEquals(System.getenv("WEFT_MCA_btl"), "self," + toServer.transport());
    }

    @AfterEach
    void close() {
        client.close();
        server.close();
    }

    Endpoint accept(Endpoint dialled) {
        finish(dialled.flush());
        return nextEvent(Completion.Kind.ACCEPTED).endpoint();
    }

    Completion nextEvent(Completion.Kind kind) {
        until(() -> !events.isEmpty());
        assertEquals(kind, events.peek().kind());
        return events.poll();
    }

    void until(BooleanSupplier condition) {
        long start = System.nanoTime();
        while (!condition.getAsBoolean()) {
            assertFalse(System.nanoTime() - start > TimeUnit.SECONDS.toNanos(60), "it hangs");
            if (client.progress() + server.progress() == 0) {
                LockSupport.parkNanos(200_000);
            }
        }
    }

    <T> T finish(CompletableFuture<T> future) {
        until(future::isDone);
        return client.await(future);
    }

    static WeftException assertFails(Status status, Executable call) {
        WeftException failure = assertThrows(WeftException.class, call);
        assertEquals(status, failure.status());
        assertTrue(failure.getMessage().length() > 0);
        return failure;
    }

    static ByteBuffer empty(int size) {
        return ByteBuffer.allocateDirect(size);
    }

    static ByteBuffer patterned(int size) {
        byte[] bytes = new byte[size];
        new SplittableRandom(size).nextBytes(bytes);
        return empty(size).put(bytes).flip();
    }

    /** Has unreachable buffers freed, and their memory used for something else. */
    static void collectGarbage() {
        for (int round = 0; round < 3; round++) {
            System.gc();
            empty(LARGE).put(new byte[LARGE]);
        }
    }
}
