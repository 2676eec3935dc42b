/**
 * Weft's native API for Java: tagged messages and one-sided access between workers that may come,
 * go and die. Start with {@link weft.Worker}.
 *
 * <p><b>Completions.</b> Each operation has two forms. One takes a {@link weft.Callback} and
 * allocates nothing. The other returns a future, which fails with a {@link weft.WeftException}.
 * Both complete inside {@link weft.Worker#progress()}, on the thread that calls it. The {@code get}
 * and {@code join} of these futures, and of stages made from them, make progress while they wait.
 * Their {@code cancel} only asks, as {@link weft.Worker#cancel(long)} does, and returns false: the
 * buffer is in use until the future completes. A call that throws has started nothing; the callback
 * form throws the failures that it finds at once, whereas a future carries those too.
 *
 * <p><b>Buffers.</b> They must be direct, and no view of a memory segment. An operation uses the
 * bytes from the position to the limit, and changes neither. It keeps its buffer alive, and the
 * bytes are Weft's until it completes. Do not free a buffer through {@code Unsafe} meanwhile, or
 * truncate the file that it maps.
 *
 * <p><b>Threads.</b> Any thread may make any call. A worker's callbacks run one at a time, in order
 * and without a lock. They may start operations and close anything, but must not wait.
 *
 * <p><b>Closing.</b> A closed object throws {@link java.lang.IllegalStateException}; only {@code
 * close} may be repeated. Closing a worker closes all that belongs to it.
 */
package weft;
