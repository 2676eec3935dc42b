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

static int check_parent(const struct ompi_comm *parent, MPI_Info info, MPI_Comm *newcomm)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_NEW_COMM(newcomm);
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

static int create_adjacent(MPI_Comm comm_old, struct ends in, struct ends out, MPI_Info info,
                           MPI_Comm *newcomm)
{
    OMPI_RESOLVE_COMM(parent, comm_old);
    OMPI_TRY(check_parent(parent, info, newcomm));
    OMPI_TRY(check_ends(parent, in.degree, in.ranks, in.weights));
    OMPI_TRY(check_ends(parent, out.degree, out.ranks, out.weights));
    struct ompi_topology *graph = allocate(
        in.degree, out.degree, in.weights != MPI_UNWEIGHTED && out.weights != MPI_UNWEIGHTED);
    if (graph) {
        copy_ends(&in, graph->sources, graph->distributed.source_weights);
        copy_ends(&out, graph->destinations, graph->distributed.destination_weights);
    }
    return ompi_topology_install(parent, 0, graph, newcomm);
}

/* Any rank may name any edge, so each is mailed to both of its ends. */

struct notice {
    int32_t is_incoming, peer, weight;
};

/* Notices, ordered by the rank that they go to or come from. */
struct mailbag {
    size_t *counts;
    struct opal_buffer *blocks;
    struct notice *notices;
    size_t total;
};

struct edge_list {
    int n;
    const int *sources, *degrees;
    struct ends destinations;
};

/* Makes room for as many as `counts` says, and leaves each block empty at its start. */
static bool lay_out(struct mailbag *bag, size_t size)
{
    for (size_t rank = 0; rank < size; rank++)
        bag->total += bag->counts[rank];
    bag->notices = calloc(bag->total + 1, sizeof *bag->notices);
    bag->blocks = calloc(size, sizeof *bag->blocks);
    if (!bag->notices || !bag->blocks)
        return false;
    for (size_t rank = 0, at = 0; rank < size; at += bag->counts[rank++])
        bag->blocks[rank].base = bag->notices + at;
    return true;
}

/* Before lay_out this only counts. */
static void post(struct mailbag *bag, int to, struct notice notice)
{
    if (to == MPI_PROC_NULL)
        return;
    if (!bag->blocks) {
        bag->counts[to]++;
        return;
    }
    struct opal_buffer *block = &bag->blocks[to];
    ((struct notice *)block->base)[block->bytes / sizeof notice] = notice;
    block->bytes += sizeof notice;
}

static void post_edges(struct mailbag *bag, const struct edge_list *list)
{
    for (int i = 0, edge = 0; i < list->n; i++) {
        for (const int end = edge + list->degrees[i]; edge < end; edge++) {
            const int from = list->sources[i], to = list->destinations.ranks[edge];
            const int weight = weight_at(&list->destinations, edge);
            post(bag, from, (struct notice){false, to, weight});
            post(bag, to, (struct notice){true, from, weight});
        }
    }
}

static int deliver(struct pml_team *team, const struct edge_list *list, struct mailbag *out,
                   struct mailbag *in)
{
    const size_t word = sizeof *out->counts;
    out->counts = calloc((size_t)team->size, word);
    in->counts = calloc((size_t)team->size, word);
    if (!out->counts || !in->counts)
        return ompi_no_memory();
    post_edges(out, list);
    const struct coll_args counts = {
        .kind = COLL_ALLTOALL,
        .send = {.first = opal_buffer_of_bytes(out->counts, word), .stride = (ptrdiff_t)word},
        .recv = {.first = opal_buffer_of_bytes(in->counts, word), .stride = (ptrdiff_t)word}};
    OMPI_TRY(ompi_error_of(coll_run(team, &counts)));

    if (!lay_out(out, (unsigned)team->size) || !lay_out(in, (unsigned)team->size))
        return ompi_no_memory();
    post_edges(out, list);
    for (int rank = 0; rank < team->size; rank++)
        in->blocks[rank].bytes = in->counts[rank] * sizeof(struct notice);
    const struct coll_args notices = {
        .kind = COLL_ALLTOALLV, .send.blocks = out->blocks, .recv.blocks = in->blocks};
    return ompi_error_of(coll_run(team, &notices));
}

static struct ompi_topology *graph_of(const struct mailbag *in, bool is_weighted)
{
    int indegree = 0;
    if (in->total > INT_MAX)
        return NULL;
    for (size_t i = 0; i < in->total; i++)
        indegree += in->notices[i].is_incoming != 0;
    struct ompi_topology *graph = allocate(indegree, (int)in->total - indegree, is_weighted);
    for (size_t i = 0, sources = 0, destinations = 0; graph && i < in->total; i++) {
        const struct notice *notice = &in->notices[i];
        if (notice->is_incoming) {
            graph->sources[sources] = notice->peer;
            graph->distributed.source_weights[sources++] = notice->weight;
        } else {
            graph->destinations[destinations] = notice->peer;
            graph->distributed.destination_weights[destinations++] = notice->weight;
        }
    }
    return graph;
}

static void empty_bag(struct mailbag *bag)
{
    free(bag->counts);
    free(bag->blocks);
    free(bag->notices);
}

static int create(MPI_Comm comm_old, struct edge_list list, MPI_Info info, MPI_Comm *newcomm)
{
    struct ends *ends = &list.destinations;
    const int *degrees = list.degrees;
    OMPI_RESOLVE_COMM(parent, comm_old);
    OMPI_TRY(check_parent(parent, info, newcomm));
    OMPI_TRY(check_ends(parent, list.n, list.sources, MPI_UNWEIGHTED));
    OMPI_REQUIRE_ARRAY(degrees, list.n);
    for (int i = 0; i < list.n; i++) {
        OMPI_REQUIRE_BELOW(degrees[i], INT_MAX - ends->degree, MPI_ERR_ARG);
        ends->degree += degrees[i];
    }
    OMPI_TRY(check_ends(parent, ends->degree, ends->ranks, ends->weights));

    struct mailbag out = {0}, in = {0};
    int error = deliver(parent->team, &list, &out, &in);
    if (!error)
        error = ompi_topology_install(parent, 0, graph_of(&in, ends->weights != MPI_UNWEIGHTED),
                                      newcomm);
    empty_bag(&out);
    empty_bag(&in);
    return error;
}

/* Queries */

static int count_neighbors(MPI_Comm comm, int *indegree, int *outdegree, int *weighted)
{
    OMPI_RESOLVE_TOPOLOGY(graph, comm, MPI_DIST_GRAPH);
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

static int list_neighbors(MPI_Comm comm, int maxindegree, int sources[], int *sourceweights,
                          int maxoutdegree, int destinations[], int *destweights)
{
    OMPI_RESOLVE_TOPOLOGY(graph, comm, MPI_DIST_GRAPH);
    OMPI_TRY(ompi_give_ints(sources, maxindegree, graph->sources, graph->indegree, "sources"));
    OMPI_TRY(ompi_give_ints(destinations, maxoutdegree, graph->destinations, graph->outdegree,
                            "destinations"));
    OMPI_TRY(give_weights(graph, sourceweights, maxindegree, graph->distributed.source_weights,
                          graph->indegree));
    return give_weights(graph, destweights, maxoutdegree, graph->distributed.destination_weights,
                        graph->outdegree);
}

OMPI_CALL(Dist_graph_create_adjacent,
          (MPI_Comm comm, int indegree, const int sources[], const int *sourceweights,
           int outdegree, const int destinations[], const int *destweights, MPI_Info info,
           int reorder, MPI_Comm *newcomm),
          comm,
          ((void)reorder,
           create_adjacent(comm, (struct ends){indegree, sources, sourceweights},
                           (struct ends){outdegree, destinations, destweights}, info, newcomm)));
OMPI_CALL(Dist_graph_create,
          (MPI_Comm comm, int n, const int sources[], const int degrees[], const int destinations[],
           const int *weights, MPI_Info info, int reorder, MPI_Comm *newcomm),
          comm,
          ((void)reorder,
           create(comm, (struct edge_list){n, sources, degrees, {0, destinations, weights}}, info,
                  newcomm)));
OMPI_UNLOCKED_CALL(Dist_graph_neighbors_count,
                   (MPI_Comm comm, int *indegree, int *outdegree, int *weighted), comm,
                   count_neighbors(comm, indegree, outdegree, weighted));
OMPI_UNLOCKED_CALL(Dist_graph_neighbors,
                   (MPI_Comm comm, int maxindegree, int sources[], int *sourceweights,
                    int maxoutdegree, int destinations[], int *destweights),
                   comm,
                   list_neighbors(comm, maxindegree, sources, sourceweights, maxoutdegree,
                                  destinations, destweights));
