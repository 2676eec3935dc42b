/* RDMA reads and writes. A transfer is cut into pieces, so that one is registered while others are
 * on the wire, and each piece takes the lane with the least to do. */
#include <string.h>
#include <unistd.h>

#include "mca/btl/openib/openib.h"

enum {
    STRIPE_MIN = 64 * 1024, /* the least piece that is worth a lane of its own */
    PIPELINE_DEPTH = 4      /* full pieces in flight on a lane */
};

_Static_assert(OPENIB_RAILS_MAX * sizeof(uint32_t) <= BTL_KEY_MAX, "a key holds an rkey per rail");

static void unpin(void *context, struct rcache_region *head)
{
    (void)context;
    struct btl_region *region = opal_container_of(head, struct btl_region, head);
    for (unsigned i = 0; i < OPENIB_RAILS_MAX && region->mrs[i]; i++) {
        ibv_dereg_mr(region->mrs[i]);
        region->mrs[i] = NULL;
    }
}

static weft_status pin(void *context, struct rcache_region *head)
{
    const struct openib_module *module = context;
    struct btl_region *region = opal_container_of(head, struct btl_region, head);
    for (unsigned i = 0; i < module->rail_count; i++) {
        region->mrs[i] = ibv_reg_mr(module->rails[i].pd, head->base, head->length, head->access);
        if (!region->mrs[i]) {
            const bool is_full = errno == ENOMEM || errno == EAGAIN;
            unpin(context, head);
            return is_full ? WEFT_ERR_LIMIT : WEFT_ERR_UNSUPPORTED;
        }
    }
    openib_count(&openib_counters.registrations);
    return WEFT_OK;
}

weft_status openib_cache_create(struct openib_module *module)
{
    const size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t share = memory / 4 / opal_max(module->base.owner->local_size, 1);
    const bool caches = openib_settings.leave_pinned != 0 && rcache_is_available();
    const size_t limit = openib_settings.cache_limit ? openib_settings.cache_limit : share;
    /* Each rail's registration is charged, and half is kept for buffers and for later QPs. */
    const struct rcache_config config = {.region_size = sizeof(struct btl_region),
                                         .idle_limit = caches ? limit : 0,
                                         .pin_limit = module->memlock / 2 / module->rail_count,
                                         .context = module,
                                         .pin = pin,
                                         .unpin = unpin,
                                         .alarm = &module->attention};
    module->read_threshold = openib_settings.read_threshold;
    if (module->read_threshold == 0)
        module->read_threshold = (size_t)(caches ? 16 : 256) * 1024;
    return rcache_create(&config, &module->cache);
}

static weft_status acquire(struct openib_module *module, void *memory, size_t length,
                           unsigned access, struct btl_region **region)
{
    struct rcache_region *head;
    const weft_status status = rcache_acquire(module->cache, memory, length, access, &head);
    if (status == WEFT_OK)
        *region = opal_container_of(head, struct btl_region, head);
    return status;
}

weft_status openib_expose(struct btl_module *base, void *memory, size_t length, unsigned access,
                          struct btl_key *key, struct btl_region **region)
{
    struct openib_module *module = openib_module_of(base);
    const unsigned rights =
        (access & BTL_ACCESS_READ ? IBV_ACCESS_REMOTE_READ : 0) |
        (access & BTL_ACCESS_WRITE ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE : 0);
    const weft_status status = acquire(module, memory, length, rights, region);
    if (status != WEFT_OK)
        return status;
    *key = (struct btl_key){{0}};
    for (unsigned i = 0; i < module->rail_count; i++)
        memcpy(key->bytes + i * sizeof(uint32_t), &(*region)->mrs[i]->rkey, sizeof(uint32_t));
    return WEFT_OK;
}

void openib_withdraw(struct btl_module *base, struct btl_region *region)
{
    rcache_release(openib_module_of(base)->cache, &region->head);
}

static bool takes_piece(const struct openib_lane *lane)
{
    return openib_has_room(lane) && lane->busy_pieces != (1U << OPENIB_PIECES) - 1 &&
           lane->busy_bytes < PIPELINE_DEPTH * openib_settings.piece_size;
}

static struct openib_lane *idlest_lane(struct openib_endpoint *endpoint)
{
    struct openib_lane *best = NULL;
    for (unsigned i = 0; i < endpoint->lane_count; i++) {
        struct openib_lane *lane = &endpoint->lanes[i];
        if (takes_piece(lane) && (!best || lane->busy_bytes < best->busy_bytes))
            best = lane;
    }
    return best;
}

static char *local_of(const struct openib_piece *piece)
{
    return (char *)piece->transfer->local + piece->offset;
}

static void post_piece(struct openib_endpoint *endpoint, struct openib_lane *lane,
                       const struct openib_piece *piece)
{
    struct btl_transfer *transfer = piece->transfer;
    const unsigned index = (unsigned)__builtin_ctz(~lane->busy_pieces);
    lane->pieces[index] = *piece;
    lane->busy_pieces |= 1U << index;
    lane->busy_bytes += piece->length;
    transfer->started += piece->length;

    const bool writes = transfer->kind == BTL_WRITE;
    const bool needs_marker = writes && openib_is_iwarp(lane->rail);
    struct ibv_sge part = {(uintptr_t)local_of(piece), (uint32_t)piece->length, 0};
    struct ibv_send_wr wr = {.sg_list = &part,
                             .num_sge = 1,
                             .opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                             .send_flags = needs_marker ? 0 : IBV_SEND_SIGNALED,
                             .wr.rdma.remote_addr = transfer->remote_address + piece->offset};
    memcpy(&wr.wr.rdma.rkey, transfer->key.bytes + lane->peer_rail * sizeof(uint32_t),
           sizeof(uint32_t));
    if (piece->region) {
        part.lkey = piece->region->mrs[openib_rail_index(lane->rail)]->lkey;
    } else if (piece->bounce) {
        part.addr = (uintptr_t)piece->bounce->buffer;
        part.lkey = lane->rail->sends.lkey;
    } else {
        wr.send_flags |= IBV_SEND_INLINE;
    }
    openib_count(writes ? &openib_counters.writes : &openib_counters.reads);
    if (openib_post(endpoint, lane, &wr, needs_marker ? OPENIB_TAG_PLAIN : index) && needs_marker)
        openib_post_marker(endpoint, lane, index);
}

/* For a few bytes, and for memory that cannot be registered. */
static bool start_copied(struct openib_endpoint *endpoint, struct btl_transfer *transfer)
{
    struct openib_lane *lane = &endpoint->lanes[0];
    struct openib_piece piece = {
        .transfer = transfer,
        .offset = transfer->started,
        .length = opal_min(transfer->length - transfer->started, lane->rail->sends.stride)};
    const bool is_inline = transfer->kind == BTL_WRITE && piece.length <= lane->inline_limit;
    if (!takes_piece(lane) || (!is_inline && lane->rail->free_count == 0))
        return false;
    if (!is_inline) {
        piece.bounce = openib_take_slot(lane->rail);
        if (transfer->kind == BTL_WRITE)
            opal_move(piece.bounce->buffer, local_of(&piece), piece.length);
        openib_count(&openib_counters.bounces);
    }
    post_piece(endpoint, lane, &piece);
    return true;
}

/* It depends on the length alone, so that a repeated transfer finds its pieces in the cache. */
static size_t piece_limit(const struct openib_endpoint *endpoint, size_t length)
{
    const size_t share = (length + endpoint->lane_count - 1) / endpoint->lane_count;
    size_t limit = opal_min(opal_max(share, STRIPE_MIN), openib_settings.piece_size);
    for (unsigned i = 0; i < endpoint->lane_count; i++)
        limit = opal_min(limit, endpoint->lanes[i].rail->port.max_message);
    return limit;
}

/* `state` is set once a transfer has turned to copying. */
static bool start_piece(struct openib_endpoint *endpoint, struct btl_transfer *transfer)
{
    if (transfer->state || transfer->length <= endpoint->lanes[0].rail->sends.stride)
        return start_copied(endpoint, transfer);
    struct openib_lane *lane = idlest_lane(endpoint);
    if (!lane)
        return false;
    struct openib_piece piece = {.transfer = transfer,
                                 .offset = transfer->started,
                                 .length = opal_min(transfer->length - transfer->started,
                                                    piece_limit(endpoint, transfer->length))};
    /* iWARP delivers a read as a remote write. */
    const unsigned sink =
        IBV_ACCESS_LOCAL_WRITE | (openib_is_iwarp(lane->rail) ? IBV_ACCESS_REMOTE_WRITE : 0);
    const weft_status status = acquire(lane->rail->module, local_of(&piece), piece.length,
                                       transfer->kind == BTL_READ ? sink : 0, &piece.region);
    if (status == WEFT_OK)
        post_piece(endpoint, lane, &piece);
    else if (status == WEFT_ERR_LIMIT && transfer->finished < transfer->started)
        return false; /* its earlier pieces are about to make room */
    else
        transfer->state = transfer;
    return true;
}

void openib_start_pieces(struct openib_endpoint *endpoint)
{
    while (endpoint->health == OPENIB_HEALTHY && !opal_list_is_empty(&endpoint->queued)) {
        struct btl_transfer *transfer =
            opal_container_of(endpoint->queued.next, struct btl_transfer, link);
        if (!start_piece(endpoint, transfer)) {
            openib_wait(endpoint);
            return;
        }
        if (transfer->started == transfer->length) {
            opal_list_remove(&transfer->link);
            opal_list_append(&endpoint->running, &transfer->link);
        }
    }
}

void openib_transfer(struct btl_endpoint *base, struct btl_transfer *transfer)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    transfer->started = transfer->finished = 0;
    transfer->state = NULL;
    opal_list_append(&endpoint->queued, &transfer->link);
    openib_start_pieces(endpoint);
}

static void release_piece(struct openib_lane *lane, unsigned index)
{
    const struct openib_piece *piece = &lane->pieces[index];
    if (piece->region)
        rcache_release(lane->rail->module->cache, &piece->region->head);
    if (piece->bounce)
        openib_return_slot(lane->rail, piece->bounce);
    lane->busy_pieces &= ~(1U << index);
    lane->busy_bytes -= piece->length;
}

void openib_finish_piece(struct openib_lane *lane, unsigned index)
{
    const struct openib_piece *piece = &lane->pieces[index];
    struct btl_transfer *transfer = piece->transfer;
    if (piece->bounce && transfer->kind == BTL_READ)
        opal_move(local_of(piece), piece->bounce->buffer, piece->length);
    transfer->finished += piece->length;
    release_piece(lane, index);
    if (transfer->finished == transfer->length) {
        opal_list_remove(&transfer->link);
        transfer->done(transfer, WEFT_OK);
    }
}

void openib_cancel_transfers(struct openib_endpoint *endpoint, weft_status status)
{
    for (unsigned i = 0; i < endpoint->lane_count; i++) {
        struct openib_lane *lane = &endpoint->lanes[i];
        while (lane->busy_pieces)
            release_piece(lane, (unsigned)__builtin_ctz(lane->busy_pieces));
    }
    struct opal_list *link;
    while ((link = opal_list_pop(&endpoint->running)) ||
           (link = opal_list_pop(&endpoint->queued))) {
        struct btl_transfer *transfer = opal_container_of(link, struct btl_transfer, link);
        transfer->done(transfer, status);
    }
}
