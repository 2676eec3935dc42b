import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;

import org.junit.jupiter.api.Test;

import weft.Completion;
import weft.Endpoint;
import weft.ErrorMode;
import weft.Status;
import weft.Worker;

class CloseTest extends Pair {
    @Test
    void byDefaultACloseCanBeForced() {
        assertEquals(ErrorMode.PEER, toServer.mode());
        assertEquals(ErrorMode.PEER, toClient.mode());
        assertNull(toClient.failure());
        CompletableFuture<Completion> sent = toServer.send(1, patterned(LARGE));
        toServer.forceClose();
        assertFails(Status.CANCELED, () -> finish(sent));
        Completion failed = nextEvent(Completion.Kind.FAILED);
        assertSame(toClient, failed.endpoint());
        assertEquals(toClient.failure().getMessage(), assertFails(
                failed.status(), () -> finish(toClient.send(1, empty(1)))).getMessage());
        toClient.close();
    }

    @Test
    void withoutErrorHandlingAForcedCloseThrowsAndTheEndpointGoesOn() {
        Endpoint endpoint = client.connect(server.address(), ErrorMode.NONE);
        Endpoint accepted = accept(endpoint);
        assertFails(Status.INVALID, endpoint::forceClose);
        assertFails(Status.INVALID, accepted::forceClose);
        endpoint.send(1, patterned(8));
        assertSame(accepted, finish(server.receive(1, Worker.EXACT, empty(8))).endpoint());
        finish(endpoint.closeAsync());
        nextEvent(Completion.Kind.PEER_CLOSED);
    }

    @Test
    void aForcedCloseCutsAnOrderlyOneShort() {
        toServer.send(1, patterned(LARGE));
        CompletableFuture<Completion> closed = toServer.closeAsync();
        toServer.forceClose();
        assertFails(Status.CANCELED, () -> finish(closed));
        assertThrows(IllegalStateException.class, toServer::forceClose);
    }

    @Test
    void tryWithResourcesLosesNoMessage() {
        ByteBuffer in = empty(LARGE);
        Thread sender = new Thread(() -> {
            try (Worker worker = Worker.create(); Endpoint out = worker.connect(server.address())) {
                out.send(1, patterned(LARGE));
            }
        });
        sender.start();
        server.receive(1, Worker.EXACT, in).join();
        until(() -> !sender.isAlive());
        assertEquals(patterned(LARGE), in);
    }

    @Test
    void aCloseThatLosesMessagesThrows() {
        toServer.send(1, patterned(LARGE));
        server.close();
        assertFails(Status.PEER_FAILED, toServer::close);
        toServer.close();
    }

    @Test
    void aCloseTellsOfAFailureThatNothingElseHas() {
        Endpoint asked = client.connect(server.address());
        accept(asked);
        AtomicBoolean hasEnded = new AtomicBoolean();
        toServer.send(1, patterned(LARGE), unchecked -> hasEnded.set(true));
        server.close();
        while (asked.failure() == null || !hasEnded.get()) {
            client.progress();
        }
        asked.close();
        assertFails(Status.PEER_FAILED, toServer::close);
    }

    @Test
    void withoutAListenerAnAcceptedEndpointIsClosedWithItsPeer() {
        server.setListener(null);
        finish(toServer.closeAsync());
        until(() -> {
            try {
                return toClient.mode() == null;
            } catch (IllegalStateException closed) {
                return true;
            }
        });
    }

    @Test
    void aClientFindsARestartedServer() throws IOException {
        byte[] secret = new byte[16];
        InetAddress loopback = InetAddress.getLoopbackAddress();
        String host = loopback.getHostAddress();
        int port;
        try (ServerSocket socket = new ServerSocket(0, 1, loopback)) {
            port = socket.getLocalPort();
        }
        assertTrue(assertFails(Status.UNREACHABLE, () -> finish(client.connect(host, port, secret)
                .flush())).getMessage().contains("refused"));
        assertFails(Status.INVALID, () -> server.listen(host, port, new byte[15]));
        for (int start = 0; start < 2; start++) {
            server.close();
            server = Worker.create();
            server.listen(host, port, secret);
            Endpoint endpoint = client.connect(host, port, secret);
            endpoint.send(start, empty(0));
            assertEquals(start, finish(server.receive(0, 0, empty(0))).tag());
            endpoint.forceClose();
        }
    }
}
