/* Graph topologies, of which every rank knows all. */
#include "ompi/topo/topology.h"

/* Where the edges of `node` start, and so where those of the node before it end. */
static int first_edge(const int index[], int node)
{
    return node > 0 ? index[node - 1] : 0;
}

static int check_graph(const struct ompi_comm *comm, int nnodes, const int index[],
                       const int edges[])
{
    OMPI_REQUIRE_INTRA(comm);
    OMPI_REQUIRE_BELOW(nnodes, comm->peers + 1, MPI_ERR_ARG);
    OMPI_REQUIRE_ARRAY(index, nnodes);
    for (int i = 0; i < nnodes; i++)
        OMPI_REQUIRE(index[i] >= first_edge(index, i), MPI_ERR_ARG,
                     "index[%d] is %d; the index must not fall", i, index[i]);
    const int nedges = first_edge(index, nnodes);
    OMPI_REQUIRE_ARRAY(edges, nedges);
    for (int i = 0; i < nedges; i++)
        OMPI_REQUIRE_BELOW(edges[i], nnodes, MPI_ERR_ARG);
    return MPI_SUCCESS;
}

static struct ompi_topology *make_graph(int nnodes, const int index[], const int edges[], int rank)
{
    const int nedges = first_edge(index, nnodes), first = first_edge(index, rank);
    const int degree = index[rank] - first;
    int *rest;
    struct ompi_topology *graph =
        ompi_topology_allocate(MPI_GRAPH, 0, 0, (size_t)nnodes + (size_t)nedges, &rest);
    if (!graph)
        return NULL;
    graph->graph.nnodes = nnodes;
    graph->graph.index = rest;
    graph->graph.edges = rest + nnodes;
    for (int i = 0; i < nnodes; i++)
        graph->graph.index[i] = index[i];
    for (int i = 0; i < nedges; i++)
        graph->graph.edges[i] = edges[i];
    graph->sources = graph->destinations = graph->graph.edges + first;
    graph->indegree = graph->outdegree = degree;
    return graph;
}

int ompi_graph_create(MPI_Comm comm_old, int nnodes, const int index[], const int edges[],
                      int reorder, MPI_Comm *comm_graph)
{
    (void)reorder;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm_old, "comm_old", &parent));
    OMPI_TRY(ompi_comm_clear_result(comm_graph, "comm_graph"));
    OMPI_TRY(check_graph(parent, nnodes, index, edges));
    const int rank = parent->team->rank;
    if (rank >= nnodes)
        return ompi_topology_install(parent, nnodes, NULL, comm_graph);
    return ompi_topology_install(parent, nnodes, make_graph(nnodes, index, edges, rank),
                                 comm_graph);
}

int ompi_graph_map(MPI_Comm comm, int nnodes, const int index[], const int edges[], int *newrank)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_TRY(check_graph(object, nnodes, index, edges));
    return ompi_topology_map(object, nnodes, newrank);
}

int ompi_graphdims_get(MPI_Comm comm, int *nnodes, int *nedges)
{
    const struct ompi_topology *topology;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_GRAPH, &topology));
    OMPI_REQUIRE_POINTER(nnodes);
    OMPI_REQUIRE_POINTER(nedges);
    *nnodes = topology->graph.nnodes;
    *nedges = first_edge(topology->graph.index, topology->graph.nnodes);
    return MPI_SUCCESS;
}

int ompi_graph_get(MPI_Comm comm, int maxindex, int maxedges, int index[], int edges[])
{
    const struct ompi_topology *topology;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_GRAPH, &topology));
    const int nnodes = topology->graph.nnodes;
    OMPI_TRY(ompi_give_ints(index, maxindex, topology->graph.index, nnodes, "index"));
    return ompi_give_ints(edges, maxedges, topology->graph.edges,
                          first_edge(topology->graph.index, nnodes), "edges");
}

static int neighbors_of(MPI_Comm comm, int rank, int *nneighbors, int maxneighbors, int neighbors[])
{
    const struct ompi_topology *topology;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_GRAPH, &topology));
    OMPI_REQUIRE_BELOW(rank, topology->graph.nnodes, MPI_ERR_RANK);
    OMPI_REQUIRE_POINTER(nneighbors);
    const int first = first_edge(topology->graph.index, rank);
    *nneighbors = topology->graph.index[rank] - first;
    return ompi_give_ints(neighbors, maxneighbors, topology->graph.edges + first, *nneighbors,
                          "neighbors");
}

int ompi_graph_neighbors_count(MPI_Comm comm, int rank, int *nneighbors)
{
    return neighbors_of(comm, rank, nneighbors, 0, NULL);
}

int ompi_graph_neighbors(MPI_Comm comm, int rank, int maxneighbors, int neighbors[])
{
    return neighbors_of(comm, rank, &(int){0}, maxneighbors, neighbors);
}
