#include "ompi/topo/topology.h"

#include <stdlib.h>

#include "mca/coll/coll.h"

struct ompi_topology *ompi_topology_allocate(int kind, int indegree, int outdegree, size_t extra,
                                             int **rest)
{
    const size_t ints = (size_t)indegree + (size_t)outdegree + extra;
    struct ompi_topology *topology = calloc(1, sizeof *topology + ints * sizeof(int));
    if (!topology)
        return NULL;
    topology->references = 1;
    topology->kind = kind;
    topology->indegree = indegree;
    topology->outdegree = outdegree;
    topology->sources = topology->storage;
    topology->destinations = topology->sources + indegree;
    *rest = topology->destinations + outdegree;
    return topology;
}

static int find_mean_degree(struct ompi_topology *topology, struct pml_team *team)
{
    if (topology->kind != MPI_CART && !team->is_on_one_host) {
        int64_t edges = topology->outdegree;
        OMPI_TRY(ompi_error_of(coll_allreduce_in_place(team, &edges, 1, OPAL_INT64, OPAL_SUM)));
        topology->mean_degree = (int)(edges / team->size);
    }
    return MPI_SUCCESS;
}

static void give_or_free(struct ompi_topology *topology, struct ompi_comm *comm)
{
    if (!comm || !topology) {
        free(topology);
        return;
    }
    topology->rank = comm->rank;
    topology->size = comm->peers;
    comm->topology = topology;
}

static weft_status team_of_first(struct pml_team *parent, int size, struct pml_team **team)
{
    if (size == parent->size)
        return team_dup(parent, team);
    if (parent->rank >= size)
        return team_subset(parent, NULL, team);
    struct pml_group *first = pml_group_slice(parent->group, 0, 1, size);
    if (!first) {
        coll_abort_for_memory(parent->size);
        return WEFT_ERR_NO_MEMORY;
    }
    const weft_status status = team_subset(parent, first, team);
    pml_group_release(first);
    return status;
}

static int lacks_memory(const struct ompi_comm *parent)
{
    coll_abort_for_memory(parent->peers);
    return ompi_no_memory();
}

int ompi_topology_install(const struct ompi_comm *parent, int size, struct ompi_topology *topology,
                          MPI_Comm *newcomm)
{
    struct pml_team *team;
    struct ompi_comm *comm = NULL;
    if (parent->rank < size && !topology)
        return lacks_memory(parent);
    int error = ompi_error_of(team_of_first(parent->team, size, &team));
    if (!error && team && (error = find_mean_degree(topology, team)))
        coll_team_release(team);
    if (!error)
        error = ompi_comm_of_team(team, parent, newcomm, &comm);
    give_or_free(topology, comm);
    return error;
}

int ompi_topology_install_by_color(const struct ompi_comm *parent, int color,
                                   struct ompi_topology *topology, MPI_Comm *newcomm)
{
    struct ompi_comm *comm = NULL;
    if (!topology)
        return lacks_memory(parent);
    const int error = ompi_comm_of_color(parent, color, 0, newcomm, &comm);
    give_or_free(topology, comm);
    return error;
}

int ompi_topology_resolve(MPI_Comm comm, int kind, const struct ompi_topology **topology)
{
    static const char *const names[] = {"MPI_CART", "MPI_GRAPH", "MPI_DIST_GRAPH"};
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    *topology = object->topology;
    OMPI_REQUIRE(*topology && (*topology)->kind == kind, MPI_ERR_TOPOLOGY,
                 "comm has no topology of the kind %s", names[kind - MPI_CART]);
    return MPI_SUCCESS;
}

int ompi_topology_map(const struct ompi_comm *comm, int size, int *newrank)
{
    OMPI_REQUIRE_POINTER(newrank);
    *newrank = comm->rank < size ? comm->rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int ompi_give_ints(int *to, int limit, const int *from, int count, const char *name)
{
    OMPI_REQUIRE(limit >= 0, MPI_ERR_ARG, "the length of %s is %d; it must not be negative", name,
                 limit);
    OMPI_REQUIRE(to || limit == 0 || count == 0, MPI_ERR_ARG, "%s is NULL", name);
    for (int i = 0; i < limit && i < count; i++)
        to[i] = from[i];
    return MPI_SUCCESS;
}

int ompi_topo_test(MPI_Comm comm, int *status)
{
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_REQUIRE_POINTER(status);
    *status = object->topology ? object->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}
