/* The engine, as MPI, coll and osc use it: workers, teams, requests and waiting.
 *
 * Unless it says otherwise, every call here needs the worker's lock (pml_enter). Take it once per
 * MPI call. Calls that wait, and pml_progress, may drop it for a while. */
#ifndef MCA_PML_PML_H
#define MCA_PML_PML_H

#include "mca/btl/btl.h"
#include "mca/pml/job.h"
#include "opal/datatype/buffer.h"
#include "opal/pmix/job.h"

/* Workers */

/* The one lock that is skipped below MPI_THREAD_MULTIPLE. The service thread never takes it. */
struct pml_lock {
    bool is_needed;
    atomic_bool is_held;
    atomic_uint contenders;
};

/* The visible head of a worker. */
struct pml_worker {
    struct pml_lock lock;
    const struct opal_job *job; /* NULL outside a job */
    enum mca_reach reach;       /* how far apart its peers can be */
    bool shares_memory;         /* a BTL of host reach is open */
    const struct opal_bell *bell;
    const char *call;    /* the MPI call that last took the lock, for the report of a stuck job */
    uint8_t quick_calls; /* see pml_progress_sometimes */
};

OPAL_API void pml_lock_acquire(struct pml_lock *lock);
OPAL_API void pml_lock_release(struct pml_lock *lock);

static inline void pml_enter(struct pml_worker *worker)
{
    if (opal_unlikely(worker->lock.is_needed))
        pml_lock_acquire(&worker->lock);
}

static inline void pml_leave(struct pml_worker *worker)
{
    if (opal_unlikely(worker->lock.is_needed))
        pml_lock_release(&worker->lock);
}

/* Groups: ordered sets of ranks of the job. Constant and counted; they need no lock. */

struct pml_group {
    atomic_uint references;
    int size;
    const uint32_t *ranks; /* NULL if member i is rank first + i * stride */
    int64_t first, stride;
};

/* Copies `ranks`; NULL stands for 0 to size - 1. Returns NULL without memory. */
OPAL_API struct pml_group *pml_group_create(const uint32_t *ranks, int size);
OPAL_API struct pml_group *pml_group_retain(struct pml_group *group);
OPAL_API void pml_group_release(struct pml_group *group);

/* The member that is `job_rank`, or -1. Linear in the size, unless the group is strided. */
OPAL_API int pml_group_find(const struct pml_group *group, uint32_t job_rank);

static inline uint32_t pml_group_job_rank(const struct pml_group *group, int member)
{
    return group->ranks ? group->ranks[member] : (uint32_t)(group->first + member * group->stride);
}

/* Teams: a group with a matching space of its own.
 *
 * Each member picks the context in which it receives, and a sender uses the receiver's. So making
 * a team takes one allgather and no agreement, and threads cannot contend for an id. */

enum pml_channel {
    PML_CHANNEL_USER,
    PML_CHANNEL_COLL,
    PML_CHANNEL_PARTITIONED,
    PML_CHANNEL_WINDOW,
    PML_CHANNELS
};

struct coll_team;

struct pml_team {
    struct pml_worker *worker;
    struct pml_group *group;
    struct pml_group *targets; /* whom ranks name: `group`, or an inter-team's remote group */
    int rank, size;            /* in `group` */
    uint32_t context;
    uint32_t *target_contexts;    /* NULL if every target uses `context` too */
    struct coll_team *coll;       /* coll/base's; it releases that before the team is destroyed */
    const struct pml_team *whole; /* if a collective made this team of a part of that one */
    struct opal_list link;
};

/* The same in every process, for the teams that exist from the start. */
enum { PML_CONTEXT_WORLD = PML_CHANNELS, PML_CONTEXT_SELF = 2 * PML_CHANNELS };

/* A context that no team of this worker has. */
OPAL_API uint32_t pml_context_reserve(struct pml_worker *worker);

/* A context that everyone derives from the same bytes, and that pml_context_reserve never gives:
 * for a short-lived team that has no parent to exchange contexts over. */
OPAL_API uint32_t pml_context_derive(const void *bytes, size_t length);

/* Local. Retains the groups; `remote` is NULL but for an inter-team. `target_contexts` has one
 * entry per target and is copied; NULL means that all use `context`. */
OPAL_API weft_status pml_team_create(struct pml_worker *worker, struct pml_group *group,
                                     struct pml_group *remote, uint32_t context,
                                     const uint32_t *target_contexts, struct pml_team **team);

/* Requests in flight do not refer to their team, and finish as usual. */
OPAL_API void pml_team_destroy(struct pml_team *team);

static inline bool pml_team_is_inter(const struct pml_team *team)
{
    return team->targets != team->group;
}

/* By the launcher's word, so all members agree. */
OPAL_API bool pml_team_is_on_one_host(const struct pml_team *team);

/* True, on all members alike, if all of `group` is on this host and a BTL of host reach is open. */
OPAL_API bool pml_team_shares_memory(const struct pml_team *team);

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
    bool is_done;       /* with a callback, set just before it runs */
    weft_status status; /* when done: WEFT_OK, WEFT_ERR_TRUNCATED, WEFT_ERR_CANCELED, ... */
    size_t received;    /* of a receive: the bytes placed in the buffer */
    uint64_t word;      /* of a receive: see pml_source_of and pml_tag_of */

    /* The rest is the engine's. */
    uint8_t state, frame;
    bool is_send, is_synchronous;
    uint32_t context;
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

/* Has `request->callback` run from a later pass, as if an operation had succeeded. */
OPAL_API void pml_defer(struct pml_worker *worker, struct pml_request *request);

/* One-sided access, where the peer's BTL has an adapter that does it. */

struct pml_region;

struct pml_remote_key {
    struct btl_key key;
};

/* Opens memory to reads and writes. WEFT_ERR_UNSUPPORTED if no open BTL can. */
OPAL_API weft_status pml_expose(struct pml_worker *worker, void *base, size_t length,
                                struct pml_remote_key *key, struct pml_region **region);
OPAL_API void pml_withdraw(struct pml_region *region);

/* Whether the connection to `rank` is up and can do so. Asking starts the connection. */
OPAL_API bool pml_can_access(const struct pml_team *team, int rank);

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

/* Waiting. It spins, then yields, then sleeps on the bell, and progresses throughout. */

/* One pass; returns how much it did. */
OPAL_API unsigned pml_progress(struct pml_worker *worker);

/* For calls that programs loop on, such as tests and probes: a pass that finds nothing also yields
 * the CPU, where a wait would. */
OPAL_API void pml_progress_or_yield(struct pml_worker *worker);

/* For calls that succeed at once, but that a program may poll with: what it waits for may need
 * this rank's progress. */
static inline void pml_progress_sometimes(struct pml_worker *worker)
{
    if (opal_unlikely(++worker->quick_calls == 0))
        pml_progress_or_yield(worker);
}

/* As pml_progress_or_yield. `awaited` is for the report of a stuck job, which cannot tell it from
 * any request. */
OPAL_API void pml_look_for(const struct pml_route *awaited);

/* Runs with the lock held. */
typedef bool pml_condition(void *argument);

OPAL_API void pml_wait_until(struct pml_worker *worker, pml_condition *is_met, void *argument);

/* For a request without a callback; returns its status. */
OPAL_API weft_status pml_wait(struct pml_worker *worker, struct pml_request *request);

/* Has waiters in other threads look again, after a change that the engine did not make. */
OPAL_API void pml_wake_waiters(struct pml_worker *worker);

/* pml_wait_until, with `awaited` as in pml_look_for. `sleepers` is NULL unless other ranks make the
 * condition true through shared memory. Then it lives there too and starts at zero, and whoever
 * changes that memory calls pml_notify_shared afterwards. */
OPAL_API void pml_wait_on(const struct pml_route *awaited, pml_condition *is_met, void *argument,
                          _Atomic uint32_t *sleepers);

OPAL_API void pml_wake_team(const struct pml_team *team);

static inline void pml_notify_shared(const struct pml_team *team, _Atomic uint32_t *sleepers)
{
    opal_bell_fence(team->worker->bell);
    if (opal_unlikely(atomic_load_explicit(sleepers, memory_order_relaxed)))
        pml_wake_team(team);
}

#endif
