package weft;

/** What an atomic does with a 64-bit word, which is in the host's byte order, and its operand. */
public enum AtomicOp {
    /** Adds them. */
    ADD,
    /** Bitwise and. */
    AND,
    /** Bitwise or. */
    OR,
    /** Bitwise exclusive or. */
    XOR,
    /** Stores the operand. */
    SWAP
}
