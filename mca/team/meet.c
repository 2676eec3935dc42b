/* The members first open only what reaches their own host. If that turns out not to reach all, they
 * open the rest and exchange their addresses again. Everything here goes by messages, since a team
 * that only spawns or connects should make no shared memory for it. */
#include "mca/team/meet.h"

#include <stdlib.h>

#include "mca/pml/joined.h"

/* The contacts of one side's members, one behind the other. */
struct contacts {
    char *bytes;
    uint64_t length;
};

enum verdict { ON_ONE_HOST, APART, OVERLAPPING };

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(opal_max(count, 1), size);
    if (!memory)
        opal_job_abort(1, "out of memory while joining another job");
    return memory;
}

weft_status team_swap(struct pml_team *leaders, const void *ours, size_t our_length, void *theirs,
                      size_t their_length)
{
    const struct pml_route other = {leaders, PML_CHANNEL_COLL, 1 - leaders->rank, 0};
    const struct opal_buffer out = opal_buffer_of_bytes(ours, our_length);
    const struct opal_buffer in = opal_buffer_of_bytes(theirs, their_length);
    struct pml_request send = {.callback = NULL};
    pml_isend(&send, &other, &out, PML_STANDARD);
    const weft_status received = pml_recv(&other, &in, NULL);
    const weft_status sent = pml_wait(leaders->worker, &send);
    return sent != WEFT_OK ? sent : received;
}

static weft_status gather(struct pml_team *local, int leader, const struct pml_contact *own,
                          struct contacts *all)
{
    const size_t count = local->rank == leader ? (size_t)local->size : 0;
    uint32_t *sizes = allocate(count, sizeof *sizes);
    struct opal_buffer *blocks = allocate(count, sizeof *blocks);
    struct coll_args args = {
        .kind = COLL_GATHER,
        .root = leader,
        .send.first = opal_buffer_of_bytes(&own->size, sizeof own->size),
        .recv = {.first = opal_buffer_of_bytes(sizes, sizeof *sizes), .stride = sizeof *sizes}};
    weft_status status = coll_run_planned(local->coll->module, &args);
    for (size_t i = 0; i < count; i++)
        all->length += sizes[i];
    all->bytes = allocate(all->length, 1);
    for (size_t i = 0, at = 0; i < count; at += sizes[i++])
        blocks[i] = opal_buffer_of_bytes(all->bytes + at, sizes[i]);
    args.kind = COLL_GATHERV;
    args.send.first = opal_buffer_of_bytes(own, own->size);
    args.recv = (struct coll_data){.blocks = blocks};
    if (status == WEFT_OK)
        status = coll_run_planned(local->coll->module, &args);
    free(blocks);
    free(sizes);
    return status;
}

static weft_status pass_on(struct pml_team *local, int leader, struct pml_team *leaders,
                           const struct contacts *ours, struct contacts *theirs)
{
    const size_t word = sizeof ours->length;
    weft_status status =
        leaders ? team_swap(leaders, &ours->length, word, &theirs->length, word) : WEFT_OK;
    if (status == WEFT_OK)
        status = coll_bcast_by_messages(local, &theirs->length, word, leader);
    if (status != WEFT_OK)
        return status;
    theirs->bytes = allocate(theirs->length, 1);
    if (leaders)
        status = team_swap(leaders, ours->bytes, ours->length, theirs->bytes, theirs->length);
    return status == WEFT_OK ? coll_bcast_by_messages(local, theirs->bytes, theirs->length, leader)
                             : status;
}

static weft_status join_all(struct pml_worker *worker, const struct contacts *all)
{
    struct pml_contact contact;
    for (size_t at = 0; at < all->length; at += contact.size) {
        const size_t left = all->length - at;
        contact.size = 0;
        memcpy(&contact.size, all->bytes + at, opal_min(left, sizeof contact.size));
        if (contact.size > opal_min(left, sizeof contact))
            return WEFT_ERR_PROTOCOL;
        memcpy(&contact, all->bytes + at, contact.size);
        struct opal_name id;
        const weft_status status = pml_join(worker, &contact, &id);
        if (status != WEFT_OK)
            return status;
        pml_release_world(worker, id.world);
    }
    return WEFT_OK;
}

static enum verdict judge(const struct pml_team *local, const struct pml_group *remote)
{
    enum verdict verdict = local->is_on_one_host ? ON_ONE_HOST : APART;
    for (int member = 0; member < remote->size; member++) {
        const struct opal_name id = pml_group_member(remote, member);
        if (pml_group_find(local->group, id) >= 0)
            return OVERLAPPING;
        if (!pml_is_local(local->worker, id))
            verdict = APART;
    }
    return verdict;
}

static weft_status exchange(struct pml_team *local, int leader, struct pml_team *leaders,
                            enum mca_reach reach)
{
    struct pml_contact own;
    struct contacts ours = {0}, theirs = {0};
    pml_describe_self(local->worker, reach, &own);
    /* The others would choose a component that this member lacks. */
    if (coll_open(local->worker) != WEFT_OK)
        opal_job_abort(1, "cannot load the collectives that another job needs");
    weft_status status = gather(local, leader, &own, &ours);
    if (status == WEFT_OK)
        status = pass_on(local, leader, leaders, &ours, &theirs);
    if (status == WEFT_OK)
        status = join_all(local->worker, &theirs);
    free(theirs.bytes);
    free(ours.bytes);
    return status;
}

weft_status team_meet(struct pml_team *local, int leader, struct pml_team *leaders,
                      const struct pml_group *remote)
{
    weft_status status = exchange(local, leader, leaders, MCA_REACH_HOST);
    uint32_t verdict = APART;
    if (status == WEFT_OK && leaders) {
        const uint32_t own = judge(local, remote);
        status = team_swap(leaders, &own, sizeof own, &verdict, sizeof verdict);
        verdict = (uint32_t)opal_max(own, verdict);
    }
    if (status == WEFT_OK)
        status = coll_bcast_by_messages(local, &verdict, sizeof verdict, leader);
    if (status != WEFT_OK || verdict == ON_ONE_HOST)
        return status;
    return verdict == APART ? exchange(local, leader, leaders, MCA_REACH_NETWORK)
                            : WEFT_ERR_INVALID;
}
