import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

import com.sun.management.ThreadMXBean;
import org.junit.jupiter.api.Test;

import weft.AtomicOp;
import weft.Callback;
import weft.Completion;
import weft.Message;
import weft.Region;
import weft.RemoteKey;
import weft.Status;
import weft.Worker;

class MessageTest extends Pair {
    private int completed;

    @Test
    void bytesBetweenPositionAndLimitArrive() {
        for (int size : new int[] {0, 8, 40_000, LARGE}) {
            ByteBuffer out = patterned(size + 10).position(3).limit(3 + size).asReadOnlyBuffer();
            ByteBuffer in = empty(size + 10).position(5);
            CompletableFuture<Completion> sent = toServer.send(-size, out);
            Completion received = finish(server.receive(0, 0, in));
            assertEquals(size, finish(sent).length());
            assertEquals(List.of(-(long) size, (long) size, 5, 5, true), List.of(received.tag(),
                    received.length(), received.offset(), in.position(), received.isReleased()));
            assertSame(toClient, received.endpoint());
            assertEquals(out, in.slice(5, size));
            assertEquals(0, in.get(5 + size));
        }
    }

    @Test
    void truncationCarriesItsStatus() {
        toServer.send(1, patterned(100));
        assertFails(Status.TRUNCATED, () -> finish(server.receive(1, Worker.EXACT, empty(99))));
    }

    @Test
    void listsAreGatheredAndScattered() {
        ByteBuffer out = patterned(LARGE);
        ByteBuffer[] in = {empty(7), empty(0), empty(LARGE)};
        toServer.send(1, new ByteBuffer[] {out.slice(100, LARGE - 100), out.slice(0, 100)});
        assertEquals(LARGE, finish(server.receive(1, Worker.EXACT, in)).length());
        assertEquals(out.slice(100, 7), in[0]);
        assertEquals(out.slice(107, LARGE - 107), in[2].slice(0, LARGE - 107));
        assertEquals(out.slice(0, 100), in[2].slice(LARGE - 107, 100));
    }

    @Test
    void multiReceiveCutsSlicesAndReleasesOnce() {
        List<Completion> slices = new ArrayList<>();
        ByteBuffer buffer = empty(110).position(10);
        server.receiveMulti(1, Worker.EXACT, buffer, 30, slice -> slices.add(slice.copy()));
        for (int size = 24; size <= 27; size++) {
            toServer.send(1, patterned(size));
        }
        until(() -> slices.size() == 3);
        int offset = 10;
        for (int i = 0; i < 3; offset += 24 + i++) {
            Completion slice = slices.get(i);
            assertEquals(offset, slice.offset());
            assertEquals(i == 2, slice.isReleased());
            assertEquals(patterned(24 + i), slice.buffer().slice(offset, (int) slice.length()));
        }
        long request = server.receiveMulti(1, Worker.EXACT, buffer, 1, s -> slices.add(s.copy()));
        until(() -> slices.size() == 4);
        server.cancel(request);
        until(() -> slices.size() == 5);
        assertEquals(27, slices.get(3).length());
        assertFails(Status.CANCELED, slices.get(4)::check);
        assertTrue(slices.get(4).isReleased());
    }

    @Test
    void aProbeGivesTheLength() {
        toServer.send(1, patterned(LARGE));
        CompletableFuture<Completion> dropped = toServer.send(1, patterned(LARGE));
        Completion probed = finish(server.probe(1, Worker.EXACT));
        try (Message message = probed.message()) {
            ByteBuffer buffer = empty((int) probed.messageLength());
            finish(message.receive(buffer));
            assertEquals(patterned(LARGE), buffer);
            assertThrows(IllegalStateException.class, () -> message.receive(buffer));
        }
        finish(server.probe(1, Worker.EXACT)).message().close();
        finish(dropped);
    }

    @Test
    void aCanceledFutureEndsOnlyWithItsOperation() {
        CompletableFuture<Completion> received = server.receive(1, Worker.EXACT, empty(8));
        assertFalse(received.cancel(true) || received.isDone());
        assertFails(Status.CANCELED, () -> finish(received));
    }

    @Test
    void strayMessagesOfAClosedPeerCanBeDiscarded() {
        toServer.send(1, patterned(8));
        finish(toServer.closeAsync());
        nextEvent(Completion.Kind.PEER_CLOSED);
        assertEquals(1, server.discard());
    }

    @Test
    void theCallbackFormAllocatesNothing() {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        Callback count = completion -> completed += completion.status() == Status.OK ? 1 : 0;
        ByteBuffer buffer = empty(8);
        Region region = server.allocate(8);
        RemoteKey key = region.key();
        int rounds = 300;
        server.receiveMulti(2, Worker.EXACT, empty(LARGE), 8, count);
        long allocated = 0;
        for (int lap = 0; lap < 3; lap++) {
            long before = threads.getCurrentThreadAllocatedBytes();
            for (int round = 0; round < rounds; round++) {
                completed = 0;
                server.receive(1, Worker.EXACT, buffer, count);
                toServer.send(1, buffer, count);
                toServer.send(2, buffer, count);
                toServer.put(key, 0, buffer, count);
                toServer.get(key, 0, buffer, count);
                toServer.atomic(key, 0, AtomicOp.ADD, 1, count);
                while (completed < 7) {
                    client.progress();
                    server.progress();
                }
            }
            allocated = threads.getCurrentThreadAllocatedBytes() - before;
        }
        // The pools may still grow now and then. One object a round would take 16 bytes of each.
        assertTrue(allocated < 4 * rounds, allocated + " bytes");
    }
}
