/* A communicator: a team of the engine's, and what MPI hangs on it. `team`, `peers` and `topology`
 * are constant; the rest needs the lock. */
#ifndef OMPI_COMM_COMM_H
#define OMPI_COMM_COMM_H

#include "ompi/core/attribute.h"
#include "ompi/core/info.h"
#include "ompi/core/object.h"

/* One allocation, shared by a communicator's duplicates. */
struct ompi_topology {
    unsigned references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */

    /* This rank's neighbours, in the order of the neighbourhood collectives. A Cartesian topology
     * has two per dimension, the lower first, which may be MPI_PROC_NULL or the same rank. */
    int indegree, outdegree;
    int *sources, *destinations;

    union {
        struct {
            int ndims;
            int *dims, *periods;
        } cart;
        struct {
            int nnodes;
            int *index, *edges;
        } graph;
        struct {
            bool is_weighted;
            int *source_weights, *destination_weights;
        } distributed;
    };
    int storage[];
};

struct ompi_comm {
    struct ompi_object object;
    struct pml_team *team;
    int peers;                      /* how many ranks a message can name: the remote size */
    struct ompi_topology *topology; /* NULL without one */
    struct ompi_attributes attributes;
    struct ompi_info hints;
    struct ompi_send_buffer *send_buffer; /* NULL unless one is attached */
    struct ompi_object *session;          /* retained; NULL in the world model */
    char name[MPI_MAX_OBJECT_NAME];
};

/* Declares `variable`, or returns MPI_ERR_COMM. */
#define OMPI_RESOLVE_COMM(variable, handle) \
    OMPI_RESOLVE(struct ompi_comm, variable, OMPI_COMM, handle, MPI_ERR_COMM)

#define OMPI_REQUIRE_INTRA(communicator)                                 \
    OMPI_REQUIRE(!pml_team_is_inter((communicator)->team), MPI_ERR_COMM, \
                 "the communicator must not be an intercommunicator")

#endif
