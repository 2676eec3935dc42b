/* coll/han: the blocking collectives of a team that spans hosts, in two levels. Each host's members
 * form one team, and the members with the same place on their hosts another, whose modules do the
 * work. So the data crosses the network once for each host, not once for each rank. */
#include <stdlib.h>

#include "mca/base/mca.h"
#include "mca/team/team.h"

enum { SHARE_MIN = 16 << 10 }; /* for each member of a host, before all of them use the network */

static size_t segment_size;

static const struct mca_param params[] = {
    {"coll_han_segment_size", MCA_SIZE, 6, &segment_size, "1m",
     .help = "Long broadcasts and reductions go in pieces of this size, so that the hosts' own "
             "steps overlap with the network's",
     .min = 1, .max = INT64_MAX},
    {0}};

struct han {
    struct coll_module module;
    const struct pml_layout *layout;
    struct pml_place own;
    struct pml_team *host;
    struct pml_team *across;    /* NULL unless this member leads its host, or all hosts are alike */
    struct opal_buffer *blocks; /* room for one for each host, from a leader's first allgather on */
};

static struct han *han_of(struct coll_module *module)
{
    return opal_container_of(module, struct han, module);
}

static bool leads(const struct han *han)
{
    return han->host->rank == 0;
}

/* The first failure counts, but all steps run, so that nobody is left waiting. */
static void step(weft_status *status, struct pml_team *team, const struct coll_args *args)
{
    const weft_status result = coll_run(team, args);
    if (*status == WEFT_OK)
        *status = result;
}

static void bcast_step(weft_status *status, struct pml_team *team, struct opal_buffer buffer,
                       int root)
{
    step(status, team, &(struct coll_args){.kind = COLL_BCAST, .root = root, .recv.first = buffer});
}

static void reduce_step(weft_status *status, struct pml_team *team, enum coll_kind kind, int root,
                        const struct coll_reduction *reduction)
{
    const bool has_result = kind != COLL_REDUCE || team->rank == root;
    step(status, team,
         &(struct coll_args){.kind = kind,
                             .root = root,
                             .in_place = has_result && reduction->input == reduction->output,
                             .reduction = *reduction});
}

static weft_status barrier(struct coll_module *module, const struct coll_args *args)
{
    const struct han *han = han_of(module);
    weft_status status = WEFT_OK;
    step(&status, han->host, &(struct coll_args){.kind = COLL_GATHER});
    if (leads(han))
        step(&status, han->across, args);
    bcast_step(&status, han->host, opal_buffer_of_bytes(NULL, 0), 0);
    return status;
}

/* Which of the teams across hosts serves a root: its own, if it has one. */
static int index_across(const struct han *han, int root)
{
    return han->layout->is_even ? pml_layout_place(han->layout, root).index : 0;
}

static void bcast_piece(weft_status *status, const struct han *han, struct opal_buffer piece,
                        int root)
{
    const struct pml_place from = pml_layout_place(han->layout, root);
    const int index = index_across(han, root);
    const bool is_root_host = han->own.host == from.host;
    const bool host_goes_first = is_root_host && from.index != index;
    if (host_goes_first)
        bcast_step(status, han->host, piece, from.index);
    if (han->host->rank == index)
        bcast_step(status, han->across, piece, from.host);
    if (!host_goes_first)
        bcast_step(status, han->host, piece, index);
}

static weft_status bcast(struct coll_module *module, const struct coll_args *args)
{
    const struct han *han = han_of(module);
    const struct opal_buffer *buffer = &args->recv.first;
    weft_status status = WEFT_OK;
    if (buffer->bytes <= segment_size) {
        bcast_piece(&status, han, *buffer, args->root);
        return status;
    }
    /* Members may describe the data by different types, so only packed bytes can be cut up. */
    char *packed = buffer->type ? malloc(segment_size) : NULL;
    if (buffer->type && !packed)
        return WEFT_ERR_NO_MEMORY;
    const bool is_root = module->team->rank == args->root;
    for (size_t offset = 0; offset < buffer->bytes; offset += segment_size) {
        const size_t length = opal_min(segment_size, buffer->bytes - offset);
        char *piece = packed ? packed : (char *)buffer->base + offset;
        if (packed && is_root)
            opal_buffer_pack(buffer, offset, packed, length);
        bcast_piece(&status, han, opal_buffer_of_bytes(piece, length), args->root);
        if (packed && !is_root)
            opal_buffer_unpack(buffer, offset, packed, length);
    }
    free(packed);
    return status;
}

static size_t items_per_segment(const struct coll_reduction *reduction)
{
    return opal_max(1, segment_size / opal_max(1, reduction->type->size));
}

static struct coll_reduction part_of(const struct coll_reduction *whole, size_t first, size_t most)
{
    struct coll_reduction part = *whole;
    part.input = coll_item(whole, whole->input, first);
    part.output = coll_item(whole, whole->output, first);
    part.count = opal_min(most, whole->count - first);
    return part;
}

static bool can_regroup(const struct han *han, const struct coll_reduction *reduction)
{
    return han->layout->is_in_order || reduction->op->commutes;
}

/* A root without a team across hosts gets the result from its leader. */
static weft_status hand_to_root(const struct han *han, struct opal_buffer result, int root_index)
{
    const struct pml_route route = {han->host, PML_CHANNEL_COLL, leads(han) ? root_index : 0, 0};
    struct pml_result received;
    return leads(han) ? pml_send(&route, &result, PML_STANDARD)
                      : pml_recv(&route, &result, &received);
}

static weft_status reduce(struct coll_module *module, const struct coll_args *args)
{
    const struct han *han = han_of(module);
    const struct coll_reduction *whole = &args->reduction;
    if (!can_regroup(han, whole))
        return coll_run_planned(module, args);
    const struct pml_place to = pml_layout_place(han->layout, args->root);
    const int index = index_across(han, args->root);
    const bool is_root = module->team->rank == args->root, collects = han->host->rank == index;
    const bool hands_over = to.index != index && han->own.host == to.host;
    const size_t most = opal_min(items_per_segment(whole), whole->count);
    void *sum = NULL, *memory = NULL;
    if (collects && !is_root && !(memory = coll_operand_alloc(whole, most, &sum)))
        return WEFT_ERR_NO_MEMORY;
    weft_status status = WEFT_OK;
    for (size_t first = 0; first < whole->count; first += most) {
        struct coll_reduction part = part_of(whole, first, most);
        if (!is_root)
            part.output = sum;
        reduce_step(&status, han->host, COLL_REDUCE, index, &part);
        part.input = part.output;
        if (collects)
            reduce_step(&status, han->across, COLL_REDUCE, to.host, &part);
        if (hands_over && (collects || is_root)) {
            const weft_status handed =
                hand_to_root(han, opal_buffer_of(part.output, part.count, part.type), to.index);
            status = status == WEFT_OK ? handed : status;
        }
    }
    free(memory);
    return status;
}

static void allreduce_by_leaders(weft_status *status, const struct han *han,
                                 struct coll_reduction part)
{
    reduce_step(status, han->host, COLL_REDUCE, 0, &part);
    part.input = part.output;
    if (leads(han))
        reduce_step(status, han->across, COLL_ALLREDUCE, 0, &part);
    bcast_step(status, han->host, opal_buffer_of(part.output, part.count, part.type), 0);
}

/* Every member takes one share of its host's sum across the network. The count divides evenly. */
static void allreduce_by_all(weft_status *status, const struct han *han, struct coll_reduction part,
                             void *sum)
{
    void *output = part.output;
    const bool is_in_place = part.input == output;
    part.count /= (size_t)han->host->size;
    void *share = coll_item(&part, output, part.count * (size_t)han->host->rank);
    part.output = is_in_place ? sum : share;
    reduce_step(status, han->host, COLL_REDUCE_SCATTER_BLOCK, 0, &part);
    part.input = part.output;
    part.output = share;
    reduce_step(status, han->across, COLL_ALLREDUCE, 0, &part);
    step(status, han->host,
         &(struct coll_args){.kind = COLL_ALLGATHER,
                             .in_place = true,
                             .send.first = opal_buffer_of(share, part.count, part.type),
                             .recv = {.first = opal_buffer_of(output, part.count, part.type),
                                      .stride = (ptrdiff_t)part.count * part.type->extent}});
}

static weft_status allreduce(struct coll_module *module, const struct coll_args *args)
{
    const struct han *han = han_of(module);
    const struct coll_reduction *whole = &args->reduction;
    if (!can_regroup(han, whole))
        return coll_run_planned(module, args);
    const size_t most = items_per_segment(whole), members = (size_t)han->host->size;
    weft_status status = WEFT_OK;
    size_t first = 0;
    if (han->layout->is_even && whole->count / members * whole->type->size >= SHARE_MIN) {
        const size_t shared = whole->count - whole->count % members;
        void *sum = NULL, *memory = NULL;
        if (args->in_place &&
            !(memory = coll_operand_alloc(whole, opal_min(most, shared / members), &sum)))
            return WEFT_ERR_NO_MEMORY;
        while (first < shared) {
            const size_t count = opal_min(most, (shared - first) / members) * members;
            allreduce_by_all(&status, han, part_of(whole, first, count), sum);
            first += count;
        }
        free(memory);
    }
    for (; first < whole->count; first += most)
        allreduce_by_leaders(&status, han, part_of(whole, first, most));
    return status;
}

static struct opal_buffer blocks_of_host(const struct han *han, char *packed, size_t block,
                                         int host)
{
    const size_t start = (size_t)pml_layout_start(han->layout, host);
    const size_t end = (size_t)pml_layout_start(han->layout, host + 1);
    return opal_buffer_of_bytes(packed + start * block, (end - start) * block);
}

/* `packed` has room for all blocks, host by host. */
static weft_status allgather_packed(struct han *han, struct opal_buffer own, char *packed,
                                    size_t block)
{
    if (leads(han) && !han->blocks &&
        !(han->blocks = calloc((size_t)han->layout->host_count, sizeof *han->blocks)))
        return WEFT_ERR_NO_MEMORY;
    for (int host = 0; leads(han) && host < han->layout->host_count; host++)
        han->blocks[host] = blocks_of_host(han, packed, block, host);
    const struct opal_buffer ours = blocks_of_host(han, packed, block, han->own.host);
    weft_status status = WEFT_OK;
    step(&status, han->host,
         &(struct coll_args){.kind = COLL_GATHER,
                             .in_place = leads(han) && own.base == ours.base && !own.type,
                             .send.first = own,
                             .recv = {.first = opal_buffer_of_bytes(ours.base, block),
                                      .stride = (ptrdiff_t)block}});
    if (leads(han))
        step(&status, han->across,
             &(struct coll_args){.kind = COLL_ALLGATHERV,
                                 .in_place = true,
                                 .send.first = ours,
                                 .recv.blocks = han->blocks});
    bcast_step(&status, han->host,
               opal_buffer_of_bytes(packed, (size_t)han->module.team->size * block), 0);
    return status;
}

static weft_status allgather(struct coll_module *module, const struct coll_args *args)
{
    struct han *han = han_of(module);
    const struct coll_data *recv = &args->recv;
    const size_t block = recv->first.bytes;
    /* A ring over ranks in order is as thrifty with the network, and keeps every core busy. */
    if (block == 0 || (block >= SHARE_MIN && han->layout->is_in_order) || block > segment_size)
        return coll_run_planned(module, args);
    if (han->layout->is_in_order && !recv->first.type && recv->stride == (ptrdiff_t)block)
        return allgather_packed(han, args->send.first, recv->first.base, block);
    char *packed = malloc((size_t)module->team->size * block);
    if (!packed)
        return WEFT_ERR_NO_MEMORY;
    const weft_status status = allgather_packed(han, args->send.first, packed, block);
    for (int member = 0; status == WEFT_OK && member < module->team->size; member++) {
        const struct pml_place place = pml_layout_place(han->layout, member);
        const struct opal_buffer to = coll_block(recv, member);
        opal_buffer_unpack(
            &to, 0,
            packed + (size_t)(pml_layout_start(han->layout, place.host) + place.index) * block,
            block);
    }
    free(packed);
    return status;
}

static void destroy(struct coll_module *module)
{
    struct han *han = han_of(module);
    coll_team_release(han->host);
    coll_team_release(han->across);
    free(han->blocks);
    free(han);
}

static struct coll_module *attach(struct pml_team *team)
{
    if (team->is_on_one_host || team->size == 2 || team_find_layout(team) != WEFT_OK ||
        team->layout->host_count == team->size)
        return NULL;
    struct han *han = malloc(sizeof *han);
    if (!han) {
        coll_abort_for_memory(team->size);
        return NULL;
    }
    *han = (struct han){.module = {.run = {[COLL_BARRIER] = barrier,
                                           [COLL_BCAST] = bcast,
                                           [COLL_ALLGATHER] = allgather,
                                           [COLL_REDUCE] = reduce,
                                           [COLL_ALLREDUCE] = allreduce},
                                   .destroy = destroy},
                        .layout = team->layout,
                        .own = pml_layout_place(team->layout, team->rank)};
    if (team_divide(team, &han->host, &han->across) == WEFT_OK)
        return &han->module;
    free(han);
    return NULL;
}

static const struct coll_ops ops = {.attach = attach};

MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(coll, han, .priority = 40, .params = params, .ops = &ops);
