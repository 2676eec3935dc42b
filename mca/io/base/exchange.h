/* Collective access in two phases: an exchange between the members, and large accesses to storage.
 *
 * The file is cut into *windows* of one size, which are dealt round the *aggregators*. The members
 * allgather their spans, and from those each works out the whole plan. An aggregator holds a window
 * in one of its two *slots*, and sends an *invitation* to each member whose span reaches into it:
 * for a write when the slot is free, and for a read when the window has been read. A member that
 * shares memory with the aggregator copies its own bytes in or out, and answers with an empty
 * *parcel*. Any other sends parcels that list its pieces, and the bytes travel in them or in the
 * replies. Writers mark their bytes in the slot's *coverage*, and only those are written.
 *
 * Invitations are served in any order, and an aggregator can always take a parcel, so nobody waits
 * in a circle. An allreduce of the faults ends the access, and keeps its messages from the next. */
#ifndef MCA_IO_BASE_EXCHANGE_H
#define MCA_IO_BASE_EXCHANGE_H

#include "mca/io/base/base.h"
#include "mca/io/base/coverage.h"
#include "opal/shm/segment.h"

enum {
    IO_SLOTS = 2,      /* so that one can be filled while the other goes to storage */
    IO_DELIVERIES = 4, /* invitations that a member serves at once */
    IO_INTAKES = 4,    /* parcels that an aggregator takes at once */
    IO_PARCEL_DATA_MAX = 256 << 10,
    IO_WINDOW_UNIT = 4096
};

struct io_invitation {
    int64_t start, end; /* of the window; a read ends where the file does */
    uint64_t slot;
};

struct io_parcel {
    uint16_t slot, delivery;
    uint32_t run_count;
    uint64_t total; /* in a member's last parcel for the window, how many it sent; otherwise 0 */
    struct opal_run runs[]; /* whose offsets count from the window's start; then any data */
};

enum {
    IO_PARCEL_MAX =
        sizeof(struct io_parcel) + IO_RUNS_MAX * sizeof(struct opal_run) + IO_PARCEL_DATA_MAX
};

static inline char *io_parcel_data(struct io_parcel *parcel)
{
    return (char *)(parcel->runs + parcel->run_count);
}

/* A send or a receive, and the slot, delivery or intake that it is for. */
struct io_message {
    struct pml_request request;
    void *owner;
};

static inline void *io_owner_of(struct pml_request *request)
{
    return opal_container_of(request, struct io_message, request)->owner;
}

struct io_slot {
    struct io_exchange *exchange;
    char *bytes;
    struct io_invitation invitation;
    int64_t start, end;          /* the part of the window that the members' spans reach */
    struct io_message *messages; /* one for each member */
    size_t awaited;              /* invitations that have not left, and last parcels */
    int64_t missing;             /* parcels that a last one has overtaken */
    struct io_job job;
    int error;
};

struct io_intake {
    struct io_exchange *exchange;
    struct io_message message;
    struct io_parcel *parcel;
    bool is_listening;
};

struct io_delivery {
    struct io_exchange *exchange;
    struct io_message message, reply;
    struct io_parcel *parcel;
    struct io_invitation invitation;
    int aggregator;
    size_t next, end;  /* the bytes of the access that are still to be moved */
    size_t length;     /* of those, the ones in the parcel that is on its way */
    size_t sent;       /* parcels */
    unsigned messages; /* in flight */
};

/* Slots that the members of a host share. */
struct io_shared_slots {
    struct opal_segment segment;
    uint64_t id;
    size_t window;
    int sharers;
};

struct io_exchange {
    struct io_base_file *file;
    struct pml_team *team;
    size_t window;
    int aggregator_count;
    int own_turn; /* this member's place among the aggregators, or -1 */
    int verbosity;
    struct io_shared_slots shared;
    struct io_span *spans; /* by member */
    char *buffers;         /* of what follows; made for the first access that is aggregated */

    /* One access at a time; the others wait in the queue. */
    struct opal_list queue;
    struct io_access *access;
    struct coll_schedule *schedule;
    struct pml_request collective;
    size_t activities;    /* messages and jobs in progress */
    struct opal_list due; /* jobs for the thread that waits for a blocking access */
    struct io_fault fault;
    int64_t verdict;
    struct io_span whole; /* of all members */
    unsigned grain_shift; /* every piece starts and ends at a multiple of 1 << grain_shift */

    /* As an aggregator */
    int64_t next_window, last_window;
    int busy_slots;
    struct io_slot slots[IO_SLOTS];
    struct io_intake intakes[IO_INTAKES];

    /* As a member */
    size_t invitations_left;
    struct io_delivery deliveries[IO_DELIVERIES];
};

/* exchange.c */

/* False without memory. */
bool io_exchange_allocate(struct io_exchange *exchange);

/* NULL if this member cannot reach that slot. */
char *io_slot_bytes(const struct io_exchange *exchange, int aggregator, size_t slot);

static inline struct io_coverage io_slot_coverage(const struct io_exchange *exchange, char *bytes)
{
    return (struct io_coverage){.words = (void *)(bytes + exchange->window),
                                .grain_shift = exchange->grain_shift};
}

/* collective.c. Each of the first three starts an activity, whose callback must end it. */

void io_exchange_send(struct io_exchange *exchange, struct io_message *message, int rank, int tag,
                      struct opal_buffer buffer, pml_callback *callback);
void io_exchange_receive(struct io_exchange *exchange, struct io_message *message, int rank,
                         int tag, struct opal_buffer buffer, pml_callback *callback);
void io_exchange_submit(struct io_exchange *exchange, struct io_job *job, pml_callback *callback);
void io_exchange_end_activity(struct io_exchange *exchange);

/* False once the team has failed, which any error here makes it do. Nothing new starts then. */
bool io_exchange_goes_on(struct io_exchange *exchange, weft_status status);

/* Keeps the first error of storage. The exchange goes on, so that nobody is left waiting. */
void io_exchange_note(struct io_exchange *exchange, int error);

/* aggregator.c and member.c */

void io_aggregator_start(struct io_exchange *exchange);
void io_member_start(struct io_exchange *exchange);

#endif
