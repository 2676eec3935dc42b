/* Steps for the collectives that move a block for each member. The rules of coll.h hold. */
#ifndef MCA_COLL_BLOCKS_H
#define MCA_COLL_BLOCKS_H

#include "mca/coll/coll.h"

/* `rank` modulo `size`, for a number from -size to 2 * size - 1. */
static inline int coll_wrap(int rank, int size)
{
    if (rank < 0)
        return rank + size;
    return rank >= size ? rank - size : rank;
}

/* Blocks of `bytes` each, one behind the other. */
static inline struct coll_data coll_row(const void *base, size_t bytes)
{
    return (struct coll_data){.first = opal_buffer_of_bytes(base, bytes),
                              .stride = (ptrdiff_t)bytes};
}

/* The shares of a reduce-scatter */

OPAL_API size_t coll_total_count(const struct coll_reduction *reduction, int members);

/* Describes as blocks the shares of so many members, which lie in a row from `base`. */
OPAL_API bool coll_plan_shares(struct coll_plan *plan, const struct coll_reduction *reduction,
                               const void *base, int members, struct coll_data *shares);

/* Packing many blocks in one step */

enum coll_order {
    COLL_BY_RANK, /* from `first` on, and round to it again */
    COLL_BY_HOST,
    COLL_BY_INDEX /* the first of each host, then the second, and so on; the layout is even */
};

struct coll_blocks {
    struct coll_data data;
    int count;
    enum coll_order order;
    int first;
    const struct pml_layout *layout;
    size_t pitch; /* if not 0, the room for each packed block; a longer one is truncated */
};

/* Between the blocks and their packed bytes. The layout must last as long as the step. */
OPAL_API void coll_plan_pack(struct coll_plan *plan, void *to, const struct coll_blocks *from);
OPAL_API void coll_plan_unpack(struct coll_plan *plan, const struct coll_blocks *to,
                               const void *from);

/* The packed size of `count` blocks from that of member `first` on, wrapping at `size`. */
OPAL_API size_t coll_bytes_of_blocks(const struct coll_data *data, int size, int first, int count);

/* Edges: what one member sends, or what it receives, in a gatherv, a scatterv, an alltoall of
 * either form or a neighbourhood call, on an intra-team. Those between two members match in order.
 */

struct coll_edges {
    const struct coll_data *data;
    const int *peers; /* NULL if edge i is with member i */
    int count, flip;
    bool skips_empty;
};

struct coll_edge {
    int peer; /* negative if there is nothing to do */
    struct opal_buffer block;
};

OPAL_INLINE struct coll_edges coll_edges_of(const struct coll_args *args, int rank, int size,
                                            bool is_out)
{
    const struct coll_data *data = is_out ? &args->send : &args->recv;
    const struct coll_neighbors *neighbors = args->kind == COLL_NEIGHBOR ? args->neighbors : NULL;
    if (neighbors && is_out)
        return (struct coll_edges){data, neighbors->destinations, neighbors->destination_count, 0,
                                   false};
    /* On a grid both neighbours in a dimension can be one member, whose first block then comes from
     * its lower side, and so belongs on our upper one. */
    if (neighbors)
        return (struct coll_edges){data, neighbors->sources, neighbors->source_count,
                                   neighbors->is_grid, false};
    if (args->kind >= COLL_ALLTOALL)
        return (struct coll_edges){data, NULL, size, 0, true};
    if (is_out == (args->kind <= COLL_GATHERV))
        return (struct coll_edges){data, &args->root, 1, 0, true};
    return (struct coll_edges){data, NULL, rank == args->root ? size : 0, 0, true};
}

OPAL_INLINE struct coll_edge coll_edge_at(const struct coll_edges *edges, int number)
{
    const int index = number ^ edges->flip;
    const struct opal_buffer block = coll_block(edges->data, index);
    if (block.bytes == 0 && edges->skips_empty)
        return (struct coll_edge){-1, block};
    return (struct coll_edge){edges->peers ? edges->peers[index] : index, block};
}

/* The rest of a call: those of its edges that are left to go as a message each. */
struct coll_rest;

/* `*rest` starts as NULL, and lies in scratch memory. */
OPAL_API void coll_rest_add(struct coll_plan *plan, struct coll_rest **rest,
                            const struct coll_args *args, bool is_out, struct coll_edge edge);

/* On the present level, which the edges' peers are of. Members without a rest need not take part.
 */
OPAL_API void coll_plan_rest(struct coll_plan *plan, const struct coll_rest *rest);

/* Bundles: many edges in one message, as a record each. A long block is not in its record, but
 * follows with the rest. The sender's length decides that. */

enum { COLL_BUNDLED_MAX = 2048 };

struct coll_record {
    int32_t from, to;
    uint32_t length; /* above COLL_BUNDLED_MAX if no data follows */
};

static inline size_t coll_record_size(size_t length)
{
    return sizeof(struct coll_record) + (length <= COLL_BUNDLED_MAX ? length : 0);
}

/* Writes an edge of member `from`, and returns the record's end. */
OPAL_API char *coll_record_write(char *at, int from, struct coll_edge edge);

/* False unless a whole record between two of `size` members lies at `at`. */
OPAL_API bool coll_record_read(const char *at, const char *end, int size,
                               struct coll_record *record);

/* Unpacks the record at `at` into the edge's block, or else adds the edge to the rest. */
OPAL_API void coll_record_deliver(struct coll_plan *plan, const char *at, struct coll_edge edge,
                                  const struct coll_args *args, struct coll_rest **rest);

/* A gather or a scatter of either form, in bundles along a binomial tree. With a layout it is one
 * tree on each host and one across them, and otherwise one on the present level. */
OPAL_API void coll_plan_bundles(struct coll_plan *plan, const struct coll_args *args,
                                const struct pml_layout *layout);

#endif
