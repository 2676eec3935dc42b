/* Accesses to the own part and to a neighbour's: by load and store where the part can be mapped,
 * and otherwise by single copy. Both are complete when the call returns. */
#include "mca/osc/rdma/rdma.h"

#include <sched.h>

#include "mca/base/mca.h"
#include "mca/osc/rdma/single_copy.h"
#include "mca/pml/fault/fault.h"
#include "opal/shm/bell.h"

/* A single copy costs a system call, and a pinned page for each piece. Where pieces are shorter
 * than this, sharing a frame is quicker. */
enum { PIECE_BYTES_MIN = 4096 };

static void set_way(struct rdma_peer *peer, enum rdma_way way)
{
    static const char *const names[] = {[WAY_MAPPING] = "load and store",
                                        [WAY_SINGLE_COPY] = "single copy",
                                        [WAY_FRAMES] = "message"};
    peer->way = way;
    opal_trace(mca_verbosity("osc"), 2, "a window reaches its rank %d by %s", peer->rank,
               names[way]);
}

OPAL_COLD static void find_way(struct rdma_peer *peer)
{
    const struct rdma_member *member = peer->member;
    if (member->is_in_heap && opal_heap_map(&member->place, member->part.size, &peer->view))
        set_way(peer, WAY_MAPPING);
    else if (peer->window->worker->allows_single_copy &&
             rdma_single_copy_prepare(member->pid, member->probe_address, member->probe))
        set_way(peer, WAY_SINGLE_COPY);
    else
        set_way(peer, WAY_FRAMES);
}

/* Brings our copy of what the neighbour has attached up to date. False if it cannot be read. */
static bool learn_attachments(struct rdma_peer *peer)
{
    struct osc_published_ranges *published = &peer->member->attached;
    struct osc_ranges *copy = &peer->attached;
    for (;; sched_yield()) {
        const uint64_t version = atomic_load_explicit(&published->version, memory_order_acquire);
        if (opal_likely(version == peer->attached_version))
            return true;
        if (version % 2 && pml_team_check_for_deaths(peer->window->base.team))
            return false;
        if (version % 2)
            continue;
        copy->count = atomic_load_explicit(&published->count, memory_order_relaxed);
        if (copy->count > copy->capacity) {
            copy->capacity = 2 * copy->count;
            copy->all = rdma_require(realloc(copy->all, copy->capacity * sizeof *copy->all));
        }
        const bool has_read = rdma_single_copy_read(
            peer->member->pid, atomic_load_explicit(&published->address, memory_order_relaxed),
            copy->all, copy->count * sizeof *copy->all);
        opal_full_fence();
        if (atomic_load_explicit(&published->version, memory_order_relaxed) == version) {
            peer->attached_version = version;
            return has_read;
        }
    }
}

/* Gives `target` the addresses that it has where the part starts at `base`. False if it does not
 * lie within the window. */
static bool locate(const struct rdma_peer *peer, ptrdiff_t displacement, void *base,
                   struct opal_buffer *target)
{
    const struct rdma_window *window = peer->window;
    struct osc_part part = peer->member->part;
    part.base = base;
    ptrdiff_t distance;
    if (!record_distance(displacement, (intptr_t)target->base, part.unit, &distance))
        return false;
    target->base = opal_displace(base, distance);
    return !window->may_refuse ||
           osc_part_holds_buffer(&part, window->base.flavor == OSC_DYNAMIC ? &peer->attached : NULL,
                                 target);
}

static weft_status accumulate_in_turn(struct rdma_peer *peer, const struct osc_access *access,
                                      size_t *done)
{
    const struct osc_guards *guards = &peer->window->host.guards;
    if (peer->way == WAY_SINGLE_COPY)
        return rdma_single_copy_accumulate(peer->member->pid, guards, peer->index, access, done);
    osc_accumulate(guards, peer->index, access);
    return peer->window->base.team->error;
}

static weft_status accumulate(struct rdma_peer *peer, const struct osc_access *access, size_t *done)
{
    struct rdma_member *member = peer->member;
    if (opal_likely(!member->has_gate))
        return accumulate_in_turn(peer, access, done);
    const struct pml_route awaited = rdma_route(peer, TAG_FRAME);
    rdma_gate_enter(member);
    weft_status status =
        rdma_gate_is_clear(member)
            ? WEFT_OK
            : pml_wait_on(&awaited, rdma_gate_is_clear, member, peer->window->host.sleepers);
    if (status == WEFT_OK)
        status = accumulate_in_turn(peer, access, done);
    rdma_gate_leave(member);
    return rdma_unwind(peer->window, status);
}

weft_status rdma_access_self(struct rdma_peer *self, const struct osc_access *access)
{
    return accumulate(self, access, &(size_t){0});
}

static bool take_length(void *length, const struct opal_run *run)
{
    *(size_t *)length = run->length;
    return false;
}

/* An accumulate would be copied both ways. */
static bool is_quicker_in_frames(const struct osc_access *access)
{
    size_t first_piece = access->target.bytes;
    if (access->target.type)
        opal_buffer_walk(&access->target, 0, access->target.bytes, take_length, &first_piece);
    return first_piece < PIECE_BYTES_MIN || osc_access_is_atomic(access);
}

/* Whether frames make the origin wait for no call that it would not wait for anyway. */
static bool is_target_at_hand(const struct rdma_peer *peer, const struct osc_access *access)
{
    return access->epoch == OSC_FENCED ||
           (access->epoch == OSC_STARTED && !osc_access_reads(access) &&
            !peer->window->may_refuse) ||
           pml_is_polling(peer->window->base.team, peer->rank);
}

/* `access` has the addresses that the peer's way takes. */
static weft_status carry_out(struct rdma_peer *peer, const struct osc_access *access, size_t *done)
{
    if (osc_access_is_atomic(access))
        return accumulate(peer, access, done);
    if (peer->way == WAY_SINGLE_COPY)
        return rdma_single_copy_move(peer->member->pid, access) ? WEFT_OK : WEFT_ERR_UNSUPPORTED;
    osc_apply(access);
    return WEFT_OK;
}

weft_status rdma_access_neighbor(struct rdma_peer *peer, const struct osc_access *access,
                                 size_t *done)
{
    struct rdma_window *window = peer->window;
    if (opal_unlikely(peer->way == WAY_UNKNOWN))
        find_way(peer);
    if (peer->way == WAY_FRAMES ||
        (peer->way == WAY_SINGLE_COPY && is_quicker_in_frames(access) &&
         is_target_at_hand(peer, access)) ||
        (osc_access_is_atomic(access) && rdma_has_records_under_way(peer)))
        return WEFT_ERR_UNSUPPORTED;
    struct osc_access located = *access;
    void *base = peer->way == WAY_MAPPING ? peer->view.base : peer->member->part.base;
    weft_status status = WEFT_ERR_UNSUPPORTED;
    if (rdma_visit_begin(&window->host, peer->member) &&
        (window->base.flavor != OSC_DYNAMIC || learn_attachments(peer)))
        status = locate(peer, access->displacement, base, &located.target)
                     ? carry_out(peer, &located, done)
                     : WEFT_ERR_NOT_FOUND;
    rdma_visit_end(&window->host);
    if (status == WEFT_ERR_UNSUPPORTED) /* the kernel copies no device's memory, for one */
        set_way(peer, WAY_FRAMES);
    if (status != WEFT_ERR_NOT_FOUND)
        return status;
    window->error = status;
    return WEFT_OK;
}
