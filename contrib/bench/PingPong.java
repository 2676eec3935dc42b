import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

import com.sun.management.ThreadMXBean;

import weft.Callback;
import weft.Completion;
import weft.Endpoint;
import weft.Worker;

/**
 * usage: PingPong FOLDER 0|1 ROUNDS. The latency of contrib/examples/ping_pong.c, through Java's
 * callback form. The two sides meet by a file in the empty folder.
 */
public final class PingPong {
    private static final int WARM_UP_LAPS = 10;

    private final Worker worker;
    private final ByteBuffer outgoing = ByteBuffer.allocateDirect(8);
    private final ByteBuffer incoming = ByteBuffer.allocateDirect(8);
    private final Callback sent = Completion::check;
    private final Callback received = this::noteMessage;
    private Endpoint peer;
    private boolean hasMessage;

    private PingPong(Worker worker) {
        this.worker = worker;
    }

    private void noteMessage(Completion completion) {
        completion.check();
        peer = completion.endpoint();
        hasMessage = true;
    }

    private void bounce(boolean starts) {
        if (starts) {
            peer.send(1, outgoing, sent);
        }
        hasMessage = false;
        worker.receive(1, Worker.EXACT, incoming, received);
        while (!hasMessage) {
            worker.progress();
        }
        if (!starts) {
            peer.send(1, outgoing, sent);
        }
    }

    private void lap(boolean starts, int rounds) {
        for (int round = 0; round < rounds; round++) {
            bounce(starts);
        }
    }

    private void run(boolean starts, int rounds) throws InterruptedException {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        for (int lap = 0; lap < WARM_UP_LAPS; lap++) {
            lap(starts, rounds / 4 + 1);
            // The compiler shares this thread's CPU.
            Thread.sleep(20);
        }
        lap(starts, 1);
        long before = threads.getCurrentThreadAllocatedBytes();
        long start = System.nanoTime();
        lap(starts, rounds);
        long nanos = System.nanoTime() - start;
        long allocated = threads.getCurrentThreadAllocatedBytes() - before;
        if (starts) {
            System.out.printf(Locale.ROOT, "%s: %.3f us, %d bytes allocated%n",
                    peer.transport(), nanos / 2e3 / rounds, allocated);
        } else {
            peer.flush().exceptionally(peerHasLeft -> null).join();
        }
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Path address = Path.of(arguments[0], "address");
        boolean starts = arguments[1].equals("0");
        try (Worker worker = Worker.create()) {
            PingPong side = new PingPong(worker);
            if (starts) {
                while (!Files.exists(address)) {
                    Thread.sleep(10);
                }
                side.peer = worker.connect(Files.readAllBytes(address));
                Files.delete(address);
            } else {
                Files.move(Files.write(Files.createTempFile(address.getParent(), "", ""),
                        worker.address()), address);
            }
            side.run(starts, Integer.parseInt(arguments[2]));
        }
    }
}
