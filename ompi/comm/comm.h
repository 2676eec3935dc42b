/* A communicator: a team of the engine's, and what MPI hangs on it. The members from `team` to
 * `topology` are constant; the rest needs the lock. */
#ifndef OMPI_COMM_COMM_H
#define OMPI_COMM_COMM_H

#include "mca/team/team.h"
#include "ompi/core/attribute.h"
#include "ompi/core/info.h"
#include "ompi/core/object.h"

/* One allocation, shared by a communicator's duplicates. */
struct ompi_topology {
    unsigned references;
    int kind;       /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    int rank, size; /* as in its communicators */

    /* This rank's neighbours, in the order of the neighbourhood collectives. A Cartesian topology
     * has two per dimension, the lower first, which may be MPI_PROC_NULL or the same rank. */
    int indegree, outdegree;
    int *sources, *destinations;
    int mean_degree; /* as in struct coll_neighbors */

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
    struct pml_team *team; /* NULL until an MPI_Comm_idup is done; the rest is there before */
    struct pml_group *group, *targets; /* retained; as in the team */
    int rank;
    int peers;                      /* how many ranks a message can name: the remote size */
    struct ompi_topology *topology; /* NULL without one */
    struct ompi_attributes attributes;
    struct ompi_info hints;
    struct ompi_send_buffer *send_buffer; /* NULL unless one is attached */
    struct opal_list pairings; /* of partitioned receives, in the order of their init calls */
    MPI_Session session;       /* that it derives from, or MPI_SESSION_NULL */
    bool is_in_collective;     /* a blocking one; kept only under MPI_THREAD_MULTIPLE */
    uint16_t label;            /* the profile's number for `name`; 0 until it has one */
    char name[MPI_MAX_OBJECT_NAME];
};

/* `name` is the argument's, for the error. */
OPAL_INLINE int ompi_comm_resolve(MPI_Comm handle, const char *name, struct ompi_comm **comm)
{
    *comm = ompi_handle_find(OMPI_COMM, handle);
    return ompi_handle_check(*comm, OMPI_COMM, handle, name, MPI_ERR_COMM);
}

/* For a call that needs no team: also takes the result of an MPI_Comm_idup that is not done. */
OPAL_INLINE int ompi_comm_resolve_local(MPI_Comm handle, const char *name, struct ompi_comm **comm)
{
    *comm = (struct ompi_comm *)ompi_object_find(OMPI_COMM, handle);
    return ompi_handle_check(*comm, OMPI_COMM, handle, name, MPI_ERR_COMM);
}

static inline bool ompi_comm_is_inter(const struct ompi_comm *comm)
{
    return comm->targets != comm->group;
}

#define OMPI_REQUIRE_INTRA(communicator)                          \
    OMPI_REQUIRE(!ompi_comm_is_inter(communicator), MPI_ERR_COMM, \
                 "the communicator must not be an intercommunicator")

#define OMPI_REQUIRE_INTER(communicator)                         \
    OMPI_REQUIRE(ompi_comm_is_inter(communicator), MPI_ERR_COMM, \
                 "the communicator must be an intercommunicator")

/* For a constructor's result, which stays MPI_COMM_NULL if the call fails. */
static inline int ompi_comm_clear_result(MPI_Comm *result, const char *name)
{
    OMPI_REQUIRE(result, MPI_ERR_ARG, "%s is NULL", name);
    *result = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* Makes a communicator of `team`, whose reference it takes, with the error handler and the session
 * of `parent`, if there is one. No team gives MPI_COMM_NULL, and NULL in `*comm`, which is
 * optional. */
int ompi_comm_of_team(struct pml_team *team, const struct ompi_comm *parent, MPI_Comm *handle,
                      struct ompi_comm **comm);

/* The same for a part of `parent`; a negative colour stays out. Collective. */
int ompi_comm_of_color(const struct ompi_comm *parent, int color, int key, MPI_Comm *handle,
                       struct ompi_comm **comm);

/* The two steps of making one, for a team that comes later and has the members of `model`. */
int ompi_comm_allocate(const struct ompi_comm *parent, const struct pml_team *model,
                       MPI_Comm predefined, struct ompi_comm **comm);
void ompi_comm_adopt(struct ompi_comm *comm, struct pml_team *team);

/* Takes the hints that a communicator knows from `info`. `comm` may be NULL. */
int ompi_comm_set_hints(struct ompi_comm *comm, const struct ompi_info *info);

static inline struct ompi_attribute_owner ompi_comm_attributes(struct ompi_comm *comm)
{
    return (struct ompi_attribute_owner){OMPI_COMM, comm->object.handle, &comm->attributes};
}

/* MPI_COMM_WORLD and MPI_COMM_SELF. Closing runs their attributes' callbacks first. */
int ompi_world_open(void);
int ompi_world_close(void);

#endif
