package weft;

/** How an endpoint deals with the death of its peer. The side that connects chooses for both. */
public enum ErrorMode {
    /**
     * The fastest for long messages. A failure may go unnoticed, and the endpoint cannot be closed
     * by force.
     */
    NONE,
    /** The default. A dead peer is noticed, also when idle, and a forced close is allowed. */
    PEER
}
