/* The engine, as MPI, coll and osc use it: workers, teams, requests and waiting.
 *
 * Unless it says otherwise, every call here needs the worker's lock (pml_enter). Take it once per
 * MPI call. Calls that wait, and pml_progress, may drop it for a while. */
#ifndef MCA_PML_PML_H
#define MCA_PML_PML_H

#include "mca/btl/btl.h"
#include "mca/pml/group.h"
#include "mca/pml/job.h"
#include "mca/pml/layout.h"
#include "mca/pml/lock.h"
#include "opal/datatype/buffer.h"
#include "opal/job/job.h"

/* Statuses that only MPI's worker gives; see fault/fault.h. */
#define PML_ERR_RANK_FAILED ((weft_status)-64)
#define PML_ERR_RANK_FAILED_PENDING ((weft_status)-65)
#define PML_ERR_REVOKED ((weft_status)-66)

/* Workers */

/* The visible head of a worker. */
struct pml_worker {
    struct pml_lock lock;
    const struct opal_job *job; /* NULL outside a job */
    enum mca_reach reach;       /* how far apart its peers can be */
    bool shares_memory;         /* a BTL of host reach is open */
    bool allows_single_copy;    /* as such a BTL does */
    const struct opal_bell *bell;
};

static inline void pml_enter(struct pml_worker *worker)
{
    pml_lock(&worker->lock);
}

static inline void pml_leave(struct pml_worker *worker)
{
    pml_unlock(&worker->lock);
}

/* Teams: a group with a matching space, an error state and a layout of hosts of its own.
 * mca/team/team.h has the constructors that agree on a context. */

/* A team's matching space has these parts, whose contexts follow each other. */
enum pml_channel {
    PML_CHANNEL_USER,
    PML_CHANNEL_COLL,
    PML_CHANNEL_PARTITIONED,
    PML_CHANNEL_WINDOW,
    PML_CHANNELS
};

struct coll_team;
struct pml_losses;
struct pml_queues;

struct pml_team {
    struct pml_worker *worker;
    struct pml_group *group;
    struct pml_group *targets; /* whom ranks name: `group`, or an inter-team's remote group */
    int rank, size;            /* in `group` */
    uint32_t context;          /* of its first channel; the same on all members */
    weft_status error;         /* see pml_team_fail */
    bool is_impaired;          /* it has an error, or has lost a member */
    struct pml_queues *queues;
    struct coll_team *coll;       /* coll/base's; it releases that before the team is destroyed */
    struct pml_layout *layout;    /* of `group`; NULL until a collective needs it */
    bool is_on_one_host;          /* `group` is; all members agree on that */
    uint32_t children;            /* how many constructors have run on it */
    const struct pml_team *whole; /* see pml_team_serve */

    /* See fault/fault.h. */
    struct pml_losses *losses;
    uint32_t follows; /* a team's context, or 0 */
    bool spares_messages, is_fragile, is_reserved;
};

/* The contexts of the teams that exist from the start. */
enum { PML_CONTEXT_WORLD = PML_CHANNELS, PML_CONTEXT_SELF = 2 * PML_CHANNELS };

/* Local. Retains the groups; `remote` is NULL but for an inter-team. WEFT_BUSY if another team has
 * that context. */
OPAL_API weft_status pml_team_create(struct pml_worker *worker, struct pml_group *group,
                                     struct pml_group *remote, uint32_t context,
                                     struct pml_team **team);

/* The same, with the groups and the layout of another team. */
OPAL_API weft_status pml_team_copy(const struct pml_team *original, uint32_t context,
                                   struct pml_team **team);
OPAL_API void pml_team_inherit_layout(struct pml_team *copy, const struct pml_team *original);

/* Requests in flight finish as usual. */
OPAL_API void pml_team_destroy(struct pml_team *team);

/* The team that a context, such as a request's, belongs to; NULL if it has been destroyed. */
OPAL_API struct pml_team *pml_team_of(struct pml_worker *worker, uint32_t context);

/* Local, and final; the first error stands. It ends the waits on the team and on those that serve
 * it, their unmatched receives and sends, and all that are started later. An offer that the peer
 * has seen ends when the peer gives it back, and matched messages finish as usual. */
OPAL_API void pml_team_fail(struct pml_team *team, weft_status error);

/* `part` exists only for the collectives of `whole`, which outlives it. They fail together. */
OPAL_API void pml_team_serve(struct pml_team *part, struct pml_team *whole);

static inline bool pml_team_is_inter(const struct pml_team *team)
{
    return team->targets != team->group;
}

/* True, on all members alike, if they are on one host and a BTL of host reach is open. */
static inline bool pml_team_shares_memory(const struct pml_team *team)
{
    return team->is_on_one_host && team->worker->shares_memory;
}

/* Requests */

enum { PML_ANY_SOURCE = -1, PML_ANY_TAG = -2 };

/* Where a message goes, or what a receive accepts. A tag is any int but PML_ANY_TAG. */
struct pml_route {
    const struct pml_team *team;
    enum pml_channel channel;
    int rank;
    int tag;
};

struct pml_peer;
struct pml_message;
struct pml_request;

/* Runs from a later pass of progress, with the lock held, and never inside a BTL. It may free or
 * restart its request, start others, and drop the lock for a while; it must not wait. */
typedef void pml_callback(struct pml_request *request);

/* The caller provides the storage, and sets only `callback`, which may be NULL, and may be given
 * later while the request is not done. The request and its buffer, with the buffer's type, stay in
 * place until it is done. */
struct pml_request {
    pml_callback *callback;
    bool is_done;        /* with a callback, set just before it runs */
    bool is_work;        /* the engine's: the stand-in counts it */
    bool may_be_pending; /* the engine's, of a masked receive */
    weft_status status;  /* when done: WEFT_OK, WEFT_ERR_TRUNCATED, WEFT_ERR_CANCELED, ... */
    size_t received;     /* of a receive: the bytes placed in the buffer */
    uint64_t word;       /* of a receive: see pml_source_of and pml_tag_of */

    /* The rest is the engine's. */
    uint8_t state, frame;
    bool is_send, is_synchronous;
    uint32_t context; /* see pml_team_of */
    struct opal_list link;
    struct opal_buffer buffer;
    uint64_t mask, sequence;
    struct pml_peer *peer;
    size_t length, offset;
    uint64_t id, remote_id, sender;
    struct pml_bulk *bulk;
};

static inline int pml_source_of(uint64_t word)
{
    return (int)(word >> 32);
}

static inline int pml_tag_of(uint64_t word)
{
    return (int)(uint32_t)word;
}

enum pml_send_mode { PML_STANDARD, PML_SYNCHRONOUS };

/* None of these fails: errors come in the request's status. One without a callback may be done on
 * return. A short contiguous send costs one lookup and one indirect call. */
OPAL_API void pml_isend(struct pml_request *request, const struct pml_route *to,
                        const struct opal_buffer *buffer, enum pml_send_mode mode);
OPAL_API void pml_irecv(struct pml_request *request, const struct pml_route *from,
                        const struct opal_buffer *buffer);

struct pml_result {
    uint64_t word;
    size_t bytes;
};

/* The blocking forms, which need no request. */
OPAL_API weft_status pml_send(const struct pml_route *to, const struct opal_buffer *buffer,
                              enum pml_send_mode mode);
OPAL_API weft_status pml_recv(const struct pml_route *from, const struct opal_buffer *buffer,
                              struct pml_result *result);

/* Looks, without progress, for a message that a receive would match. With `claimed` the message
 * is taken out of matching and must go to pml_imrecv. */
OPAL_API bool pml_probe(const struct pml_route *from, struct pml_result *result,
                        struct pml_message **claimed);
OPAL_API void pml_imrecv(struct pml_worker *worker, struct pml_request *request,
                         struct pml_message *message, const struct opal_buffer *buffer);

/* Ends an unmatched receive, or a send of which nothing has left, with WEFT_ERR_CANCELED, and
 * returns true. A send that waits for its receive may still end so, when the peer has answered. */
OPAL_API bool pml_cancel(struct pml_worker *worker, struct pml_request *request);

/* For a request that stands for work of the caller's own: the first readies it for pml_wait, and
 * the second completes it as the engine does. */
static inline void pml_begin(struct pml_request *request)
{
    request->is_done = false;
    request->state = 0;
}

OPAL_API void pml_finish(struct pml_worker *worker, struct pml_request *request,
                         weft_status status);

/* Has `request->callback` run from a later pass, as if an operation had succeeded. */
OPAL_API void pml_defer(struct pml_worker *worker, struct pml_request *request);

/* One-sided access, where the peer's BTL has an adapter that does it. */

struct pml_region;

struct pml_remote_key {
    struct btl_key key;
};

/* Opens memory to reads and writes, and perhaps atomics. WEFT_ERR_UNSUPPORTED if no BTL can. */
OPAL_API weft_status pml_expose(struct pml_worker *worker, void *base, size_t length,
                                bool takes_atomics, struct pml_remote_key *key,
                                struct pml_region **region);
OPAL_API void pml_withdraw(struct pml_region *region);

/* Whether the connection to `rank` is up and has the capability, which is BTL_ONE_SIDED or
 * BTL_CAN_ATOMIC. Asking either starts the connection. */
OPAL_API bool pml_can_access(const struct pml_team *team, int rank,
                             enum btl_capabilities capability);
OPAL_API bool pml_is_connecting(const struct pml_team *team, int rank);

struct pml_remote {
    const struct pml_team *team;
    int rank;
    uint64_t address;
    const struct pml_remote_key *key;
};

/* After pml_can_access. A put is done when its bytes are in the target's memory. Either can end
 * with WEFT_ERR_UNSUPPORTED, if `local` cannot be registered; then use messages. */
OPAL_API void pml_put(struct pml_request *request, const struct pml_remote *to, const void *local,
                      size_t length);
OPAL_API void pml_get(struct pml_request *request, const struct pml_remote *from, void *local,
                      size_t length);

/* As btl.h describes these kinds of transfer, and their WEFT_ERR_TIMEOUT. */
OPAL_API void pml_atomic(struct pml_request *request, const struct pml_remote *word,
                         enum btl_transfer_kind kind, struct btl_atomic atomic, void *result,
                         size_t length);

/* Progress sources: what the engine polls. A transport is one while it has peers; other work
 * registers while it has something that no frame or callback would drive. */

struct pml_source {
    /* Does bounded work, and returns how much. It may stop its own source and finish requests, but
     * must not wait or drop the lock. */
    unsigned (*progress)(struct pml_source *source);
    /* Optional. The engine is about to sleep; false if it should not. One more `progress` follows,
     * and after that none until pml_alert or other work wakes the engine. */
    bool (*arm)(struct pml_source *source);
    /* Its work may come without a ring of the bell, as from a rank that shares memory with us but
     * no connection. So `progress` is also called every few milliseconds of a sleep. */
    bool is_unrung;
    struct opal_list link; /* the engine's */
};

OPAL_API void pml_source_start(struct pml_worker *worker, struct pml_source *source);
OPAL_API void pml_source_stop(struct pml_worker *worker, struct pml_source *source);

/* Any thread, without the lock: has a sleeping engine poll its sources again. */
OPAL_API void pml_alert(struct pml_worker *worker);

/* Progress in the background. While the program is outside the library and something is under way,
 * the service thread stands in for it: it polls the sources and runs the callbacks. The engine
 * knows of its own requests, of sources, and of receives from any rank on a window's channel. */

/* Around other work that waits for short messages, such as a schedule. */
OPAL_API void pml_work_begin(struct pml_worker *worker);
OPAL_API void pml_work_end(struct pml_worker *worker);

/* Around the wait for an answer that a callback at `rank` sends: if that takes a while, the
 * stand-in there is woken. They count as work, and may nest. */
OPAL_API void pml_question_begin(const struct pml_team *team, int rank);
OPAL_API void pml_question_end(const struct pml_team *team, int rank);

/* A hint that a callback at `rank` would run at once: it shares memory with us, and is polling in a
 * wait. Should that end first, it has a stand-in. */
OPAL_API bool pml_is_polling(const struct pml_team *team, int rank);

/* For a callback that would run the user's code. On the stand-in this gives true, and the callback
 * runs again once the program is back. */
OPAL_API bool pml_defer_to_program(struct pml_worker *worker, struct pml_request *request);

/* Final. Without the lock. */
OPAL_API void pml_dismiss_stand_in(struct pml_worker *worker);

/* Waiting. It spins, then yields, then sleeps on the bell, and progresses throughout. */

/* One pass; returns how much it did. */
OPAL_API unsigned pml_progress(struct pml_worker *worker);

/* For calls that programs loop on, such as tests and probes: a pass that finds nothing also yields
 * the CPU, where a wait would. */
OPAL_API unsigned pml_progress_or_yield(struct pml_worker *worker);

/* As pml_progress_or_yield. `awaited` is for the report of a stuck job, which cannot tell it from
 * any request. */
OPAL_API void pml_look_for(const struct pml_route *awaited);

/* Runs with the lock held. */
typedef bool pml_condition(void *argument);

/* For a condition on requests, each of which brings its own status. */
OPAL_API void pml_wait_until(struct pml_worker *worker, pml_condition *is_met, void *argument);

/* For a condition that another thread makes true, with pml_alert, and that may take a while: it
 * does not spin. False once opal_now_ns has passed `deadline`, unless that is 0. */
OPAL_API bool pml_sleep_until(struct pml_worker *worker, pml_condition *is_met, void *argument,
                              uint64_t deadline);

/* For a request without a callback; returns its status. */
OPAL_API weft_status pml_wait(struct pml_worker *worker, struct pml_request *request);

/* Has waiters in other threads look again, after a change that the engine did not make. */
OPAL_API void pml_wake_waiters(struct pml_worker *worker);

/* For any other condition. Returns WEFT_OK once it is met, or else the error of the team in
 * `awaited`, which is as in pml_look_for. `sleepers` is NULL unless other ranks make the condition
 * true through shared memory. Then it lives there too and starts at zero, whoever changes that
 * memory calls pml_notify_shared afterwards, and the condition is asked every millisecond. */
OPAL_API weft_status pml_wait_on(const struct pml_route *awaited, pml_condition *is_met,
                                 void *argument, _Atomic uint32_t *sleepers);

/* The same; WEFT_ERR_TIMEOUT once opal_now_ns has passed `deadline`. */
OPAL_API weft_status pml_wait_on_until(const struct pml_route *awaited, pml_condition *is_met,
                                       void *argument, uint64_t deadline);

OPAL_API void pml_wake_team(const struct pml_team *team);

static inline void pml_notify_shared(const struct pml_team *team, _Atomic uint32_t *sleepers)
{
    opal_bell_fence(team->worker->bell);
    if (opal_unlikely(atomic_load_explicit(sleepers, memory_order_relaxed)))
        pml_wake_team(team);
}

#endif
