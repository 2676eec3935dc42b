package weft;

import java.nio.ByteBuffer;

/** The end of an operation, one message of a multi-receive buffer, or an endpoint's event. */
public final class Completion {
    /** What a completion is about. */
    public enum Kind {
        /** A send. */
        SENT,
        /** A receive, or one slice of a multi-receive buffer. */
        RECEIVED,
        /** A flush. */
        FLUSHED,
        /** An orderly close. */
        CLOSED,
        /** A new peer has connected. It comes before that peer's messages. */
        ACCEPTED,
        /** The peer will send no more. */
        PEER_CLOSED,
        /** The endpoint has failed, and all its operations complete. It must still be closed. */
        FAILED,
        /** A probe. */
        PROBED,
        /** A put, a get or an atomic. */
        ACCESSED
    }

    Kind kind;
    Status status;
    Endpoint endpoint;
    long tag;
    ByteBuffer buffer;
    int offset;
    long length;
    long messageLength;
    boolean released;
    long value;
    Message message;

    Completion() {
    }

    /** {@return what this is about} */
    public Kind kind() {
        return kind;
    }

    /** {@return how it ended} */
    public Status status() {
        return status;
    }

    /** {@return the peer; for a message, null if there is none or its endpoint has been closed} */
    public Endpoint endpoint() {
        return endpoint;
    }

    /** {@return the message's tag} */
    public long tag() {
        return tag;
    }

    /** {@return the operation's buffer; null if it had none, or a list} */
    public ByteBuffer buffer() {
        return buffer;
    }

    /** {@return the index in {@link #buffer()} at which the bytes start} */
    public int offset() {
        return offset;
    }

    /** {@return how many bytes of the buffer were used} */
    public long length() {
        return length;
    }

    /** {@return the length of the whole message, also if it was truncated or only probed} */
    public long messageLength() {
        return messageLength;
    }

    /** {@return whether the buffer is yours again; false only for a multi-receive buffer} */
    public boolean isReleased() {
        return released;
    }

    /** {@return the value that an atomic found in its word} */
    public long value() {
        return value;
    }

    /** {@return the message that a probe has reserved, or null} */
    public Message message() {
        return message;
    }

    /** {@return a copy that outlasts the callback} */
    public Completion copy() {
        Completion copy = new Completion();
        copy.kind = kind;
        copy.status = status;
        copy.endpoint = endpoint;
        copy.tag = tag;
        copy.buffer = buffer;
        copy.offset = offset;
        copy.length = length;
        copy.messageLength = messageLength;
        copy.released = released;
        copy.value = value;
        copy.message = message;
        return copy;
    }

    /**
     * Throws unless the status is {@link Status#OK}.
     *
     * @throws WeftException with that status, and the endpoint's reason if it has failed
     */
    public void check() {
        if (status != Status.OK) {
            throw failure();
        }
    }

    WeftException failure() {
        String reason = endpoint == null ? null : endpoint.reasonFor(status);
        return new WeftException(status, reason == null ? status.text() : reason);
    }

    @Override
    public String toString() {
        return kind + " " + status + ", tag " + tag + ", " + length + " bytes";
    }
}
