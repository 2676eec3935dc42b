import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;

import weft.Completion;
import weft.Endpoint;
import weft.RemoteKey;
import weft.WeftException;
import weft.Worker;

/**
 * Shuffles data through block_server.c while clients are killed.
 *
 * <pre>
 * javac -cp PREFIX/share/java/weft.jar -d . Shuffle.java
 * java -cp PREFIX/share/java/weft.jar:. Shuffle HOST PORT SECRET-FILE CLIENTS SHUFFLES
 * </pre>
 *
 * <p>This process starts the clients, each a JVM. In a shuffle every client writes a block for
 * every client, and then reads its own and checks each byte. In both phases one client is killed in
 * mid-task, and a new one does that task again.
 */
public final class Shuffle {
    private static final int BLOCK_MAX = 4 << 20;

    private Shuffle() {
    }

    /** The server's requests, one at a time. */
    private static final class Store implements AutoCloseable {
        private static final long REQUEST_TAG = 1;
        private static final long REPLY_TAG = 2;

        private enum Verb { CREATE, COMMIT, OPEN, DROP }

        private record Block(int length, RemoteKey key) { }

        private final Worker worker = Worker.create();
        private final Endpoint server;
        private final ByteBuffer request = allocate(24);
        private final ByteBuffer reply = allocate(8 + RemoteKey.BYTES);
        private final CompletableFuture<Completion> lost = new CompletableFuture<>();

        Store(String[] arguments) throws IOException {
            String secret = Files.readString(Path.of(arguments[2]), StandardCharsets.ISO_8859_1)
                    .replaceAll("^(\u00ef\u00bb\u00bf)?\\s*|\\s+$", "");
            server = worker.connect(arguments[0], Integer.parseInt(arguments[1]),
                    secret.getBytes(StandardCharsets.ISO_8859_1));
            // A receive belongs to the worker, and would outlast the server.
            worker.setListener(event -> {
                if (event.kind() == Completion.Kind.FAILED) {
                    lost.completeExceptionally(server.failure());
                }
            });
            worker.await(server.flush());
        }

        Block ask(Verb verb, int shuffle, long name, int length) {
            request.clear().putInt(verb.ordinal()).putInt(shuffle).putLong(name).putLong(length);
            CompletableFuture<Completion> answered =
                    worker.receive(REPLY_TAG, Worker.EXACT, reply.clear());
            worker.await(server.send(REQUEST_TAG, request.flip()));
            worker.await(CompletableFuture.anyOf(answered, lost));
            long result = reply.getLong();
            if (result < 0) {
                throw new IllegalStateException(verb + " was refused with status " + result);
            }
            return new Block((int) result, RemoteKey.read(reply));
        }

        @Override
        public void close() {
            try (worker) {
                server.close();
            }
        }
    }

    private static ByteBuffer allocate(int size) {
        return ByteBuffer.allocateDirect(size).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static long name(int writer, int reader) {
        return (long) writer << 16 | reader;
    }

    /** A block's length and bytes follow from its name. */
    private static SplittableRandom source(int shuffle, long name) {
        return new SplittableRandom((long) shuffle << 32 | name);
    }

    private static ByteBuffer generate(int shuffle, long name, ByteBuffer buffer) {
        SplittableRandom random = source(shuffle, name);
        int length = random.nextInt(BLOCK_MAX);
        for (buffer.clear(); buffer.position() < length;) {
            buffer.putLong(random.nextLong());
        }
        return buffer.position(0).limit(length);
    }

    private static long write(Store store, int shuffle, int self, ByteBuffer[] buffers) {
        List<RemoteKey> keys = new ArrayList<>();
        for (int reader = 0; reader < buffers.length; reader++) {
            int length = generate(shuffle, name(self, reader), buffers[reader]).remaining();
            keys.add(store.ask(Store.Verb.CREATE, shuffle, name(self, reader), length).key());
        }
        System.out.println("busy");
        List<CompletableFuture<Completion>> puts = new ArrayList<>();
        for (int reader = 0; reader < buffers.length; reader++) {
            puts.add(store.server.put(keys.get(reader), 0, buffers[reader]));
        }
        long bytes = 0;
        for (int reader = 0; reader < buffers.length; reader++) {
            bytes += store.worker.await(puts.get(reader)).length();
            store.ask(Store.Verb.COMMIT, shuffle, name(self, reader), 0);
        }
        return bytes;
    }

    private static long read(
            Store store, int shuffle, int self, ByteBuffer[] buffers, ByteBuffer expected) {
        List<CompletableFuture<Completion>> gets = new ArrayList<>();
        for (int writer = 0; writer < buffers.length; writer++) {
            Store.Block block = store.ask(Store.Verb.OPEN, shuffle, name(writer, self), 0);
            buffers[writer].clear().limit(block.length());
            gets.add(store.server.get(block.key(), 0, buffers[writer]));
            if (writer == 0) {
                System.out.println("busy");
            }
        }
        long bytes = 0;
        for (int writer = 0; writer < buffers.length; writer++) {
            bytes += store.worker.await(gets.get(writer)).length();
            if (!buffers[writer].equals(generate(shuffle, name(writer, self), expected))) {
                throw new IllegalStateException("the block from client " + writer + " is wrong");
            }
        }
        return bytes;
    }

    /** Takes lines such as "write SHUFFLE CLIENT", and answers "busy" and the number of bytes. */
    private static void runClient(Store store, int clients) throws IOException {
        ByteBuffer expected = allocate(BLOCK_MAX);
        ByteBuffer[] buffers = new ByteBuffer[clients];
        for (int i = 0; i < clients; i++) {
            buffers[i] = allocate(BLOCK_MAX);
        }
        BufferedReader tasks = new BufferedReader(new InputStreamReader(System.in));
        for (String line = tasks.readLine(); line != null; line = tasks.readLine()) {
            String[] words = line.split(" ");
            int shuffle = Integer.parseInt(words[1]);
            int self = Integer.parseInt(words[2]);
            System.out.println(words[0].equals("write") ? write(store, shuffle, self, buffers)
                    : read(store, shuffle, self, buffers, expected));
        }
    }

    /** A client, as the process that starts them sees it. */
    private static final class Client {
        private final Process process;

        Client(String[] arguments) throws IOException {
            process = new ProcessBuilder(
                    Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                    "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
                    "-cp", System.getProperty("java.class.path"), Shuffle.class.getName(),
                    arguments[0], arguments[1], arguments[2], arguments[3], "client")
                    .redirectError(ProcessBuilder.Redirect.INHERIT).start();
        }

        void assign(String task) {
            new PrintStream(process.getOutputStream(), true).println(task);
        }

        String hear() throws IOException {
            String line = process.inputReader().readLine();
            if (line == null) {
                throw new IOException("a client has failed");
            }
            return line;
        }
    }

    private static long runPhase(String[] arguments, Client[] clients, String task)
            throws IOException, InterruptedException {
        int victim = new SplittableRandom().nextInt(clients.length);
        for (int i = 0; i < clients.length; i++) {
            clients[i].assign(task + " " + i);
        }
        clients[victim].hear();
        clients[victim].process.destroyForcibly().waitFor();
        clients[victim] = new Client(arguments);
        clients[victim].assign(task + " " + victim);
        long bytes = 0;
        for (Client client : clients) {
            client.hear();
            bytes += Long.parseLong(client.hear());
        }
        return bytes;
    }

    private static void runShuffles(Store store, String[] arguments)
            throws IOException, InterruptedException {
        Client[] clients = new Client[Integer.parseInt(arguments[3])];
        for (int i = 0; i < clients.length; i++) {
            clients[i] = new Client(arguments);
        }
        for (int shuffle = 1; shuffle <= Integer.parseInt(arguments[4]); shuffle++) {
            long written = runPhase(arguments, clients, "write " + shuffle);
            long checked = runPhase(arguments, clients, "read " + shuffle);
            store.ask(Store.Verb.DROP, shuffle, 0, 0);
            System.out.printf("shuffle %d over %s: wrote %d bytes, checked %d%n",
                    shuffle, store.server.transport(), written, checked);
        }
        for (Client client : clients) {
            client.process.getOutputStream().close();
            client.process.waitFor();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments.length != 5 || !String.join(" ", arguments[1], arguments[3], arguments[4])
                .matches("\\d{1,5} [1-9]\\d{0,2} (\\d{1,9}|client)")) {
            System.err.println("usage: Shuffle HOST PORT SECRET-FILE CLIENTS SHUFFLES");
            System.exit(2);
        }
        try (Store store = new Store(arguments)) {
            if (arguments[4].equals("client")) {
                runClient(store, Integer.parseInt(arguments[3]));
            } else {
                runShuffles(store, arguments);
            }
        } catch (IOException | WeftException e) {
            System.err.println("Shuffle: " + e);
            System.exit(1);
        }
    }
}
