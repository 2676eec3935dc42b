/* The collectives that move data of lengths which every member knows. */
#include "mca/coll/han/han.h"

enum {
    RING_MIN = 64 << 10
}; /* from here on, the built-in rules pass an allgather's blocks round a ring */

bool han_barrier(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    han_on_host(han, plan, &(struct coll_args){.kind = COLL_GATHER});
    if (coll_plan_across(plan, han->layout, 0, -1))
        coll_plan_on_level(plan, args);
    han_bcast_on_host(han, plan, opal_buffer_of_bytes(NULL, 0), 0);
    return true;
}

static void bcast_whole(const struct han *han, struct coll_plan *plan, struct opal_buffer buffer,
                        int root)
{
    if (coll_plan_across(plan, han->layout, 0, root)) {
        const struct coll_args across = han_bcast_of(buffer, plan->level.root_host);
        coll_plan_on_level(plan, &across);
    }
    han_bcast_on_host(han, plan, buffer, han_leader_index(han, plan, root));
}

/* Members may describe the data by different types, so only packed bytes can be cut up. */
struct segment {
    struct opal_buffer whole;
    size_t offset, length;
    _Alignas(max_align_t) char packed[];
};

static weft_status pack_segment(void *argument)
{
    struct segment *segment = argument;
    opal_buffer_pack(&segment->whole, segment->offset, segment->packed, segment->length);
    return WEFT_OK;
}

static weft_status unpack_segment(void *argument)
{
    const struct segment *segment = argument;
    opal_buffer_unpack(&segment->whole, segment->offset, segment->packed, segment->length);
    return WEFT_OK;
}

static void bcast_segment(struct coll_plan *plan, const struct coll_args *args, const void *han,
                          size_t round)
{
    const struct opal_buffer whole = args->recv.first;
    const size_t offset = round * han_segment_size;
    const size_t length = opal_min(han_segment_size, whole.bytes - offset);
    if (!whole.type) {
        bcast_whole(han, plan, opal_buffer_of_bytes((char *)whole.base + offset, length),
                    args->root);
        return;
    }
    struct segment *segment = coll_plan_scratch(plan, sizeof *segment + length);
    if (!segment)
        return;
    *segment = (struct segment){whole, offset, length};
    if (plan->team->rank == args->root)
        coll_plan_call(plan, pack_segment, segment);
    bcast_whole(han, plan, opal_buffer_of_bytes(segment->packed, length), args->root);
    if (plan->team->rank != args->root)
        coll_plan_call(plan, unpack_segment, segment);
}

bool han_bcast(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const size_t bytes = args->recv.first.bytes;
    if (bytes <= han_segment_size)
        bcast_whole(han, plan, args->recv.first, args->root);
    else
        coll_plan_loop(plan, args, (bytes - 1) / han_segment_size + 1, bcast_segment, han,
                       sizeof *han);
    return true;
}

static struct coll_blocks blocks_in(const struct han *han, struct coll_data data,
                                    enum coll_order order)
{
    return (struct coll_blocks){data, han->layout->size, order, .layout = han->layout};
}

/* A gather's or a scatter's blocks of even hosts, as they lie in a leader's scratch memory. */
struct staging {
    struct coll_data hosts; /* only at the root */
    struct coll_data ours;
    struct opal_buffer all_ours;
    bool is_root, leads;
};

static bool stage(const struct han *han, struct coll_plan *plan, int root, size_t block,
                  struct staging *staging)
{
    const struct pml_place own = han_own_place(han, plan);
    const size_t of_host = block * (size_t)coll_host_size(han->layout, 0);
    *staging = (struct staging){.is_root = plan->team->rank == root,
                                .leads = own.index == han_leader_index(han, plan, root)};
    if (!staging->leads)
        return true;
    char *packed =
        coll_plan_scratch(plan, staging->is_root ? block * (size_t)han->layout->size : of_host);
    staging->hosts = coll_row(packed, of_host);
    staging->all_ours = coll_block(&staging->hosts, staging->is_root ? own.host : 0);
    staging->ours = coll_row(staging->all_ours.base, block);
    return packed != NULL;
}

/* The root's link carries every block in any case, so long ones go straight. */
bool han_gather(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const size_t block = plan->rank == args->root ? args->recv.first.bytes : args->send.first.bytes;
    struct staging staging;
    if (block > COLL_BUNDLED_MAX)
        return false;
    if (!han->layout->is_even) {
        coll_plan_bundles(plan, args, han->layout);
    } else if (stage(han, plan, args->root, block, &staging)) {
        han_on_host(han, plan,
                    &(struct coll_args){.kind = COLL_GATHER,
                                        .root = han_leader_index(han, plan, args->root),
                                        .send.first = args->send.first,
                                        .recv = staging.ours});
        if (coll_plan_across(plan, han->layout, 0, args->root))
            coll_plan_on_level(plan, &(struct coll_args){.kind = COLL_GATHER,
                                                         .root = plan->level.root_host,
                                                         .in_place = staging.is_root,
                                                         .send.first = staging.all_ours,
                                                         .recv = staging.hosts});
        const struct coll_blocks all = blocks_in(han, args->recv, COLL_BY_HOST);
        if (staging.is_root)
            coll_plan_unpack(plan, &all, staging.hosts.first.base);
    }
    return true;
}

bool han_scatter(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const size_t block = plan->rank == args->root ? args->send.first.bytes : args->recv.first.bytes;
    struct staging staging;
    if (block > COLL_BUNDLED_MAX)
        return false;
    if (!han->layout->is_even) {
        coll_plan_bundles(plan, args, han->layout);
    } else if (stage(han, plan, args->root, block, &staging)) {
        const struct coll_blocks all = blocks_in(han, args->send, COLL_BY_HOST);
        if (staging.is_root)
            coll_plan_pack(plan, staging.hosts.first.base, &all);
        if (coll_plan_across(plan, han->layout, 0, args->root))
            coll_plan_on_level(plan, &(struct coll_args){.kind = COLL_SCATTER,
                                                         .root = plan->level.root_host,
                                                         .in_place = staging.is_root,
                                                         .send = staging.hosts,
                                                         .recv.first = staging.all_ours});
        /* A root's send buffer may be read-only. */
        const bool keeps_own = staging.is_root && args->in_place;
        const int leader = han_leader_index(han, plan, args->root);
        han_on_host(han, plan,
                    &(struct coll_args){.kind = COLL_SCATTER,
                                        .root = leader,
                                        .in_place = keeps_own,
                                        .send = staging.ours,
                                        .recv.first = keeps_own ? coll_block(&staging.ours, leader)
                                                                : args->recv.first});
    }
    return true;
}

/* For a leader: where the hosts' blocks, and those of its own host's members, lie in `packed`. */
static bool lay_out(const struct han *han, struct coll_plan *plan, const struct coll_data *recv,
                    char *packed, struct coll_data *hosts, struct coll_data *ours)
{
    const struct pml_layout *layout = han->layout;
    const int own_host = han_own_place(han, plan).host, members = coll_host_size(layout, own_host);
    if (!recv->blocks && layout->is_even) {
        *hosts = coll_row(packed, (size_t)members * recv->first.bytes);
        *ours = coll_row(coll_block(hosts, own_host).base, recv->first.bytes);
        return true;
    }
    struct opal_buffer *blocks =
        coll_plan_scratch(plan, ((size_t)layout->host_count + (size_t)members) * sizeof *blocks);
    if (!blocks)
        return false;
    *hosts = (struct coll_data){.blocks = blocks + members};
    *ours = (struct coll_data){.blocks = blocks};
    for (struct pml_place at = {0, 0}; at.host < layout->host_count; at.host++) {
        const char *start = packed;
        for (at.index = 0; at.index < coll_host_size(layout, at.host); at.index++) {
            const size_t bytes = coll_block(recv, coll_member_at(layout, at)).bytes;
            if (at.host == own_host)
                blocks[at.index] = opal_buffer_of_bytes(packed, bytes);
            packed += bytes;
        }
        blocks[members + at.host] = opal_buffer_of_bytes(start, (size_t)(packed - start));
    }
    if (!recv->blocks)
        *ours = coll_row(blocks[0].base, recv->first.bytes);
    return true;
}

bool han_allgather(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const struct coll_data *recv = &args->recv;
    const struct pml_place own = han_own_place(han, plan);
    const size_t total = coll_bytes_of_blocks(recv, plan->size, 0, plan->size);
    const size_t mean = total / (size_t)plan->size;
    /* A ring over ranks in order is as thrifty with the network, and keeps every core busy. */
    if (total == 0 || (mean >= RING_MIN && han->layout->is_in_order) || mean > han_segment_size)
        return false;
    const bool is_packed = han->layout->is_in_order && !recv->blocks && !recv->first.type &&
                           recv->stride == (ptrdiff_t)mean;
    char *packed = is_packed ? recv->first.base : coll_plan_scratch(plan, total);
    struct coll_data hosts = {0}, ours = {0};
    if (!packed || (own.index == 0 && !lay_out(han, plan, recv, packed, &hosts, &ours)))
        return true;
    han_on_host(han, plan,
                &(struct coll_args){.kind = recv->blocks ? COLL_GATHERV : COLL_GATHER,
                                    .in_place = own.index == 0 && is_packed && args->in_place,
                                    .send.first = args->send.first,
                                    .recv = ours});
    if (coll_plan_across(plan, han->layout, 0, -1))
        coll_plan_on_level(
            plan, &(struct coll_args){.kind = hosts.blocks ? COLL_ALLGATHERV : COLL_ALLGATHER,
                                      .in_place = true,
                                      .send.first = coll_block(&hosts, own.host),
                                      .recv = hosts});
    han_bcast_on_host(han, plan, opal_buffer_of_bytes(packed, total), 0);
    const struct coll_blocks all = blocks_in(han, *recv, COLL_BY_HOST);
    coll_plan_unpack(plan, &all, packed);
    return true;
}

/* A block first goes to the member of its own host that has the index of its destination, and from
 * there across. So a member sends one message for each host, and all share the work. */
bool han_alltoall(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    const struct pml_layout *layout = han->layout;
    const size_t block = args->recv.first.bytes;
    if (block == 0 || block > COLL_BUNDLED_MAX)
        return false;
    if (!layout->is_even)
        return han_route(han, plan, args);
    const int hosts = layout->host_count, members = layout->size / hosts;
    char *out = coll_plan_scratch(plan, block * (size_t)layout->size);
    char *in = coll_plan_scratch(plan, block * (size_t)layout->size);
    /* What arrives from the host's members is a matrix, which this layout transposes. */
    struct pml_layout *matrix = coll_plan_scratch(plan, sizeof *matrix);
    if (plan->status != WEFT_OK)
        return true;
    *matrix = (struct pml_layout){
        .form = PML_LAYOUT_BLOCKS, .size = layout->size, .host_count = members, .block = hosts};
    struct coll_blocks sent = blocks_in(han, args->send, COLL_BY_INDEX);
    sent.pitch = block;
    const struct coll_blocks received = blocks_in(han, args->recv, COLL_BY_HOST);
    coll_plan_pack(plan, out, &sent);
    han_on_host(han, plan,
                &(struct coll_args){.kind = COLL_ALLTOALL,
                                    .send = coll_row(out, block * (size_t)hosts),
                                    .recv = coll_row(in, block * (size_t)hosts)});
    coll_plan_pack(
        plan, out,
        &(struct coll_blocks){coll_row(in, block), layout->size, COLL_BY_INDEX, .layout = matrix});
    coll_plan_across(plan, layout, han_own_place(han, plan).index, -1);
    coll_plan_on_level(plan, &(struct coll_args){.kind = COLL_ALLTOALL,
                                                 .send = coll_row(out, block * (size_t)members),
                                                 .recv = coll_row(in, block * (size_t)members)});
    coll_plan_unpack(plan, &received, in);
    return true;
}
