package weft;

/** A call or an operation has failed. */
public final class WeftException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    /** Why it failed. */
    private final Status status;

    WeftException(Status status, String message) {
        super(message);
        this.status = status;
    }

    /** Throws if {@code code}, a result of C, is an error. */
    static int check(int code, String action) {
        if (code < 0) {
            Status status = Status.of(code);
            throw new WeftException(status, "cannot " + action + ": " + status.text());
        }
        return code;
    }

    /** {@return why it failed; never {@link Status#OK}} */
    public Status status() {
        return status;
    }
}
