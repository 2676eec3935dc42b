/* Distributed graphs, of which each rank knows its own edges. */
#include <stdlib.h>

#include "mca/coll/coll.h"
#include "ompi/topo/topology.h"

static struct ompi_topology *allocate(int indegree, int outdegree, bool is_weighted)
{
    int *rest;
    struct ompi_topology *graph = ompi_topology_allocate(
        MPI_DIST_GRAPH, indegree, outdegree, (size_t)indegree + (size_t)outdegree, &rest);
    if (graph) {
        graph->distributed.is_weighted = is_weighted;
        graph->distributed.source_weights = rest;
        graph->distributed.destination_weights = rest + indegree;
    }
    return graph;
}

static int check_ends(const struct ompi_comm *comm, int degree, const int ranks[],
                      const int *weights)
{
    OMPI_REQUIRE_NATURAL(degree, MPI_ERR_ARG);
    OMPI_REQUIRE_ARRAY(ranks, degree);
    OMPI_REQUIRE(degree == 0 || (weights && weights != MPI_WEIGHTS_EMPTY), MPI_ERR_ARG,
                 "there are edges, but neither weights nor MPI_UNWEIGHTED");
    for (int i = 0; i < degree; i++) {
        if (ranks[i] != MPI_PROC_NULL)
            OMPI_REQUIRE_BELOW(ranks[i], comm->peers, MPI_ERR_RANK);
        if (weights != MPI_UNWEIGHTED)
            OMPI_REQUIRE_NATURAL(weights[i], MPI_ERR_ARG);
    }
    return MPI_SUCCESS;
}

static int check_parent(const struct ompi_comm *parent, MPI_Info info, MPI_Comm *comm_dist_graph)
{
    const struct ompi_info *hints;
    OMPI_TRY(ompi_comm_clear_result(comm_dist_graph, "comm_dist_graph"));
    OMPI_REQUIRE_INTRA(parent);
    return ompi_info_resolve(info, &hints);
}

/* The edges on one side of a rank, or all that it names. */
struct ends {
    int degree;
    const int *ranks, *weights;
};

static int weight_at(const struct ends *ends, int index)
{
    return ends->weights == MPI_UNWEIGHTED ? 1 : ends->weights[index];
}

static void copy_ends(const struct ends *ends, int ranks[], int *weights)
{
    for (int i = 0; i < ends->degree; i++) {
        ranks[i] = ends->ranks[i];
        weights[i] = weight_at(ends, i);
    }
}

int ompi_dist_graph_create_adjacent(MPI_Comm comm_old, int indegree, const int sources[],
                                    const int *sourceweights, int outdegree,
                                    const int destinations[], const int *destweights, MPI_Info info,
                                    int reorder, MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    const struct ends in = {indegree, sources, sourceweights};
    const struct ends out = {outdegree, destinations, destweights};
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm_old, "comm_old", &parent));
    OMPI_TRY(check_parent(parent, info, comm_dist_graph));
    OMPI_TRY(check_ends(parent, in.degree, in.ranks, in.weights));
    OMPI_TRY(check_ends(parent, out.degree, out.ranks, out.weights));
    struct ompi_topology *graph = allocate(
        in.degree, out.degree, in.weights != MPI_UNWEIGHTED && out.weights != MPI_UNWEIGHTED);
    if (graph) {
        copy_ends(&in, graph->sources, graph->distributed.source_weights);
        copy_ends(&out, graph->destinations, graph->distributed.destination_weights);
    }
    return ompi_topology_install(parent, parent->peers, graph, comm_dist_graph);
}

/* Any rank may name any edge, so each is sent to both of its ends. */

struct edge_end {
    int32_t is_incoming, peer, weight;
};

/* Ends of edges, ordered by the rank that they go to or come from. */
struct edge_buffer {
    size_t *counts;
    struct opal_buffer *blocks;
    struct edge_end *edge_ends;
    size_t total;
};

struct edge_list {
    int n;
    const int *sources, *degrees;
    struct ends destinations;
};

/* Makes room for as many as `counts` says, and leaves each block empty at its start. */
static bool lay_out(struct edge_buffer *buffer, size_t size)
{
    for (size_t rank = 0; rank < size; rank++)
        buffer->total += buffer->counts[rank];
    buffer->edge_ends = calloc(buffer->total + 1, sizeof *buffer->edge_ends);
    buffer->blocks = calloc(size, sizeof *buffer->blocks);
    if (!buffer->edge_ends || !buffer->blocks)
        return false;
    for (size_t rank = 0, at = 0; rank < size; at += buffer->counts[rank++])
        buffer->blocks[rank].base = buffer->edge_ends + at;
    return true;
}

/* Before lay_out this only counts. */
static void append(struct edge_buffer *buffer, int to, struct edge_end edge_end)
{
    if (to == MPI_PROC_NULL)
        return;
    if (!buffer->blocks) {
        buffer->counts[to]++;
        return;
    }
    struct opal_buffer *block = &buffer->blocks[to];
    ((struct edge_end *)block->base)[block->bytes / sizeof edge_end] = edge_end;
    block->bytes += sizeof edge_end;
}

static void append_edges(struct edge_buffer *buffer, const struct edge_list *list)
{
    for (int i = 0, edge = 0; i < list->n; i++) {
        for (const int end = edge + list->degrees[i]; edge < end; edge++) {
            const int from = list->sources[i], to = list->destinations.ranks[edge];
            const int weight = weight_at(&list->destinations, edge);
            append(buffer, from, (struct edge_end){false, to, weight});
            append(buffer, to, (struct edge_end){true, from, weight});
        }
    }
}

static int exchange_edges(struct pml_team *team, const struct edge_list *list,
                          struct edge_buffer *out, struct edge_buffer *in)
{
    const size_t word = sizeof *out->counts;
    out->counts = calloc((size_t)team->size, word);
    in->counts = calloc((size_t)team->size, word);
    if (!out->counts || !in->counts)
        return ompi_no_memory();
    append_edges(out, list);
    const struct coll_args counts = {
        .kind = COLL_ALLTOALL,
        .send = {.first = opal_buffer_of_bytes(out->counts, word), .stride = (ptrdiff_t)word},
        .recv = {.first = opal_buffer_of_bytes(in->counts, word), .stride = (ptrdiff_t)word}};
    OMPI_TRY(ompi_error_of(coll_run(team, &counts)));

    if (!lay_out(out, (unsigned)team->size) || !lay_out(in, (unsigned)team->size))
        return ompi_no_memory();
    append_edges(out, list);
    for (int rank = 0; rank < team->size; rank++)
        in->blocks[rank].bytes = in->counts[rank] * sizeof(struct edge_end);
    const struct coll_args edge_ends = {
        .kind = COLL_ALLTOALLV, .send.blocks = out->blocks, .recv.blocks = in->blocks};
    return ompi_error_of(coll_run(team, &edge_ends));
}

static struct ompi_topology *graph_of(const struct edge_buffer *in, bool is_weighted)
{
    int indegree = 0;
    if (in->total > INT_MAX)
        return NULL;
    for (size_t i = 0; i < in->total; i++)
        indegree += in->edge_ends[i].is_incoming != 0;
    struct ompi_topology *graph = allocate(indegree, (int)in->total - indegree, is_weighted);
    for (size_t i = 0, sources = 0, destinations = 0; graph && i < in->total; i++) {
        const struct edge_end *edge_end = &in->edge_ends[i];
        if (edge_end->is_incoming) {
            graph->sources[sources] = edge_end->peer;
            graph->distributed.source_weights[sources++] = edge_end->weight;
        } else {
            graph->destinations[destinations] = edge_end->peer;
            graph->distributed.destination_weights[destinations++] = edge_end->weight;
        }
    }
    return graph;
}

static void free_buffer(struct edge_buffer *buffer)
{
    free(buffer->counts);
    free(buffer->blocks);
    free(buffer->edge_ends);
}

int ompi_dist_graph_create(MPI_Comm comm_old, int n, const int sources[], const int degrees[],
                           const int destinations[], const int *weights, MPI_Info info, int reorder,
                           MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct edge_list list = {n, sources, degrees, {0, destinations, weights}};
    struct ends *ends = &list.destinations;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm_old, "comm_old", &parent));
    OMPI_TRY(check_parent(parent, info, comm_dist_graph));
    OMPI_TRY(check_ends(parent, list.n, list.sources, MPI_UNWEIGHTED));
    OMPI_REQUIRE_ARRAY(degrees, list.n);
    for (int i = 0; i < list.n; i++) {
        OMPI_REQUIRE_BELOW(degrees[i], INT_MAX - ends->degree, MPI_ERR_ARG);
        ends->degree += degrees[i];
    }
    OMPI_TRY(check_ends(parent, ends->degree, ends->ranks, ends->weights));

    struct edge_buffer out = {0}, in = {0};
    int error = exchange_edges(parent->team, &list, &out, &in);
    if (!error)
        error = ompi_topology_install(
            parent, parent->peers, graph_of(&in, ends->weights != MPI_UNWEIGHTED), comm_dist_graph);
    free_buffer(&out);
    free_buffer(&in);
    return error;
}

/* Queries */

int ompi_dist_graph_neighbors_count(MPI_Comm comm, int *indegree, int *outdegree, int *weighted)
{
    const struct ompi_topology *graph;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_DIST_GRAPH, &graph));
    OMPI_REQUIRE_POINTER(indegree);
    OMPI_REQUIRE_POINTER(outdegree);
    OMPI_REQUIRE_POINTER(weighted);
    *indegree = graph->indegree;
    *outdegree = graph->outdegree;
    *weighted = graph->distributed.is_weighted;
    return MPI_SUCCESS;
}

static int give_weights(const struct ompi_topology *graph, int *to, int limit, const int *from,
                        int count)
{
    if (!graph->distributed.is_weighted || to == MPI_UNWEIGHTED || to == MPI_WEIGHTS_EMPTY)
        return MPI_SUCCESS;
    return ompi_give_ints(to, limit, from, count, "the array for the weights");
}

int ompi_dist_graph_neighbors(MPI_Comm comm, int maxindegree, int sources[], int *sourceweights,
                              int maxoutdegree, int destinations[], int *destweights)
{
    const struct ompi_topology *graph;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_DIST_GRAPH, &graph));
    OMPI_TRY(ompi_give_ints(sources, maxindegree, graph->sources, graph->indegree, "sources"));
    OMPI_TRY(ompi_give_ints(destinations, maxoutdegree, graph->destinations, graph->outdegree,
                            "destinations"));
    OMPI_TRY(give_weights(graph, sourceweights, maxindegree, graph->distributed.source_weights,
                          graph->indegree));
    return give_weights(graph, destweights, maxoutdegree, graph->distributed.destination_weights,
                        graph->outdegree);
}
