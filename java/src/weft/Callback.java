package weft;

/** Hears of the end of an operation, or of an endpoint's event. */
@FunctionalInterface
public interface Callback {
    /**
     * Runs inside a call that makes progress. If it throws, that call does, after it has run the
     * other callbacks that were due.
     *
     * @param completion what happened; it is reused after this returns, so keep a {@link
     *     Completion#copy()}
     */
    void completed(Completion completion);
}
