/* Maps one segment into all members of a team on one host. */
#include <errno.h>

#include "mca/coll/base/share.h"
#include "opal/shm/handover.h"

struct sharing {
    struct opal_handover handover;
    struct opal_segment *segment;
    int error;
    struct pml_request vote;
};

static bool has_taken(void *argument)
{
    struct sharing *sharing = argument;
    if (sharing->error == EAGAIN)
        sharing->error = opal_handover_take(&sharing->handover, sharing->segment);
    return sharing->error != EAGAIN;
}

static bool has_served_all(void *argument)
{
    struct sharing *sharing = argument;
    if (!sharing->vote.is_done)
        opal_handover_serve(&sharing->handover, sharing->segment);
    return sharing->vote.is_done;
}

/* The engine does not watch our socket, but with `sleepers` it asks the condition now and then. If
 * the team fails, the vote that follows reports that. */
static void poll_until(struct pml_team *team, int awaited, pml_condition *is_met,
                       struct sharing *sharing)
{
    _Atomic uint32_t sleepers = 0;
    pml_wait_on(&(struct pml_route){team, PML_CHANNEL_COLL, awaited, 0}, is_met, sharing,
                &sleepers);
}

/* Each taker votes when it is through. The giver goes on serving until it has all the votes. */
static weft_status vote(struct pml_team *team, int giver, struct sharing *sharing)
{
    uint8_t has_failed = sharing->error != 0;
    const struct coll_args args = {.kind = COLL_ALLREDUCE,
                                   .in_place = true,
                                   .reduction = {.input = &has_failed,
                                                 .output = &has_failed,
                                                 .count = 1,
                                                 .type = opal_datatype_of(OPAL_UINT8),
                                                 .op = opal_op_of(OPAL_MAX)}};
    struct coll_schedule *schedule;
    weft_status status = coll_prepare(team, &args, COLL_ONCE, &schedule);
    if (status == WEFT_ERR_NO_MEMORY)
        coll_abort_for_memory(team->size);
    if (status != WEFT_OK)
        return status;
    coll_start(schedule, &sharing->vote);
    if (team->rank == giver)
        poll_until(team, PML_ANY_SOURCE, has_served_all, sharing);
    status = pml_wait(team->worker, &sharing->vote);
    coll_free(schedule);
    return status == WEFT_OK && has_failed ? WEFT_ERR_UNSUPPORTED : status;
}

void coll_base_warn_of_sharing(int error)
{
    opal_log_once("shared-segment",
                  "cannot share memory with the other ranks of this host: %s. Collectives and "
                  "windows use messages, which is slower, and MPI_Win_allocate_shared fails. Check "
                  "ulimit -n, ulimit -v and ulimit -f",
                  strerror(error));
}

weft_status coll_base_hand_over(struct pml_team *team, int giver, struct opal_segment *segment,
                                size_t size)
{
    struct sharing sharing = {.handover.socket = -1, .segment = segment};
    struct opal_ticket ticket = {0};
    if (team->rank == giver && segment->base) {
        sharing.error = opal_handover_open(&sharing.handover, segment);
        if (sharing.error == 0)
            ticket = sharing.handover.ticket;
    }
    weft_status status = coll_bcast_bytes(team, &ticket, sizeof ticket, giver);
    if (status == WEFT_OK && ticket.size == 0)
        status = WEFT_ERR_UNSUPPORTED;
    if (status == WEFT_OK && team->rank != giver && !segment->base) {
        sharing.error = size == COLL_ANY_SIZE || size == ticket.size
                            ? opal_handover_connect(&sharing.handover, &ticket)
                            : ENOMEM;
        if (sharing.error == 0) {
            sharing.error = EAGAIN;
            poll_until(team, giver, has_taken, &sharing);
        }
    }
    if (sharing.error != 0 && sharing.error != EAGAIN)
        coll_base_warn_of_sharing(sharing.error);
    if (status == WEFT_OK)
        status = vote(team, giver, &sharing);
    opal_handover_close(&sharing.handover);
    return status;
}

weft_status coll_share_segment(struct pml_team *team, struct opal_segment *segment, size_t size)
{
    if (team->rank == 0 && size > 0 && opal_segment_create(segment, size) != WEFT_OK)
        coll_base_warn_of_sharing(errno);
    weft_status status = segment->base ? WEFT_OK : WEFT_ERR_UNSUPPORTED;
    if (team->size > 1)
        status = coll_base_hand_over(team, 0, segment, size);
    opal_segment_close_fd(segment);
    return status;
}
