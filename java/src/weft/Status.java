package weft;

/** How an operation ended. These are the {@code weft_status} values of C. */
public enum Status {
    /** It succeeded. */
    OK,
    /** Memory ran out. */
    NO_MEMORY,
    /** An argument or a setting is wrong. */
    INVALID,
    /** There is no such host. */
    NOT_FOUND,
    /** This release or transport cannot do it. */
    UNSUPPORTED,
    /** The operating system or a device refused. */
    SYSTEM,
    /** It is past a documented limit. */
    LIMIT,
    /** Time ran out. */
    TIMEOUT,
    /** No connection could be made. */
    UNREACHABLE,
    /** The connection was lost. */
    PEER_FAILED,
    /** The peer sent something impossible. */
    PROTOCOL,
    /** The key is wrong or stale, or does not permit that access. */
    DENIED,
    /** The endpoint has been closed. */
    NOT_CONNECTED,
    /** It was canceled, or its endpoint or worker was closed by force. */
    CANCELED,
    /** The message was longer than the buffer. */
    TRUNCATED;

    private static final Status[] BY_NEGATED_CODE = values();

    static Status of(int code) {
        return -code < BY_NEGATED_CODE.length ? BY_NEGATED_CODE[-code] : SYSTEM;
    }

    String text() {
        return Native.decode(Native.statusText(-ordinal()));
    }
}
