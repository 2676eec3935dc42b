/* What the three kinds of topology share. Ranks are never reordered. Making one needs the lock;
 * reading one does not. */
#ifndef OMPI_TOPO_TOPOLOGY_H
#define OMPI_TOPO_TOPOLOGY_H

#include "ompi/comm/comm.h"

/* With room for the neighbours, and for `extra` more ints, which start at `*rest`. NULL without
 * memory. */
struct ompi_topology *ompi_topology_allocate(int kind, int indegree, int outdegree, size_t extra,
                                             int **rest);

/* Collective: makes the communicator of the parent's first `size` ranks, and hands it `topology`,
 * or frees that. The others stay out and need none. */
int ompi_topology_install(const struct ompi_comm *parent, int size, struct ompi_topology *topology,
                          MPI_Comm *newcomm);

/* The same for those who give the same colour, which takes an allgather. */
int ompi_topology_install_by_color(const struct ompi_comm *parent, int color,
                                   struct ompi_topology *topology, MPI_Comm *newcomm);

/* The rank in a topology of `size` nodes, or MPI_UNDEFINED. */
int ompi_topology_map(const struct ompi_comm *comm, int size, int *newrank);

/* Copies the first `limit` of `count` values; `name` is the argument `to`. */
int ompi_give_ints(int *to, int limit, const int *from, int count, const char *name);

/* The topology of the argument `comm`, which must be of that kind. */
int ompi_topology_resolve(MPI_Comm comm, int kind, const struct ompi_topology **topology);

#endif
