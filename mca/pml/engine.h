/* The state behind a worker, and its start and end. Every header of this folder but pml.h and
 * direct.h is private to it, and its calls need the worker's lock unless it says otherwise. */
#ifndef MCA_PML_ENGINE_H
#define MCA_PML_ENGINE_H

#include <string.h>

#include "mca/btl/base/base.h"
#include "mca/pml/address.h"
#include "mca/pml/component.h"
#include "mca/pml/credit.h"
#include "mca/pml/fault/state.h"
#include "mca/pml/ids.h"
#include "mca/pml/index.h"
#include "mca/pml/match.h"
#include "mca/pml/multi.h"
#include "mca/pml/nudge.h"
#include "mca/pml/observe.h"
#include "mca/pml/stall.h"
#include "mca/pml/stand_in.h"
#include "mca/pml/wireup.h"
#include "opal/pool.h"

struct pml_engine;

enum { PML_CONTEXT_NO_TEAM = 0 };

enum pml_peer_event { PML_PEER_ACCEPTED, PML_PEER_CLOSED, PML_PEER_FAILED, PML_PEER_DESTROYED };

/* Where MPI's worker and that of weft.h differ. The first two may be called inside a BTL's upcall.
 */
struct pml_front_end {
    void (*on_event)(struct pml_peer *peer, enum pml_peer_event event);
    /* A receive, in no list, for a message of `length` bytes. Unposts `multi` when it retires. */
    struct pml_request *(*cut)(struct pml_engine *engine, struct pml_request *multi,
                               enum pml_multi_event event, size_t length);
    /* Optional. The engine is about to sleep. */
    void (*before_sleep)(struct pml_engine *engine);
    /* Optional. A team that is no copy of another has been made, and has sent nothing yet. */
    void (*on_team)(const struct pml_team *team);
    /* Only MPI's. Nothing holds that world any more; see joined.h. */
    void (*on_release)(struct pml_engine *engine, uint64_t world);

    /* The rest is only weft.h's. All but `resume` may be called inside an upcall. */
    void (*on_access)(struct pml_peer *peer, struct btl_envelope envelope, const void *body);
    struct btl_transfer *(*on_access_stream)(struct pml_peer *peer, uint64_t length);
    /* The peer is connected, and its BTL may have room again. */
    void (*on_writable)(struct pml_peer *peer);
    /* Carries out PML_DO_RESUME. */
    void (*resume)(struct pml_peer *peer);
    /* The peer has ceased to be live, and its requests and partial messages are about to go. */
    void (*on_purge)(struct pml_peer *peer);
    /* No receive has taken this message, whose `data` is yet to be filled. It may be claimed. */
    void (*on_unexpected)(struct pml_engine *engine, struct pml_message *message);
    /* True if the front end finds this peer's address, and then calls pml_peer_dial. */
    bool (*locate)(struct pml_peer *peer);
};

/* One open BTL. */
struct pml_transport {
    struct btl_module *module;
    unsigned (*progress)(struct btl_module *module);
    struct pml_source source; /* started while it has attached endpoints */
    enum mca_reach reach;
    unsigned attached;
    unsigned idle_passes;
};

/* What yielding has shown. */
struct pml_cpu_use {
    bool is_alone; /* nobody else has wanted this CPU lately */
    unsigned yields, idle_polls;
    long switches; /* the thread's, at the last look */
};

struct pml_engine {
    struct pml_worker worker;
    uint64_t sequence; /* stamps receives and flushes, and sends that take a request */
    struct pml_matcher matcher;
    struct pml_queue *only_queue; /* of a worker without teams; otherwise NULL */
    struct pml_index index;
    struct opal_list ready; /* done requests whose callbacks are due */
    struct opal_list deferred;
    struct pml_request *awaited; /* by the only waiter; draining stops when it is done */

    struct opal_list sources;
    struct pml_transport *only_source; /* if there is just one, and it is a transport */
    unsigned unrung_sources;
    unsigned memory_pollers; /* transports that reach other processes without a system call */

    struct pml_nudges nudges;
    struct pml_stand_in stand_in;

    struct btl_owner owner;
    const struct pml_front_end *front_end;
    struct pml_transport transports[PML_BTLS_MAX]; /* by falling priority */
    size_t transport_count;

    struct pml_ids peer_ids, request_ids;
    struct opal_pool bulks;
    struct pml_credit_pool credit_pool;
    struct opal_list peers;
    struct btl_totals uncounted;
    uint32_t last_link;
    bool is_mpi;

    unsigned connecting;      /* peers that we dial */
    unsigned fetches;         /* addresses asked of the launcher */
    struct opal_list fetched; /* under the owner's `notices_lock` */
    struct pml_wireup wireup;
    struct opal_list joined; /* the other worlds */
    size_t address_length;
    uint8_t address[PML_ADDRESS_MAX];

    int epoll_fd; /* holds the bell and the BTLs' descriptors */
    double sleep_after;
    struct pml_cpu_use cpu;
    bool yields, is_armed, has_sleeper;
    bool has_just_armed; /* so leaving must not wake the sleeper, who is the caller */
    unsigned waiters, followers;
    struct opal_list waiting_threads; /* of pml_waiter */
    _Atomic uint32_t wakes;           /* the futex of the followers */
    atomic_bool is_asked;             /* mpirun wants to know what we wait for */
    struct pml_stall_watch stall;
    pml_observer *observer; /* or NULL */

    struct pml_faults faults;
};

static inline struct pml_engine *pml_engine_of(struct pml_worker *worker)
{
    return opal_container_of(worker, struct pml_engine, worker);
}

/* By weft_worker_arm: the program sleeps on `epoll_fd`, and nobody else may take what wakes it. */
static inline bool pml_is_watched_by_program(const struct pml_engine *engine)
{
    return engine->is_armed && !engine->has_sleeper && !engine->owner.is_standing_in;
}

/* Opens those that are not open yet, and rewrites the address. Logs its errors. */
weft_status pml_open_transports(struct pml_engine *engine, enum mca_reach reach);

/* Whether the processes of this host outnumber its CPUs. */
void pml_set_crowding(struct pml_engine *engine, bool is_crowded);

/* Starting and destroying take no lock, and log their errors. */

struct pml_engine_config {
    const struct pml_front_end *front_end;
    bool threads;
    bool wants_stand_in;
    bool joins_job;
    bool is_mpi; /* talks only to the job, and feeds the counters of MPI_T */
};

/* `engine` is zeroed. */
weft_status pml_engine_start(struct pml_engine *engine, const struct pml_engine_config *config);

/* Fails every peer, waits for the endpoints to drain and cancels what is posted. The requests are
 * then on `ready`. */
void pml_engine_disconnect(struct pml_engine *engine);
void pml_engine_destroy(struct pml_engine *engine);

#endif
