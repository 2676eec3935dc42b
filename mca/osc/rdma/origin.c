/* Starting accesses. The origin breaks the target's type into strided runs, so no type ever has to
 * travel. Short runs are batched in frames; long ones go by the adapter or as bulk messages. */
#include "mca/osc/rdma/rdma.h"

#include <string.h>

enum {
    BULK_BYTES_MIN = 8192,
    /* An access waits while a target has so much to catch up on. A transfer copies nothing, but
     * counts as a little so that their number is bounded too. */
    BURDEN_MAX = 1 << 20,
    TRANSFER_BURDEN = 4096
};

/* An access that outlasts its call. */
struct operation {
    struct rdma_peer *peer;
    size_t parts;
    struct opal_buffer local;
    struct pml_request *request;
};

struct part {
    struct operation *operation;
    size_t offset, length; /* in `local` */
    struct opal_list link; /* of a fetch */
    bool is_put;           /* the rest is a transfer's */
    int64_t address;
    struct pml_request request;
};

size_t rdma_part_size(void)
{
    return opal_max(sizeof(struct part), sizeof(struct operation));
}

static void release_operation(struct operation *operation)
{
    struct rdma_peer *peer = operation->peer;
    struct pml_request *request = operation->request;
    if (--operation->parts)
        return;
    opal_datatype_release(operation->local.type);
    opal_pool_put(&peer->window->parts, operation);
    tally_drop(&peer->unfinished);
    tally_drop(&peer->unconfirmed);
    if (request)
        pml_defer(peer->window->worker, request);
}

static void finish_part(struct part *part, size_t burden)
{
    struct operation *operation = part->operation;
    operation->peer->burden -= burden;
    opal_pool_put(&operation->peer->window->parts, part);
    release_operation(operation);
}

static size_t fetch_burden(const struct part *part)
{
    return sizeof *part + part->length;
}

bool rdma_take_values(struct rdma_peer *peer, const void *values, size_t length)
{
    struct opal_list *link = opal_list_pop(&peer->fetches);
    if (!link)
        return false;
    struct part *part = opal_container_of(link, struct part, link);
    if (length && length != part->length)
        return false;
    opal_buffer_unpack(&part->operation->local, part->offset, values, length);
    finish_part(part, fetch_burden(part));
    return true;
}

void rdma_ask(struct rdma_peer *peer, const struct record *record)
{
    rdma_write(peer, record);
    peer->acks_due++;
    peer->unconfirmed.count++;
}

static void transfer_done(struct pml_request *request)
{
    struct part *part = opal_container_of(request, struct part, request);
    if (request->status != WEFT_OK)
        part->operation->peer->window->error = request->status;
    rdma_send(part->operation->peer); /* a thread that flushes also waits for others' fetches */
    finish_part(part, TRANSFER_BURDEN);
}

/* A local buffer with gaps is only ever transferred whole. */
static void transfer_by_message(struct part *part)
{
    struct rdma_peer *peer = part->operation->peer;
    struct opal_buffer local = part->operation->local;
    const struct pml_route route = rdma_route(peer, part->is_put ? TAG_BULK_PUT : TAG_BULK_GET);
    const struct record record = {.kind = part->is_put ? RECORD_BULK_PUT : RECORD_BULK_GET,
                                  .count = 1,
                                  .length = part->length,
                                  .address = part->address};
    local.base = opal_displace(local.base, (ptrdiff_t)part->offset);
    local.bytes = part->length;
    part->request.callback = transfer_done;
    if (part->is_put) {
        rdma_ask(peer, &record);
        rdma_send(peer);
        pml_isend(&part->request, &route, &local, PML_STANDARD);
    } else {
        pml_irecv(&part->request, &route, &local);
        rdma_write(peer, &record);
        rdma_send(peer);
    }
}

static void adapter_done(struct pml_request *request)
{
    if (request->status == WEFT_ERR_UNSUPPORTED)
        transfer_by_message(opal_container_of(request, struct part, request));
    else
        transfer_done(request);
}

static void transfer_by_adapter(struct part *part)
{
    const struct rdma_peer *peer = part->operation->peer;
    const struct pml_remote remote = {peer->window->base.team, peer->rank, (uint64_t)part->address,
                                      &peer->window->keys[peer->rank].remote};
    void *local = opal_displace(part->operation->local.base, (ptrdiff_t)part->offset);
    part->request.callback = adapter_done;
    if (part->is_put)
        pml_put(&part->request, &remote, local, part->length);
    else
        pml_get(&part->request, &remote, local, part->length);
}

/* One call's way through its access. */
struct issue {
    const struct osc_access *access;
    const struct opal_buffer *local;
    struct rdma_peer *peer;
    struct operation *operation; /* NULL until a part needs one */
    size_t offset;               /* the packed bytes issued so far */
    size_t transfer_bytes_min;
    bool has_adapter;
};

static struct part *add_part(struct issue *issue, size_t length)
{
    struct rdma_peer *peer = issue->peer;
    struct rdma_window *window = peer->window;
    if (!issue->operation) {
        issue->operation = rdma_require(opal_pool_get(&window->parts));
        *issue->operation = (struct operation){peer, 1, *issue->local, issue->access->request};
        opal_datatype_retain(issue->local->type);
        peer->unfinished.count++;
        peer->unconfirmed.count++;
    }
    struct part *part = rdma_require(opal_pool_get(&window->parts));
    part->operation = issue->operation;
    part->offset = issue->offset;
    part->length = length;
    issue->operation->parts++;
    return part;
}

static bool has_caught_up(void *argument)
{
    const struct rdma_peer *peer = argument;
    return peer->burden <= BURDEN_MAX / 2;
}

static void make_room(struct rdma_peer *peer)
{
    if (opal_unlikely(peer->burden > BURDEN_MAX)) {
        rdma_send(peer);
        rdma_wait_on(peer, has_caught_up);
    }
}

static void issue_transfer(struct issue *issue, int64_t address, size_t length)
{
    make_room(issue->peer);
    struct part *part = add_part(issue, length);
    part->is_put = issue->access->action == OSC_PUT;
    part->address = address;
    issue->offset += length;
    issue->peer->burden += TRANSFER_BURDEN;
    issue->peer->has_unordered = true;
    if (issue->has_adapter)
        transfer_by_adapter(part);
    else
        transfer_by_message(part);
}

static void issue_record(struct issue *issue, int64_t address, ptrdiff_t stride, size_t length,
                         size_t count)
{
    const struct osc_access *access = issue->access;
    struct rdma_peer *peer = issue->peer;
    const enum record_kind kind = access->action == OSC_COMPARE_SWAP ? RECORD_COMPARE_SWAP
                                  : osc_access_reads(access)         ? RECORD_FETCH
                                                                     : RECORD_UPDATE;
    make_room(peer);
    char *payload = rdma_write(peer, &(struct record){kind, access->op, access->primitive, 0,
                                                      (uint32_t)count, length, address, stride});
    if (access->op != OPAL_NO_OP)
        opal_buffer_pack(&access->operand, issue->offset, payload, length * count);
    if (kind == RECORD_COMPARE_SWAP)
        memcpy(payload + length, access->expected, length);
    if (kind == RECORD_UPDATE) {
        peer->needs_flush = true;
    } else {
        struct part *part = add_part(issue, length * count);
        opal_list_append(&peer->fetches, &part->link);
        peer->burden += fetch_burden(part);
    }
    issue->offset += length * count;
}

static int64_t address_of(const struct issue *issue, const struct opal_run *run, size_t piece)
{
    return (int64_t)((uintptr_t)issue->access->target.base + (size_t)run->offset +
                     piece * (size_t)run->stride);
}

static bool issue_run(void *argument, const struct opal_run *run)
{
    struct issue *issue = argument;
    for (size_t piece = 0; piece < run->count;) {
        const int64_t address = address_of(issue, run, piece);
        size_t pieces = 1;
        if (run->length >= issue->transfer_bytes_min) {
            issue_transfer(issue, address, run->length);
        } else if (run->length <= PAYLOAD_MAX) {
            pieces = opal_min(run->count - piece, PAYLOAD_MAX / run->length);
            issue_record(issue, address, run->stride, run->length, pieces);
        } else {
            const size_t most =
                PAYLOAD_MAX - PAYLOAD_MAX % opal_datatype_of(issue->access->primitive)->size;
            for (size_t done = 0; done < run->length; done += most)
                issue_record(issue, address + (int64_t)done, 0, opal_min(run->length - done, most),
                             1);
        }
        piece += pieces;
    }
    return true;
}

/* `run` is the first byte of an element. */
static bool issue_split_element(void *argument, const struct opal_run *run)
{
    struct issue *issue = argument;
    issue_record(issue, address_of(issue, run, 0), 0,
                 opal_datatype_of(issue->access->primitive)->size, 1);
    return true;
}

/* Accumulates stay in frames, which keeps them in order and atomic. */
static void choose_transfers(struct issue *issue)
{
    const struct osc_access *access = issue->access;
    const struct rdma_window *window = issue->peer->window;
    issue->transfer_bytes_min = SIZE_MAX;
    if ((access->action != OSC_PUT && access->action != OSC_GET) ||
        (issue->local->type && access->target.type))
        return;
    issue->transfer_bytes_min = BULK_BYTES_MIN;
    issue->has_adapter = !issue->local->type && window->keys[access->rank].is_valid &&
                         pml_can_access(window->base.team, access->rank);
    if (issue->has_adapter && !access->target.type)
        issue->transfer_bytes_min = 0;
}

weft_status rdma_access(struct osc_window *base, const struct osc_access *access)
{
    struct rdma_window *window = rdma_window_of(base);
    if (access->rank == base->team->rank) {
        osc_apply(access);
        return WEFT_OK;
    }
    struct issue issue = {.access = access,
                          .local = osc_access_reads(access) ? &access->result : &access->operand,
                          .peer = rdma_peer(window, access->rank)};
    if (window->locks_all && issue.peer->lock != LOCK_HELD)
        rdma_lock_part(issue.peer);
    choose_transfers(&issue);
    if (record_primitive_is_split(access->primitive))
        while (issue.offset < access->target.bytes)
            opal_buffer_walk(&access->target, issue.offset, 1, issue_split_element, &issue);
    else
        opal_buffer_walk(&access->target, 0, access->target.bytes, issue_run, &issue);
    if (!issue.operation)
        return WEFT_OK;
    if (access->request)
        rdma_send(issue.peer);
    release_operation(issue.operation);
    return access->request ? WEFT_IN_PROGRESS : WEFT_OK;
}
