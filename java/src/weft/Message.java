package weft;

import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;

/** A message that a probe has reserved. Receive it once, or close it. */
public final class Message implements AutoCloseable {
    private static final ByteBuffer NOWHERE = ByteBuffer.allocateDirect(0);

    private final Engine engine;
    private long probe;

    Message(Engine engine, long probe) {
        this.engine = engine;
        this.probe = probe;
    }

    /**
     * Receives the message, which closes this object.
     *
     * @param buffer gets the bytes
     * @param callback hears of the end
     */
    public void receive(ByteBuffer buffer, Callback callback) {
        synchronized (engine) {
            long worker = engine.enter();
            if (probe == 0) {
                throw new IllegalStateException("the message has been received or closed");
            }
            Operation op = engine.begin(Completion.Kind.RECEIVED, null, callback, buffer, true);
            engine.started(op, Native.receiveProbed(
                    worker, probe, op.address, op.size, engine.lend(op)));
            probe = 0;
        }
    }

    /**
     * As {@link #receive(ByteBuffer, Callback)}.
     *
     * @param buffer gets the bytes
     * @return the completion
     */
    public CompletableFuture<Completion> receive(ByteBuffer buffer) {
        return Promise.of(engine, callback -> {
            receive(buffer, callback);
            return 0;
        });
    }

    /** Drops the message, unless it has been received. */
    @Override
    public void close() {
        synchronized (engine) {
            if (probe != 0 && !engine.isClosed()) {
                receive(NOWHERE, completion -> { });
            }
        }
    }
}
