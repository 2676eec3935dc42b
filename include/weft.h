/* Weft's native API: tagged messages and one-sided access between workers that may come, go and
 * die.
 *
 * Results. A call that starts an operation returns WEFT_IN_PROGRESS if exactly one completion will
 * follow (for weft_recv_multi: one or more), WEFT_OK if it has finished and none will, and an error
 * if nothing was started. Output arguments are written only on success.
 *
 * Buffers. One that is given to an operation belongs to Weft until its completion has been
 * returned. From then on neither a device nor another process touches it, whatever the status.
 *
 * Threads. Different workers are independent. A worker made with WEFT_WORKER_THREADS takes calls
 * from any number of threads at once; any other, from one at a time. Weft calls no code of yours.
 *
 * Progress. Messages move while a call runs on their worker, so keep calling weft_poll or weft_wait
 * while operations are open, or ask for WEFT_WORKER_PROGRESS. Connection requests are answered at
 * any time. */
#ifndef WEFT_H
#define WEFT_H

#include <stddef.h>
#include <stdint.h>

#include "weft_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_worker weft_worker;

/* Handles mean something only to their worker. 0 is never one, and a stale one gives
 * WEFT_ERR_INVALID. */
typedef uint64_t weft_endpoint;
typedef uint64_t weft_request;
typedef uint64_t weft_region;

struct iovec; /* of <sys/uio.h> */

/* The release, such as "1.2.3"; static. */
WEFT_API const char *weft_version(void);

/* Workers */

enum weft_worker_flags {
    WEFT_WORKER_THREADS = 1,
    /* Joins the launcher's job, for weft_connect_rank. Creation is then collective: all ranks make
     * such workers, and call MPI_Init, in the same order. Without a launcher the job has one rank.
     */
    WEFT_WORKER_JOB = 2,
    /* Operations go on between your calls, on a thread of Weft's. Completions wait for you as
     * usual. From weft_worker_arm until the next poll, the descriptor wakes you instead. */
    WEFT_WORKER_PROGRESS = 4
};

/* Reads the MCA parameters and starts listening. Explains a failure on standard error. */
WEFT_API weft_status weft_worker_create(unsigned flags, weft_worker **worker);

/* Drops every connection and operation, without completions, and withdraws every region with
 * WEFT_KEEP_CONTENTS; all buffers are yours on return. No other call on the worker may be running.
 * NULL is ignored. */
WEFT_API void weft_worker_destroy(weft_worker *worker);

/* The blob that others give to weft_connect; it lasts as long as the worker. Whoever has it can
 * connect, so pass it on as you would a password. */
WEFT_API weft_status weft_worker_address(weft_worker *worker, const void **address, size_t *length);

enum { WEFT_SECRET_MIN = 16 };

/* Also takes calls at a fixed TCP port, from those who give weft_connect_host the same secret, of
 * at least WEFT_SECRET_MIN bytes. `host` is a name or address of this host, or "0.0.0.0" or "::"
 * for all; WEFT_ERR_NOT_FOUND if it is unknown. May be repeated for other ports. Explains a failure
 * on standard error. */
WEFT_API weft_status weft_worker_listen(weft_worker *worker, const char *host, unsigned port,
                                        const void *secret, size_t secret_length);

/* WEFT_ERR_UNSUPPORTED without WEFT_WORKER_JOB. */
WEFT_API weft_status weft_worker_rank(weft_worker *worker, uint32_t *rank, uint32_t *size);

/* Like weft_flush, for all endpoints. It succeeds even if some fail or are closed meanwhile, but
 * waits until those have given their buffers back. */
WEFT_API weft_status weft_worker_flush(weft_worker *worker, void *context);

/* Endpoints */

typedef enum weft_error_mode {
    /* The fastest for long messages. A failure is reported if it shows, but may go unnoticed, and
     * the endpoint cannot be closed by force. */
    WEFT_ERRORS_NONE,
    /* A dead peer is noticed, also when idle, within pml_ob1_peer_timeout (5 s). */
    WEFT_ERRORS_PEER
} weft_error_mode;

/* Makes an endpoint, which connects at its first send or flush; the other worker then gets
 * WEFT_ACCEPTED, with an endpoint of the same mode. Each call makes a connection of its own. The
 * address is copied, and a damaged one gives WEFT_ERR_INVALID. Every endpoint must be closed. */
WEFT_API weft_status weft_connect(weft_worker *worker, const void *address, size_t length,
                                  weft_error_mode mode, void *context, weft_endpoint *endpoint);

/* The same, to the matching worker of a rank of the job. */
WEFT_API weft_status weft_connect_rank(weft_worker *worker, uint32_t rank, weft_error_mode mode,
                                       void *context, weft_endpoint *endpoint);

/* The same, to the worker that listens there when the endpoint connects. Waits only to resolve
 * `host`; WEFT_ERR_NOT_FOUND if it is unknown. If nobody listens, or with another secret, the
 * endpoint fails with WEFT_ERR_UNREACHABLE. */
WEFT_API weft_status weft_connect_host(weft_worker *worker, const char *host, unsigned port,
                                       const void *secret, size_t secret_length,
                                       weft_error_mode mode, void *context,
                                       weft_endpoint *endpoint);

/* `context` comes back in this endpoint's WEFT_PEER_CLOSED and WEFT_FAILED. */
WEFT_API weft_status weft_endpoint_set_context(weft_worker *worker, weft_endpoint endpoint,
                                               void *context);

typedef struct weft_endpoint_info {
    void *context;
    weft_error_mode mode;
    weft_status status;    /* WEFT_OK, or why it failed */
    const char *reason;    /* the same in words; lasts until the endpoint is closed */
    const char *transport; /* "sm", "tcp", ...; "" until it has connected; static */
} weft_endpoint_info;

WEFT_API weft_status weft_endpoint_query(weft_worker *worker, weft_endpoint endpoint,
                                         weft_endpoint_info *info);

/* Completes when the endpoint is connected, every earlier one-sided access has completed, and every
 * earlier send has left for good, so that it arrives even if this process exits. It does not mean
 * that the peer has received anything. */
WEFT_API weft_status weft_flush(weft_worker *worker, weft_endpoint endpoint, void *context);

typedef enum weft_close_mode {
    /* Completes after a flush. The peer gets WEFT_PEER_CLOSED, and may go on sending until it
     * closes too. If the endpoint has failed, or fails first, the close completes with that error.
     * One that was never used is closed at once, with WEFT_OK. */
    WEFT_CLOSE_FLUSH,
    /* Returns WEFT_OK at once, and never waits for the peer, which sees a failure. Open operations
     * complete with WEFT_ERR_CANCELED, and so does a flush close that still waited for any. Outside
     * peer mode: WEFT_ERR_INVALID, and nothing changes. */
    WEFT_CLOSE_FORCE
} weft_close_mode;

/* After this no WEFT_PEER_CLOSED or WEFT_FAILED comes for the endpoint, and calls on it give
 * WEFT_ERR_NOT_CONNECTED until the handle goes stale; but in peer mode a force close may follow a
 * flush close that has not finished. Unmatched receives stay posted. */
WEFT_API weft_status weft_close(weft_worker *worker, weft_endpoint endpoint, weft_close_mode mode,
                                void *context);

/* Messages. Those of one endpoint are matched in the order sent. `request` may be NULL; otherwise
 * it gets, with WEFT_IN_PROGRESS, a handle for weft_cancel that lasts until the last completion. */

/* A long message waits for its receive, and so does a short one when the peer holds too many
 * unmatched. On a failed endpoint, returns the cause of the failure. */
WEFT_API weft_status weft_send(weft_worker *worker, weft_endpoint endpoint, uint64_t tag,
                               const void *buffer, size_t length, void *context,
                               weft_request *request);

/* Takes one message, from any peer, whose tag equals `tag` in the bits of `mask`. One that is too
 * long fills the buffer and gives WEFT_ERR_TRUNCATED. Never returns WEFT_OK. */
WEFT_API weft_status weft_recv(weft_worker *worker, uint64_t tag, uint64_t mask, void *buffer,
                               size_t length, void *context, weft_request *request);

/* Like weft_send and weft_recv, for a message that lies in `count` buffers, one after the other.
 * The other side may cut it in any way, or not at all. The list itself is yours again on return,
 * and the completion's `buffer` is NULL. */
WEFT_API weft_status weft_sendv(weft_worker *worker, weft_endpoint endpoint, uint64_t tag,
                                const struct iovec *list, size_t count, void *context,
                                weft_request *request);
WEFT_API weft_status weft_recvv(weft_worker *worker, uint64_t tag, uint64_t mask,
                                const struct iovec *list, size_t count, void *context,
                                weft_request *request);

/* For a message of unknown length. Completes with WEFT_PROBED, which has the peer, the tag and
 * `message_length` of the oldest matching message that no receive has taken. That message is then
 * reserved for weft_recv_probed, and `probe`, which must not be NULL, lasts until that call. Until
 * a message comes, weft_cancel ends the probe. Never returns WEFT_OK. */
WEFT_API weft_status weft_probe(weft_worker *worker, uint64_t tag, uint64_t mask, void *context,
                                weft_request *probe);

/* Like weft_recv, for the message of a probe that has completed with WEFT_OK. With a `length` of 0
 * it drops the message. If the sender has failed before all bytes were here, so does the receive.
 */
WEFT_API weft_status weft_recv_probed(weft_worker *worker, weft_request probe, void *buffer,
                                      size_t length, void *context);

/* Like weft_recv, but each message takes the next slice of the buffer, without padding, and has a
 * completion of its own. The buffer retires once nothing or less than `minimum` is left, or a
 * message is truncated. Slices finish in any order; the buffer is yours again with the one
 * completion that has WEFT_RELEASED. A slice may be read from its own completion on. */
WEFT_API weft_status weft_recv_multi(weft_worker *worker, uint64_t tag, uint64_t mask, void *buffer,
                                     size_t length, size_t minimum, void *context,
                                     weft_request *request);

/* Asks for the operation to complete with WEFT_ERR_CANCELED; one that has been matched completes as
 * it would have. A multi-receive buffer retires, with one such completion beside its slices'. */
WEFT_API weft_status weft_cancel(weft_worker *worker, weft_request request);

/* Frees the unmatched messages of a peer that is gone: it has closed, or its endpoint has failed or
 * been closed by force. The handle may be stale; 0 stands for every such peer. If the peer can
 * still send: WEFT_ERR_INVALID. `count` may be NULL; it gets the number of messages. */
WEFT_API weft_status weft_discard(weft_worker *worker, weft_endpoint endpoint, size_t *count);

/* Regions: memory that peers read and write by themselves. */

/* Plain bytes, to be passed on. Any connected peer that has them can use the region. */
typedef struct weft_key {
    unsigned char bytes[128];
} weft_key;

enum weft_region_flags { WEFT_READ_ONLY = 1 /* peers may only get */ };

/* Opens memory of yours, which must stay mapped until it is withdrawn. You may go on using it. */
WEFT_API weft_status weft_expose(weft_worker *worker, void *base, size_t length, unsigned flags,
                                 weft_region *region, weft_key *key);

/* The same for new, zeroed pages, which peers on this host reach at the speed of memory. They
 * outlast the region and the worker, until weft_free. A child made by fork must not use them. */
WEFT_API weft_status weft_allocate(weft_worker *worker, size_t length, unsigned flags, void **base,
                                   weft_region *region, weft_key *key);

/* These differ only for memory from weft_allocate. */
typedef enum weft_withdraw_mode {
    /* May copy the pages, so no thread of yours may write to them during the call. */
    WEFT_KEEP_CONTENTS,
    /* Gives the pages back to the system at once; they read as zeros afterwards. */
    WEFT_DROP_CONTENTS
} weft_withdraw_mode;

/* Never waits for a peer. Once it has returned WEFT_OK no peer can touch the memory, not even one
 * that was stopped in mid-access. An access that it cuts short fails, and may have taken effect in
 * whole or in part. */
WEFT_API weft_status weft_withdraw(weft_worker *worker, weft_region region,
                                   weft_withdraw_mode mode);

/* Takes the `base` and `length` of a weft_allocate; WEFT_ERR_INVALID if its region has not been
 * withdrawn. Any thread. */
WEFT_API weft_status weft_free(void *base, size_t length);

/* One-sided access, `offset` bytes into a region of the endpoint's peer. It is finished when it has
 * taken effect at both ends. Accesses that are open together take effect in any order, also against
 * messages. The key is yours again on return.
 *
 * A key that is damaged, withdrawn or another worker's, a range beyond the region, and a change to
 * a read-only one give WEFT_ERR_DENIED, as the result or in the completion. The endpoint goes on.
 */

WEFT_API weft_status weft_put(weft_worker *worker, weft_endpoint endpoint, const weft_key *key,
                              uint64_t offset, const void *buffer, size_t length, void *context);
WEFT_API weft_status weft_get(weft_worker *worker, weft_endpoint endpoint, const weft_key *key,
                              uint64_t offset, void *buffer, size_t length, void *context);

typedef enum weft_atomic_op {
    WEFT_ATOMIC_ADD,
    WEFT_ATOMIC_AND,
    WEFT_ATOMIC_OR,
    WEFT_ATOMIC_XOR,
    WEFT_ATOMIC_SWAP,
    WEFT_ATOMIC_COMPARE_SWAP /* stores `operand` if the word equals `expected` */
} weft_atomic_op;

/* Changes a 64-bit word, whose address must be a multiple of 8, or else WEFT_ERR_INVALID. It is
 * atomic against all such calls over any transport, and against the owner's C11 atomics. `old`,
 * which may be NULL, is the operation's buffer, and gets the word's earlier value. */
WEFT_API weft_status weft_atomic(weft_worker *worker, weft_endpoint endpoint, const weft_key *key,
                                 uint64_t offset, weft_atomic_op op, uint64_t operand,
                                 uint64_t expected, uint64_t *old, void *context);

/* Completions */

typedef enum weft_completion_kind {
    WEFT_SENT,
    WEFT_RECEIVED,
    WEFT_FLUSHED,
    WEFT_CLOSED,
    /* These three come unasked, at most once for an endpoint, and in this order. */
    WEFT_ACCEPTED,    /* a new peer; it comes before that peer's messages */
    WEFT_PEER_CLOSED, /* it will send no more */
    WEFT_FAILED,      /* every operation on the endpoint completes; you must still close it */

    WEFT_PROBED,
    WEFT_ACCESSED /* a put, a get or an atomic */
} weft_completion_kind;

enum weft_completion_flags {
    WEFT_RELEASED = 1 /* the last word on a receive's buffer; a plain receive always has it */
};

typedef struct weft_completion {
    weft_completion_kind kind;
    weft_status status;
    unsigned flags;
    void *context;
    weft_endpoint peer; /* 0 if there is none */
    uint64_t tag;
    void *buffer;          /* the operation's buffer, or its slice */
    size_t length;         /* the bytes of it that the message takes */
    size_t message_length; /* more than `length` if truncated */
} weft_completion;

/* Makes one pass of progress and returns up to `capacity` completions; perhaps none. */
WEFT_API weft_status weft_poll(weft_worker *worker, weft_completion *completions, size_t capacity,
                               size_t *count);

/* The same, but waits for at least one: WEFT_ERR_TIMEOUT if `seconds` pass. Negative: no limit. */
WEFT_API weft_status weft_wait(weft_worker *worker, weft_completion *completions, size_t capacity,
                               size_t *count, double seconds);

/* One pass of progress that leaves the completions for later. */
WEFT_API weft_status weft_progress(weft_worker *worker);

/* A descriptor for your own event loop. It stays the worker's: only wait for it to be readable. */
WEFT_API weft_status weft_worker_fd(weft_worker *worker, int *fd);

/* Call just before each sleep on that descriptor. WEFT_OK: it will become readable when there is
 * work. WEFT_BUSY: there is some already, so poll and try again. Not while weft_wait runs. */
WEFT_API weft_status weft_worker_arm(weft_worker *worker);

#ifdef __cplusplus
}
#endif

#endif
