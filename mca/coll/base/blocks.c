#include "mca/coll/blocks.h"

#include "mca/coll/base/base.h"

size_t coll_total_count(const struct coll_reduction *reduction, int members)
{
    if (!reduction->counts)
        return reduction->count * (size_t)members;
    size_t total = 0;
    for (int i = 0; i < members; i++)
        total += reduction->counts[i];
    return total;
}

bool coll_plan_shares(struct coll_plan *plan, const struct coll_reduction *reduction,
                      const void *base, int members, struct coll_data *shares)
{
    if (!reduction->counts) {
        *shares = (struct coll_data){opal_buffer_of(base, reduction->count, reduction->type),
                                     (ptrdiff_t)reduction->count * reduction->type->extent, NULL};
        return true;
    }
    struct opal_buffer *blocks = coll_plan_scratch(plan, (size_t)members * sizeof *blocks);
    for (int i = 0; blocks && i < members; i++) {
        blocks[i] = opal_buffer_of(base, reduction->counts[i], reduction->type);
        base = coll_item(reduction, base, reduction->counts[i]);
    }
    *shares = (struct coll_data){.blocks = blocks};
    return blocks != NULL;
}

/* Packing */

size_t coll_bytes_of_blocks(const struct coll_data *data, int size, int first, int count)
{
    if (!data->blocks)
        return (size_t)count * data->first.bytes;
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += data->blocks[coll_wrap(first + i, size)].bytes;
    return bytes;
}

OPAL_INLINE char *move_block(struct opal_buffer block, char *packed, bool packs)
{
    if (opal_likely(!block.type))
        opal_copy(packs ? packed : block.base, packs ? block.base : packed, block.bytes);
    else if (packs)
        opal_buffer_pack(&block, 0, packed, block.bytes);
    else
        opal_buffer_unpack(&block, 0, packed, block.bytes);
    return packed + block.bytes;
}

weft_status coll_base_move_blocks(void *argument)
{
    const struct coll_block_move *move = argument;
    const struct coll_blocks blocks = move->blocks;
    char *packed = move->packed;
    struct pml_place place = {0, 0};
    for (int i = 0; i < blocks.count; i++) {
        const int member = blocks.order == COLL_BY_RANK ? coll_wrap(blocks.first + i, blocks.count)
                                                        : coll_member_at(blocks.layout, place);
        struct opal_buffer block = coll_block(&blocks.data, member);
        const size_t room = blocks.pitch ? blocks.pitch : block.bytes;
        block.bytes = opal_min(block.bytes, room);
        move_block(block, packed, move->packs);
        packed += room;
        if (blocks.order == COLL_BY_HOST &&
            ++place.index == coll_host_size(blocks.layout, place.host))
            place = (struct pml_place){place.host + 1, 0};
        else if (blocks.order == COLL_BY_INDEX && ++place.host == blocks.layout->host_count)
            place = (struct pml_place){0, place.index + 1};
    }
    return blocks.pitch && blocks.data.first.bytes > blocks.pitch ? WEFT_ERR_TRUNCATED : WEFT_OK;
}

static void copy_bytes(struct coll_plan *plan, char *memory, char *packed, size_t bytes, bool packs)
{
    coll_plan_copy(plan, opal_buffer_of_bytes(packs ? packed : memory, bytes),
                   opal_buffer_of_bytes(packs ? memory : packed, bytes));
}

static void plan_move(struct coll_plan *plan, const struct coll_blocks *blocks, char *packed,
                      bool packs)
{
    const struct coll_data *data = &blocks->data;
    const size_t count = (size_t)blocks->count, block = data->first.bytes;
    const bool is_by_rank = blocks->order == COLL_BY_RANK;
    if (!data->blocks && !data->first.type && data->stride == (ptrdiff_t)block &&
        (!blocks->pitch || blocks->pitch == block) &&
        (is_by_rank || (blocks->order == COLL_BY_HOST && blocks->layout->is_in_order))) {
        const size_t before = is_by_rank ? (size_t)blocks->first * block : 0;
        const size_t behind = count * block - before;
        copy_bytes(plan, opal_displace(data->first.base, (ptrdiff_t)before), packed, behind, packs);
        copy_bytes(plan, data->first.base, packed + behind, before, packs);
        return;
    }
    const size_t kept =
        data->blocks && plan->use != COLL_BLOCKING ? count * sizeof *data->blocks : 0;
    struct coll_block_move *move = coll_plan_scratch(plan, sizeof *move + kept);
    if (!move)
        return;
    *move = (struct coll_block_move){*blocks, packed, packs};
    if (kept > 0)
        move->blocks.data.blocks = memcpy(move + 1, data->blocks, kept);
    coll_plan_call(plan, coll_base_move_blocks, move);
}

void coll_plan_pack(struct coll_plan *plan, void *to, const struct coll_blocks *from)
{
    plan_move(plan, from, to, true);
}

void coll_plan_unpack(struct coll_plan *plan, const struct coll_blocks *to, const void *from)
{
    plan_move(plan, to, (char *)from, false);
}

/* The rest: a neighbourhood call with fewer edges, or else an alltoallv, which skips empty blocks.
 */

struct coll_rest {
    struct coll_args args;
    struct coll_neighbors neighbors;
    struct opal_buffer *blocks[2]; /* in, and out */
    int *peers[2];
};

static struct coll_rest *create_rest(struct coll_plan *plan, const struct coll_args *args)
{
    const bool is_listed = args->kind == COLL_NEIGHBOR;
    const size_t in = (size_t)(is_listed ? args->neighbors->source_count : plan->size);
    const size_t out = (size_t)(is_listed ? args->neighbors->destination_count : plan->size);
    struct coll_rest *rest = coll_plan_scratch(
        plan, sizeof *rest + (in + out) * (sizeof(struct opal_buffer) + is_listed * sizeof(int)));
    if (!rest)
        return NULL;
    struct opal_buffer *blocks = memset(rest + 1, 0, (in + out) * sizeof *blocks);
    int *peers = (int *)(blocks + in + out);
    *rest = (struct coll_rest){.args = {.kind = is_listed ? COLL_NEIGHBOR : COLL_ALLTOALLV,
                                        .recv.blocks = blocks,
                                        .send.blocks = blocks + in,
                                        .neighbors = &rest->neighbors},
                               .blocks = {blocks, blocks + in}};
    if (is_listed) {
        rest->neighbors.sources = rest->peers[false] = peers;
        rest->neighbors.destinations = rest->peers[true] = peers + in;
    }
    return rest;
}

void coll_rest_add(struct coll_plan *plan, struct coll_rest **rest, const struct coll_args *args,
                   bool is_out, struct coll_edge edge)
{
    if (!*rest && !(*rest = create_rest(plan, args)))
        return;
    int index = edge.peer;
    if (args->kind == COLL_NEIGHBOR) {
        struct coll_neighbors *neighbors = &(*rest)->neighbors;
        index = is_out ? neighbors->destination_count++ : neighbors->source_count++;
        (*rest)->peers[is_out][index] = edge.peer;
    }
    (*rest)->blocks[is_out][index] = edge.block;
}

void coll_plan_rest(struct coll_plan *plan, const struct coll_rest *rest)
{
    if (rest)
        coll_plan_on_level(plan, &rest->args);
}

/* Records, which have no alignment */

char *coll_record_write(char *at, int from, struct coll_edge edge)
{
    const struct coll_record record = {from, edge.peer,
                                       (uint32_t)opal_min(edge.block.bytes, COLL_BUNDLED_MAX + 1)};
    memcpy(at, &record, sizeof record);
    at += sizeof record;
    return record.length <= COLL_BUNDLED_MAX ? move_block(edge.block, at, true) : at;
}

bool coll_record_read(const char *at, const char *end, int size, struct coll_record *record)
{
    if ((size_t)(end - at) < sizeof *record)
        return false;
    memcpy(record, at, sizeof *record);
    return record->from >= 0 && record->from < size && record->to >= 0 && record->to < size &&
           coll_record_size(record->length) <= (size_t)(end - at);
}

void coll_record_deliver(struct coll_plan *plan, const char *at, struct coll_edge edge,
                         const struct coll_args *args, struct coll_rest **rest)
{
    struct coll_record record;
    memcpy(&record, at, sizeof record);
    if (record.length > edge.block.bytes && plan->outcome == WEFT_OK)
        plan->outcome = WEFT_ERR_TRUNCATED;
    if (record.length > COLL_BUNDLED_MAX) {
        coll_rest_add(plan, rest, args, false, edge);
        return;
    }
    edge.block.bytes = opal_min(edge.block.bytes, record.length);
    move_block(edge.block, (char *)at + sizeof record, false);
}
