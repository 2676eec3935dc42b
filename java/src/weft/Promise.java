package weft;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import java.util.function.ToLongFunction;

/** A future that makes progress while it is waited for, since nobody else may be doing so. */
final class Promise<T> extends CompletableFuture<T> {
    private final Engine engine;
    private boolean isOperation;
    private long request;

    Promise(Engine engine) {
        this.engine = engine;
    }

    /** The future of the operation that {@code start} begins; that gives its request, or 0. */
    static CompletableFuture<Completion> of(Engine engine, ToLongFunction<Callback> start) {
        return of(engine, Completion::copy, start);
    }

    static <T> CompletableFuture<T> of(
            Engine engine, Function<Completion, T> result, ToLongFunction<Callback> start) {
        Promise<T> promise = new Promise<>(engine);
        promise.isOperation = true;
        try {
            promise.request = start.applyAsLong(completion -> {
                if (completion.status == Status.OK) {
                    promise.complete(result.apply(completion));
                } else {
                    promise.completeExceptionally(completion.failure());
                }
            });
        } catch (WeftException refused) {
            promise.completeExceptionally(refused);
        }
        return promise;
    }

    @Override
    public <U> CompletableFuture<U> newIncompleteFuture() {
        return new Promise<>(engine);
    }

    @Override
    public boolean cancel(boolean mayInterruptIfRunning) {
        if (!isOperation) {
            return super.cancel(mayInterruptIfRunning);
        }
        synchronized (engine) {
            if (!engine.isClosed()) {
                Native.cancel(engine.enter(), request);
            }
        }
        return false;
    }

    @Override
    public T get() throws InterruptedException, ExecutionException {
        engine.waitFor(this, Long.MAX_VALUE);
        return super.get();
    }

    @Override
    public T get(long timeout, TimeUnit unit)
            throws InterruptedException, ExecutionException, TimeoutException {
        long nanos = Math.max(0, unit.toNanos(timeout));
        long start = System.nanoTime();
        engine.waitFor(this, nanos);
        return super.get(nanos - (System.nanoTime() - start), TimeUnit.NANOSECONDS);
    }

    @Override
    public T join() {
        engine.waitUninterruptibly(this, Long.MAX_VALUE);
        return super.join();
    }
}
