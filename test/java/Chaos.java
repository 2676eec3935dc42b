import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Consumer;

import weft.AtomicOp;
import weft.Callback;
import weft.Completion;
import weft.Endpoint;
import weft.ErrorMode;
import weft.Message;
import weft.Region;
import weft.RemoteKey;
import weft.Status;
import weft.WeftException;
import weft.Worker;

/**
 * usage: Chaos SECONDS. Threads and callbacks make random calls on shared objects, open or closed,
 * and keep no buffer. Every operation must end once. The JVM then exits in the midst of more calls.
 */
public final class Chaos {
    private static final int[] SIZES = {0, 8, 100, 5000, 70_000, 600_000};

    private final Pool<Worker> workers = new Pool<>(3);
    private final Pool<Endpoint> endpoints = new Pool<>(6);
    private final Pool<Region> regions = new Pool<>(3);
    private final Pool<RemoteKey> keys = new Pool<>(3);
    private final Pool<Message> messages = new Pool<>(2);
    private final Pool<Long> requests = new Pool<>(8);
    private final Queue<Worker> made = new ConcurrentLinkedQueue<>();
    private final AtomicLong open = new AtomicLong();
    private final AtomicLong successes = new AtomicLong();
    private volatile boolean isOver;

    private static final class Pool<T> {
        private final AtomicReferenceArray<T> items;

        Pool(int size) {
            items = new AtomicReferenceArray<>(size);
        }

        /** Gives the one that it replaces, or null. */
        T add(T item) {
            return items.getAndSet(below(items.length()), item);
        }

        T any() {
            T item = items.get(below(items.length()));
            if (item == null) {
                throw new IllegalStateException("there is none yet");
            }
            return item;
        }
    }

    private static int below(int bound) {
        return ThreadLocalRandom.current().nextInt(bound);
    }

    private ByteBuffer buffer() {
        return below(8) == 0 ? regions.any().buffer().slice()
                : ByteBuffer.allocateDirect(SIZES[below(1 + below(SIZES.length))]);
    }

    private void start(Consumer<Callback> call) {
        AtomicBoolean hasEnded = new AtomicBoolean();
        call.accept(done -> {
            if (hasEnded.getAndSet(done.isReleased())) {
                throw new AssertionError("after its end: " + done);
            }
            open.addAndGet(done.isReleased() ? -1 : 0);
            successes.addAndGet(done.status() == Status.OK ? 1 : 0);
            if (done.message() != null) {
                messages.add(done.message());
            }
            if (below(3) == 0) {
                act();
            }
        });
        open.incrementAndGet();
    }

    private void replaceWorker() {
        Worker worker = below(2) == 0 ? Worker.create() : Worker.createWithBackgroundProgress();
        made.add(worker);
        worker.setListener(event -> {
            if (event.kind() == Completion.Kind.ACCEPTED) {
                endpoints.add(event.endpoint());
            }
        });
        Worker old = workers.add(worker);
        if (old != null) {
            old.close();
        }
    }

    private void changeObjects() {
        switch (below(12)) {
            case 0 -> replaceWorker();
            case 1, 2, 3, 4 -> endpoints.add(workers.any().connect(
                    workers.any().address(), ErrorMode.values()[below(2)]));
            case 5 -> endpoints.any().forceClose();
            case 6 -> start(endpoints.any()::closeAsync);
            case 7 -> regions.any().close();
            case 8 -> regions.any().withdraw();
            case 9 -> workers.any().discard();
            default -> {
                Region region = below(2) == 0 ? workers.any().allocate(SIZES[3 + below(3)])
                        : workers.any().expose(buffer());
                keys.add(region.key());
                regions.add(region);
            }
        }
    }

    private void operate() throws InterruptedException {
        long tag = below(3);
        switch (below(20)) {
            case 0, 1, 2 -> start(c -> requests.add(endpoints.any().send(tag, buffer(), c)));
            case 3 -> start(c -> endpoints.any().send(
                    tag, new ByteBuffer[] {buffer(), buffer()}, c));
            case 4 -> start(c -> requests.add(workers.any().receive(tag, below(4), buffer(), c)));
            case 5 -> start(c -> workers.any().receive(
                    tag, 3, new ByteBuffer[] {buffer(), buffer()}, c));
            case 6 -> start(c -> requests.add(workers.any().receiveMulti(0, 3, buffer(), 8, c)));
            case 7 -> start(c -> requests.add(workers.any().probe(tag, 3, c)));
            case 8 -> start(c -> messages.any().receive(buffer(), c));
            case 9 -> workers.any().cancel(requests.any() + below(2));
            case 10, 11 -> start(c -> endpoints.any().put(keys.any(), below(9), buffer(), c));
            case 12, 13 -> start(c -> endpoints.any().get(keys.any(), below(9), buffer(), c));
            case 14 -> start(c -> endpoints.any().atomic(keys.any(), 8, AtomicOp.ADD, 1, c));
            case 15 -> start(endpoints.any()::flush);
            case 16 -> workers.any().progress(below(100), TimeUnit.MICROSECONDS);
            default -> workers.any().progress();
        }
    }

    private void act() {
        try {
            if (isOver) {
                return;
            } else if (below(5000) == 0) {
                System.gc();
            } else if (below(25) == 0) {
                changeObjects();
            } else {
                operate();
            }
        } catch (IllegalStateException | WeftException refused) {
            // Its object was closed, or its key is bad, or a callback tried to wait.
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    private List<Thread> startThreads() {
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            threads.add(new Thread(() -> {
                while (!isOver) {
                    act();
                }
            }));
            threads.get(i).start();
        }
        return threads;
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> {
            thrown.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Chaos chaos = new Chaos();
        List<Thread> threads = chaos.startThreads();
        TimeUnit.SECONDS.sleep(Long.parseLong(arguments[0]));
        chaos.isOver = true;
        for (Thread thread : threads) {
            thread.join();
        }
        chaos.made.forEach(Worker::close);
        System.out.printf("%d workers, %d successes, %d operations left open%n",
                chaos.made.size(), chaos.successes.get(), chaos.open.get());
        new Chaos().startThreads();
        Thread.sleep(300);
        System.exit(0);
    }
}
