import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

import org.junit.jupiter.api.Test;

import weft.AtomicOp;
import weft.Region;
import weft.RemoteKey;
import weft.Status;
import weft.Worker;

class AccessTest extends Pair {
    @Test
    void putsAndGetsReachBothKindsOfRegion() {
        for (Region region : new Region[] {server.allocate(LARGE), server.expose(empty(LARGE))}) {
            ByteBuffer wire = empty(RemoteKey.BYTES);
            region.key().write(wire);
            RemoteKey key = RemoteKey.read(wire.flip());
            assertEquals(region.key(), key);
            ByteBuffer in = empty(LARGE - 9);
            finish(toServer.put(key, 9, patterned(LARGE - 9)));
            assertEquals(LARGE - 9, finish(toServer.get(key, 9, in)).length());
            assertEquals(patterned(LARGE - 9), in);

            assertEquals(in, region.withdraw().position(9));
            assertFails(Status.DENIED, () -> finish(toServer.get(key, 0, in)));
            assertThrows(IllegalStateException.class, region::key);
            region.close();
        }
    }

    @Test
    void atomicsGiveTheOldValue() {
        try (Region region = server.allocate(16)) {
            RemoteKey key = region.key();
            assertEquals(0, finish(toServer.atomic(key, 8, AtomicOp.ADD, -1)));
            assertEquals(-1, finish(toServer.atomic(key, 8, AtomicOp.AND, 0xf0)));
            assertEquals(0xf0, finish(toServer.atomic(key, 8, AtomicOp.OR, 0x1f)));
            assertEquals(0xff, finish(toServer.atomic(key, 8, AtomicOp.XOR, 0x101)));
            assertEquals(0x1fe, finish(toServer.atomic(key, 8, AtomicOp.SWAP, 5)));
            assertEquals(5, finish(toServer.compareAndSwap(key, 8, 4, 6)));
            assertEquals(5, finish(toServer.compareAndSwap(key, 8, 5, 7)));
            assertEquals(7, region.buffer().order(ByteOrder.nativeOrder()).getLong(8));
            assertFails(Status.INVALID, () -> finish(toServer.atomic(key, 1, AtomicOp.ADD, 1)));
        }
    }

    @Test
    void whatAKeyDoesNotPermitIsDenied() {
        RemoteKey constant = server.expose(patterned(8).asReadOnlyBuffer()).key();
        RemoteKey allocated = server.allocate(8, true).key();
        RemoteKey garbage = RemoteKey.read(patterned(RemoteKey.BYTES));
        ByteBuffer in = empty(8);
        assertFails(Status.DENIED, () -> finish(toServer.put(constant, 0, in)));
        assertFails(Status.DENIED, () -> finish(toServer.put(allocated, 0, in)));
        assertFails(Status.DENIED, () -> finish(toServer.get(constant, 1, in)));
        assertFails(Status.DENIED, () -> finish(toServer.get(constant, -1, in)));
        assertFails(Status.DENIED, () -> toServer.get(garbage, 0, in, completion -> { }));
        finish(toServer.get(constant, 0, in));
        assertEquals(patterned(8), in);
    }

    @Test
    void anOwnerWithBackgroundProgressNeedsNoCall() {
        try (Worker owner = Worker.createWithBackgroundProgress()) {
            RemoteKey key = owner.expose(patterned(LARGE)).key();
            ByteBuffer in = empty(LARGE);
            client.connect(owner.address()).get(key, 0, in).join();
            assertEquals(patterned(LARGE), in);
        }
    }
}
