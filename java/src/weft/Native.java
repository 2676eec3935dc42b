package weft;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.CodeSource;
import java.util.ResourceBundle;

/**
 * The calls of weft.h, in java/jni/weft_jni.c, which checks these constants. Pointers are longs and
 * nothing is checked. An int result is a weft_status, and {@code output} is where results go.
 */
final class Native {
    static final int IN_PROGRESS = 1;
    static final int WORKER_PROGRESS = 4;
    static final int RELEASED = 1;
    static final int READ_ONLY = 1;
    static final int KEEP_CONTENTS = 0;
    static final int DROP_CONTENTS = 1;
    static final int CLOSE_FLUSH = 0;
    static final int CLOSE_FORCE = 1;
    static final int COMPARE_SWAP = 5;

    // The layout of weft_completion.
    static final int KIND = 0;
    static final int STATUS = 4;
    static final int FLAGS = 8;
    static final int CONTEXT = 16;
    static final int PEER = 24;
    static final int TAG = 32;
    static final int BUFFER = 40;
    static final int LENGTH = 48;
    static final int MESSAGE_LENGTH = 56;
    static final int COMPLETION_BYTES = 64;

    // Fields of every buffer. No public call tells of the second, and JNI's calls for the two would
    // be a large part of a short message's time.
    private static final VarHandle ADDRESS;
    private static final VarHandle SEGMENT;

    static {
        Path installed = besideJar();
        if (installed != null && Files.exists(installed)) {
            System.load(installed.toString());
        } else {
            System.loadLibrary("weft_jni");
        }
        try {
            MethodHandles.Lookup lookup = trustedLookup();
            ADDRESS = lookup.unreflectVarHandle(Buffer.class.getDeclaredField("address"));
            SEGMENT = lookup.unreflectVarHandle(Buffer.class.getDeclaredField("segment"));
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("Weft does not know the buffers of this release of Java", e);
        }
    }

    private Native() {
    }

    /** Where the library is if this jar lies where it was installed; null if that is no file. */
    private static Path besideJar() {
        CodeSource source = Native.class.getProtectionDomain().getCodeSource();
        URL jar = source == null ? null : source.getLocation();
        if (jar == null || !jar.getProtocol().equals("file")) {
            return null;
        }
        try {
            return Path.of(jar.toURI()).resolveSibling(
                    ResourceBundle.getBundle("weft.build").getString("library"));
        } catch (URISyntaxException | IllegalArgumentException e) {
            return null;
        }
    }

    static String decode(byte[] text) {
        return new String(text, StandardCharsets.UTF_8);
    }

    /** Of a direct buffer's index 0. */
    static long address(Buffer buffer) {
        return (long) ADDRESS.get(buffer);
    }

    static boolean isOfSegment(Buffer buffer) {
        return SEGMENT.get(buffer) != null;
    }

    private static native MethodHandles.Lookup trustedLookup();

    static native byte[] statusText(int status);

    static native ByteBuffer wrap(long address, int size);

    /** Outputs the worker, a descriptor for {@link #wake}, and a global reference to the owner. */
    static native int create(int flags, Object owner, long output);

    static native void destroy(long worker, int wakeFd, long anchor);

    static native byte[] workerAddress(long worker);

    static native int listen(long worker, String host, int port, byte[] secret);

    static native int connect(long worker, byte[] address, int mode, long output);

    static native int connectHost(
            long worker, String host, int port, byte[] secret, int mode, long output);

    /** Outputs the mode and the status; gives the reason or the transport. */
    static native byte[] query(long worker, long endpoint, boolean wantsReason, long output);

    static native int flush(long worker, long endpoint, int slot);

    static native int close(long worker, long endpoint, int mode, int slot);

    static native int send(
            long worker, long endpoint, long tag, long address, int size, int slot, long output);

    static native int sendList(
            long worker, long endpoint, long tag, long[] pieces, int slot, long output);

    static native int receive(
            long worker, long tag, long mask, long address, int size, int slot, long output);

    static native int receiveList(
            long worker, long tag, long mask, long[] pieces, int slot, long output);

    static native int receiveMulti(long worker, long tag, long mask, long address, int size,
            int minimum, int slot, long output);

    static native int probe(long worker, long tag, long mask, int slot, long output);

    static native int receiveProbed(long worker, long probe, long address, int size, int slot);

    static native int cancel(long worker, long request);

    static native long discard(long worker);

    /** Outputs the region. */
    static native int expose(
            long worker, long address, int size, int flags, byte[] key, long output);

    /** Outputs the region and its address. */
    static native int allocate(long worker, int size, int flags, byte[] key, long output);

    static native int withdraw(long worker, long region, int mode);

    static native void free(long address, int size);

    static native int put(
            long worker, long endpoint, byte[] key, long offset, long address, int size, int slot);

    static native int get(
            long worker, long endpoint, byte[] key, long offset, long address, int size, int slot);

    static native int atomic(long worker, long endpoint, byte[] key, long offset, int op,
            long operand, long expected, long old, int slot);

    /** Gives the number of completions. */
    static native int poll(long worker, long completions, int capacity);

    static native boolean arm(long worker);

    static native void sleep(long worker, int wakeFd, int millis);

    static native void wake(int wakeFd);
}
