/* Starting accesses. The origin breaks the target's type into strided runs, so no type ever has to
 * travel. Short runs are batched in frames; long ones go by the adapter or as bulk messages. */
#include "mca/osc/rdma/rdma.h"
#include "mca/pml/tally.h"

#include <string.h>

enum {
    BULK_BYTES_MIN = 8192,
    /* An access waits while a target has so much to catch up on. A transfer copies nothing, but
     * counts as a little so that their number is bounded too. */
    BACKLOG_MAX = 1 << 20,
    TRANSFER_BACKLOG = 4096
};

/* An access that outlasts its call. */
struct operation {
    struct rdma_peer *peer;
    size_t pieces;
    struct opal_buffer local;
    struct pml_request *request;
    weft_status status;
};

/* What one record or one transfer does of an operation. */
struct piece {
    struct operation *operation;
    size_t start, length;  /* in `local` */
    struct opal_list link; /* of a fetch */
    bool is_put;           /* the rest is a transfer's */
    int64_t displacement, offset;
    struct pml_request request;
};

size_t rdma_piece_size(void)
{
    return opal_max(sizeof(struct piece), sizeof(struct operation));
}

static void release_operation(struct operation *operation)
{
    struct rdma_peer *peer = operation->peer;
    struct pml_request *request = operation->request;
    const weft_status status = operation->status;
    if (--operation->pieces)
        return;
    opal_datatype_release(operation->local.type);
    opal_pool_put(&rdma_pools.pieces, operation);
    gauge_drop(&peer->unfinished);
    gauge_drop(&peer->unconfirmed);
    rdma_note_answer(peer);
    if (request)
        pml_finish(peer->window->worker, request, status);
}

static void finish_piece(struct piece *piece, size_t backlog)
{
    struct operation *operation = piece->operation;
    operation->peer->backlog -= backlog;
    opal_pool_put(&rdma_pools.pieces, piece);
    release_operation(operation);
}

static size_t fetch_backlog(const struct piece *piece)
{
    return sizeof *piece + piece->length;
}

bool rdma_take_values(struct rdma_peer *peer, const void *values, size_t length)
{
    struct opal_list *link = opal_list_pop(&peer->fetches);
    if (!link)
        return false;
    struct piece *piece = opal_container_of(link, struct piece, link);
    if (length && length != piece->length)
        return false;
    opal_buffer_unpack(&piece->operation->local, piece->start, values, length);
    finish_piece(piece, fetch_backlog(piece));
    return true;
}

void rdma_abandon_fetches(struct rdma_peer *peer)
{
    for (struct opal_list *link; (link = opal_list_pop(&peer->fetches));) {
        struct piece *piece = opal_container_of(link, struct piece, link);
        piece->operation->status = peer->window->base.team->error;
        finish_piece(piece, fetch_backlog(piece));
    }
}

void rdma_ask(struct rdma_peer *peer, const struct record *record)
{
    rdma_write(peer, record);
    peer->acks_due++;
    peer->unconfirmed.count++;
}

void rdma_describe(struct rdma_peer *peer)
{
    if (opal_likely(peer->is_described))
        return;
    const struct rdma_window *window = peer->window;
    peer->is_described = true;
    if (window->gathered)
        peer->description = window->gathered[peer->rank];
    else if (window->has_keys && !peer->member)
        rdma_ask(peer, &(struct record){.kind = RECORD_DESCRIBE});
}

static void transfer_done(struct pml_request *request)
{
    struct piece *piece = opal_container_of(request, struct piece, request);
    struct rdma_window *window = piece->operation->peer->window;
    window->requests--;
    if (request->status != WEFT_OK)
        window->error = piece->operation->status = request->status;
    rdma_send(piece->operation->peer); /* a thread that flushes also waits for others' fetches */
    finish_piece(piece, TRANSFER_BACKLOG);
}

/* A local buffer with gaps is only ever transferred whole. */
static void transfer_by_message(struct piece *piece)
{
    struct rdma_peer *peer = piece->operation->peer;
    struct opal_buffer local = piece->operation->local;
    const struct pml_route route = rdma_route(peer, piece->is_put ? TAG_BULK_PUT : TAG_BULK_GET);
    const struct record record = {.kind = piece->is_put ? RECORD_BULK_PUT : RECORD_BULK_GET,
                                  .count = 1,
                                  .length = piece->length,
                                  .displacement = piece->displacement,
                                  .offset = piece->offset};
    local.base = opal_displace(local.base, (ptrdiff_t)piece->start);
    local.bytes = piece->length;
    piece->request.callback = transfer_done;
    if (piece->is_put) {
        rdma_ask(peer, &record);
        rdma_send(peer);
        pml_isend(&piece->request, &route, &local, PML_STANDARD);
    } else {
        pml_irecv(&piece->request, &route, &local);
        rdma_write(peer, &record);
        rdma_send(peer);
    }
}

static void adapter_done(struct pml_request *request)
{
    if (request->status == WEFT_ERR_UNSUPPORTED)
        transfer_by_message(opal_container_of(request, struct piece, request));
    else
        transfer_done(request);
}

/* What lies outside the part goes by message, so that the target refuses it. */
static void transfer_by_adapter(struct piece *piece)
{
    const struct rdma_peer *peer = piece->operation->peer;
    const struct record_description *part = &peer->description;
    uint64_t address;
    if (!record_address(part, piece->displacement, piece->offset, piece->length, &address)) {
        transfer_by_message(piece);
        return;
    }
    const struct pml_remote remote = {peer->window->base.team, peer->rank, address, &part->key};
    void *local = opal_displace(piece->operation->local.base, (ptrdiff_t)piece->start);
    piece->request.callback = adapter_done;
    if (piece->is_put)
        pml_put(&piece->request, &remote, local, piece->length);
    else
        pml_get(&piece->request, &remote, local, piece->length);
}

/* One call's way through its access. */
struct issue {
    const struct osc_access *access;
    const struct opal_buffer *local;
    struct rdma_peer *peer;
    struct operation *operation; /* NULL until a piece needs one */
    size_t issued;               /* packed bytes */
    size_t transfer_bytes_min;
    bool has_adapter;
    weft_status status;
};

static struct piece *add_piece(struct issue *issue, size_t length)
{
    struct rdma_peer *peer = issue->peer;
    if (!issue->operation) {
        issue->operation = rdma_require(opal_pool_get(&rdma_pools.pieces));
        *issue->operation =
            (struct operation){peer, 1, *issue->local, issue->access->request, WEFT_OK};
        opal_datatype_retain(issue->local->type);
        peer->unfinished.count++;
        peer->unconfirmed.count++;
    }
    struct piece *piece = rdma_require(opal_pool_get(&rdma_pools.pieces));
    piece->operation = issue->operation;
    piece->start = issue->issued;
    piece->length = length;
    issue->operation->pieces++;
    return piece;
}

static bool has_caught_up(void *argument)
{
    const struct rdma_peer *peer = argument;
    return peer->backlog <= BACKLOG_MAX / 2;
}

/* False once the team has failed. */
static bool make_room(struct issue *issue)
{
    if (opal_unlikely(issue->peer->backlog > BACKLOG_MAX)) {
        rdma_send(issue->peer);
        rdma_wait_on(issue->peer, has_caught_up);
    }
    issue->status = rdma_unwind(issue->peer->window, issue->peer->window->base.team->error);
    return issue->status == WEFT_OK;
}

static void issue_transfer(struct issue *issue, int64_t offset, size_t length)
{
    if (!make_room(issue))
        return;
    struct piece *piece = add_piece(issue, length);
    piece->is_put = issue->access->action == OSC_PUT;
    piece->displacement = issue->access->displacement;
    piece->offset = offset;
    issue->issued += length;
    issue->peer->backlog += TRANSFER_BACKLOG;
    issue->peer->has_unordered = true;
    issue->peer->window->requests++;
    if (issue->has_adapter)
        transfer_by_adapter(piece);
    else
        transfer_by_message(piece);
}

static void issue_record(struct issue *issue, int64_t offset, ptrdiff_t stride, size_t length,
                         size_t count)
{
    const struct osc_access *access = issue->access;
    struct rdma_peer *peer = issue->peer;
    const enum record_kind kind = access->action == OSC_COMPARE_SWAP ? RECORD_COMPARE_SWAP
                                  : osc_access_reads(access)         ? RECORD_FETCH
                                                                     : RECORD_UPDATE;
    if (!make_room(issue))
        return;
    char *payload =
        rdma_write(peer, &(struct record){kind, access->op, access->primitive, 0, (uint16_t)count,
                                          osc_access_is_atomic(access), length,
                                          access->displacement, offset, stride});
    if (access->op != OPAL_NO_OP)
        opal_buffer_pack(&access->operand, issue->issued, payload, length * count);
    if (kind == RECORD_COMPARE_SWAP)
        memcpy(payload + length, access->expected, length);
    if (kind == RECORD_UPDATE) {
        peer->needs_flush = true;
    } else {
        struct piece *piece = add_piece(issue, length * count);
        opal_list_append(&peer->fetches, &piece->link);
        peer->backlog += fetch_backlog(piece);
    }
    issue->issued += length * count;
}

static int64_t offset_of(const struct issue *issue, const struct opal_run *run, size_t index)
{
    return (int64_t)((uintptr_t)issue->access->target.base + (size_t)run->offset +
                     index * (size_t)run->stride);
}

static bool issue_run(void *argument, const struct opal_run *run)
{
    struct issue *issue = argument;
    for (size_t index = 0; index < run->count && issue->status == WEFT_OK;) {
        const int64_t offset = offset_of(issue, run, index);
        size_t taken = 1;
        if (run->length >= issue->transfer_bytes_min) {
            issue_transfer(issue, offset, run->length);
        } else if (run->length <= PAYLOAD_MAX) {
            taken = opal_min(run->count - index, PAYLOAD_MAX / run->length);
            issue_record(issue, offset, run->stride, run->length, taken);
        } else {
            const size_t most =
                PAYLOAD_MAX - PAYLOAD_MAX % opal_datatype_of(issue->access->primitive)->size;
            for (size_t done = 0; done < run->length && issue->status == WEFT_OK; done += most)
                issue_record(issue, offset + (int64_t)done, 0, opal_min(run->length - done, most),
                             1);
        }
        index += taken;
    }
    return issue->status == WEFT_OK;
}

/* `run` is the first byte of an element. */
static bool issue_split_element(void *argument, const struct opal_run *run)
{
    struct issue *issue = argument;
    issue_record(issue, offset_of(issue, run, 0), 0,
                 opal_datatype_of(issue->access->primitive)->size, 1);
    return true;
}

/* Accumulates stay in frames, which keeps them in order and atomic. */
static void choose_transfers(struct issue *issue)
{
    const struct osc_access *access = issue->access;
    const struct rdma_window *window = issue->peer->window;
    issue->transfer_bytes_min = SIZE_MAX;
    if (osc_access_is_atomic(access) || (issue->local->type && access->target.type))
        return;
    issue->transfer_bytes_min = BULK_BYTES_MIN;
    issue->has_adapter = !issue->local->type && issue->peer->description.has_key &&
                         (access->epoch == OSC_PASSIVE
                              ? rdma_reaches_by_adapter(issue->peer, BTL_ONE_SIDED)
                              : pml_can_access(window->base.team, access->rank, BTL_ONE_SIDED));
    if (issue->has_adapter && !access->target.type)
        issue->transfer_bytes_min = 0;
}

/* The access from its packed byte `done` on, in records and transfers. */
static weft_status issue_access(struct rdma_peer *peer, const struct osc_access *access,
                                size_t done)
{
    struct issue issue = {.access = access,
                          .local = osc_access_reads(access) ? &access->result : &access->operand,
                          .peer = peer,
                          .issued = done};
    choose_transfers(&issue);
    if (record_primitive_is_split(access->primitive))
        while (issue.issued < access->target.bytes && issue.status == WEFT_OK)
            opal_buffer_walk(&access->target, issue.issued, 1, issue_split_element, &issue);
    else
        opal_buffer_walk(&access->target, done, access->target.bytes - done, issue_run, &issue);
    /* A program that has waited for a request may make no further call for a long time. */
    if (access->request)
        rdma_send(peer);
    else
        rdma_send_later(peer);
    if (!issue.operation)
        return issue.status;
    /* A failure is this call's result, so the request must not complete as well. */
    if (issue.status != WEFT_OK)
        issue.operation->request = NULL;
    const bool has_request = issue.operation->request;
    release_operation(issue.operation);
    return has_request ? WEFT_IN_PROGRESS : issue.status;
}

weft_status rdma_access(struct osc_window *base, const struct osc_access *access)
{
    struct rdma_window *window = rdma_window_of(base);
    struct rdma_peer *peer = rdma_peer(window, access->rank);
    if (access->rank == base->team->rank)
        return rdma_access_self(peer, access);
    rdma_describe(peer);
    weft_status status = (window->locks_all || peer->is_lock_put_off) && peer->lock != LOCK_HELD
                             ? rdma_lock_for_access(peer, access)
                             : WEFT_OK;
    if (status != WEFT_OK)
        return status;
    size_t done = 0;
    status = peer->member ? rdma_access_neighbor(peer, access, &done)
                          : rdma_atomic_by_adapter(peer, access);
    if (pml_tallies() && peer->member && status == WEFT_OK &&
        !osc_part_of(base, access->rank)->is_mapped)
        pml_tally(base->team, access->rank, PML_BY_WINDOW, access->target.bytes);
    return status == WEFT_ERR_UNSUPPORTED ? issue_access(peer, access, done) : status;
}
