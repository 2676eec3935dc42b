/* The collectives that move data without combining it. */
#include "ompi/coll/call.h"

static const struct ompi_argument_names send_names = {"sendbuf", "sendcount", "sendtype"};
static const struct ompi_argument_names recv_names = {"recvbuf", "recvcount", "recvtype"};
static const struct ompi_argument_names sendv_names = {"sendbuf", "one of sendcounts", "sendtype"};
static const struct ompi_argument_names recvv_names = {"recvbuf", "one of recvcounts", "recvtype"};

/* The arguments that the v and w forms have in place of a count. */
struct vector {
    struct ompi_counts counts, displacements;
    bool has_types; /* and then displacements are in bytes */
    const MPI_Datatype *types;
};

/* What the user said about the data sent, or the data received. */
struct side {
    const void *base;
    MPI_Count count;
    MPI_Datatype type;
    const struct vector *vector; /* NULL in the plain forms */
};

#define PLAIN(base, count, type) ((struct side){base, count, type, NULL})
#define VECTOR(base, counts, displacements, type) \
    ((struct side){                               \
        base, 0, type,                            \
        &(struct vector){ompi_counts(counts), ompi_counts(displacements), false, NULL}})
#define TYPED(base, counts, displacements, types) \
    ((struct side){                               \
        base, 0, MPI_DATATYPE_NULL,               \
        &(struct vector){ompi_counts(counts), ompi_counts(displacements), true, types}})

OPAL_INLINE int describe_plain(struct coll_data *data, struct side side,
                               const struct ompi_argument_names *names)
{
    const struct opal_datatype *type = NULL;
    int error = ompi_datatype_check(side.count, side.type, &type);
    if (opal_likely(error == MPI_SUCCESS) && !ompi_address_is_valid(side.base, side.count, type))
        error = MPI_ERR_BUFFER;
    if (opal_unlikely(error != MPI_SUCCESS)) {
        ompi_collective_explain(error, names, side.base, side.count);
        return error;
    }
    data->first = opal_buffer_of(side.base, (size_t)side.count, type);
    data->stride = (ptrdiff_t)((size_t)side.count * (size_t)type->extent);
    data->blocks = NULL;
    return MPI_SUCCESS;
}

static int describe_block(struct opal_buffer *block, const struct side *side, size_t peer,
                          const struct ompi_argument_names *names)
{
    const struct vector *vector = side->vector;
    const MPI_Count count = ompi_count_at(vector->counts, peer);
    *block = opal_buffer_of_bytes(NULL, 0);
    /* Programs leave the type of an empty block null. */
    if (vector->has_types && count == 0)
        return MPI_SUCCESS;
    const struct opal_datatype *type = NULL;
    int error =
        ompi_datatype_check(count, vector->has_types ? vector->types[peer] : side->type, &type);
    if (error == MPI_SUCCESS) {
        const size_t unit = vector->has_types ? 1 : (size_t)type->extent;
        const void *base = opal_displace(
            side->base, (ptrdiff_t)((size_t)ompi_count_at(vector->displacements, peer) * unit));
        const bool is_absolute = side->base == MPI_BOTTOM && vector->has_types;
        if (ompi_address_is_valid(is_absolute ? base : side->base, count, type))
            *block = opal_buffer_of(base, (size_t)count, type);
        else
            error = MPI_ERR_BUFFER;
    }
    if (error != MPI_SUCCESS)
        ompi_collective_explain(error, names, side->base, count);
    return error;
}

static int describe_vector(struct ompi_collective *call, bool is_send, const struct side *side,
                           int peers)
{
    const struct vector *vector = side->vector;
    struct coll_data *data = is_send ? &call->args.send : &call->args.recv;
    *data = (struct coll_data){0};
    if (peers == 0)
        return MPI_SUCCESS;
    OMPI_REQUIRE(vector->counts.values && vector->displacements.values &&
                     (vector->types || !vector->has_types),
                 MPI_ERR_ARG, "an array of %s counts, displacements or types is NULL",
                 is_send ? "send" : "receive");
    struct opal_buffer *blocks = malloc((size_t)peers * sizeof *blocks);
    if (!blocks)
        return ompi_no_memory();
    call->arrays[is_send] = blocks;
    *(is_send ? &call->send_peers : &call->recv_peers) = peers;
    data->blocks = blocks;
    for (size_t peer = 0; peer < (size_t)peers; peer++)
        OMPI_TRY(describe_block(&blocks[peer], side, peer, is_send ? &sendv_names : &recvv_names));
    return MPI_SUCCESS;
}

OPAL_INLINE int describe_send(struct ompi_collective *call, struct side side, int peers)
{
    if (side.vector)
        return describe_vector(call, true, &(struct side){side.base, 0, side.type, side.vector},
                               peers);
    return describe_plain(&call->args.send, side, &send_names);
}

OPAL_INLINE int describe_recv(struct ompi_collective *call, struct side side, int peers)
{
    if (side.vector)
        return describe_vector(call, false, &(struct side){side.base, 0, side.type, side.vector},
                               peers);
    return describe_plain(&call->args.recv, side, &recv_names);
}

OPAL_INLINE bool are_same(struct opal_buffer a, struct opal_buffer b)
{
    return a.base == b.base && a.type == b.type && a.bytes > 0 && b.bytes > 0;
}

OPAL_INLINE bool is_intra(const struct ompi_collective *call)
{
    return !pml_team_is_inter(call->comm->team);
}

OPAL_INLINE struct opal_buffer own_block(const struct ompi_collective *call,
                                         const struct coll_data *data)
{
    return coll_block(data, call->comm->team->rank);
}

static inline int bcast(struct ompi_collective *call, struct side data, int root, MPI_Comm comm)
{
    static const struct ompi_argument_names names = {"buffer", "count", "datatype"};
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(call, COLL_BCAST, comm));
    OMPI_TRY(ompi_collective_root(call, root, &role));
    call->args.send = (struct coll_data){0};
    if (role.is_root || role.is_peer)
        return describe_plain(&call->args.recv, data, &names);
    call->args.recv = (struct coll_data){0};
    return MPI_SUCCESS;
}

/* The send side of a gather, once the receiving side is described. */
OPAL_INLINE int contribute(struct ompi_collective *call, struct side send, bool collects_too)
{
    struct coll_args *args = &call->args;
    if (collects_too && send.base == MPI_IN_PLACE) {
        args->in_place = true;
        args->send = (struct coll_data){.first = own_block(call, &args->recv)};
        return MPI_SUCCESS;
    }
    OMPI_TRY(describe_plain(&args->send, send, &send_names));
    OMPI_REQUIRE_APART(collects_too && are_same(args->send.first, own_block(call, &args->recv)));
    return MPI_SUCCESS;
}

static inline int gather(struct ompi_collective *call, struct side send, struct side recv, int root,
                         MPI_Comm comm)
{
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(call, recv.vector ? COLL_GATHERV : COLL_GATHER, comm));
    OMPI_TRY(ompi_collective_root(call, root, &role));
    call->args.send = call->args.recv = (struct coll_data){0};
    if (role.is_root)
        OMPI_TRY(describe_recv(call, recv, call->comm->peers));
    return role.is_peer ? contribute(call, send, role.is_root) : MPI_SUCCESS;
}

static inline int scatter(struct ompi_collective *call, struct side send, struct side recv,
                          int root, MPI_Comm comm)
{
    struct coll_args *args = &call->args;
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(call, send.vector ? COLL_SCATTERV : COLL_SCATTER, comm));
    OMPI_TRY(ompi_collective_root(call, root, &role));
    args->send = args->recv = (struct coll_data){0};
    if (role.is_root)
        OMPI_TRY(describe_send(call, send, call->comm->peers));
    if (!role.is_peer)
        return MPI_SUCCESS;
    if (role.is_root && recv.base == MPI_IN_PLACE) {
        args->in_place = true;
        args->recv.first = own_block(call, &args->send);
        return MPI_SUCCESS;
    }
    OMPI_TRY(describe_plain(&args->recv, recv, &recv_names));
    OMPI_REQUIRE_APART(role.is_root && are_same(args->recv.first, own_block(call, &args->send)));
    return MPI_SUCCESS;
}

static inline int allgather(struct ompi_collective *call, struct side send, struct side recv,
                            MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, recv.vector ? COLL_ALLGATHERV : COLL_ALLGATHER, comm));
    OMPI_TRY(describe_recv(call, recv, call->comm->peers));
    return contribute(call, send, is_intra(call));
}

/* In the v and w forms, one array may hold both what is sent and what is received. An own block
 * that is then where it belongs needs no copy. */
static int leave_own_block(struct ompi_collective *call)
{
    struct opal_buffer *received = call->arrays[false], *sent = call->arrays[true];
    const int rank = call->comm->rank;
    for (int peer = 0; peer < call->comm->peers; peer++)
        OMPI_REQUIRE_APART(peer == rank ? sent[peer].bytes > received[peer].bytes
                                        : are_same(sent[peer], received[peer]));
    sent[rank] = received[rank] = opal_buffer_of_bytes(NULL, 0);
    return MPI_SUCCESS;
}

static inline int alltoall(struct ompi_collective *call, struct side send, struct side recv,
                           MPI_Comm comm)
{
    struct coll_args *args = &call->args;
    OMPI_TRY(ompi_collective_on(call, recv.vector ? COLL_ALLTOALLV : COLL_ALLTOALL, comm));
    OMPI_TRY(describe_recv(call, recv, call->comm->peers));
    if (send.base == MPI_IN_PLACE && is_intra(call)) {
        args->in_place = true;
        args->send = args->recv;
        call->send_peers = call->comm->peers;
        return MPI_SUCCESS;
    }
    OMPI_TRY(describe_send(call, send, call->comm->peers));
    if (!is_intra(call) || !are_same(own_block(call, &args->send), own_block(call, &args->recv)))
        return MPI_SUCCESS;
    OMPI_REQUIRE_APART(!recv.vector);
    return leave_own_block(call);
}

static int neighbor_alltoall(struct ompi_collective *call, struct side send, struct side recv,
                             MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, COLL_NEIGHBOR, comm));
    const struct ompi_topology *topology = call->comm->topology;
    OMPI_REQUIRE(topology, MPI_ERR_TOPOLOGY, "the communicator has no topology");
    call->neighbors =
        (struct coll_neighbors){topology->indegree, topology->outdegree, topology->sources,
                                topology->destinations, topology->kind == MPI_CART};
    call->args.neighbors = &call->neighbors;
    /* Without neighbours, a program may well have no buffer. */
    if (topology->outdegree == 0 && send.count > 0)
        send.count = 0;
    if (topology->indegree == 0 && recv.count > 0)
        recv.count = 0;
    OMPI_TRY(describe_send(call, send, topology->outdegree));
    return describe_recv(call, recv, topology->indegree);
}

static int neighbor_allgather(struct ompi_collective *call, struct side send, struct side recv,
                              MPI_Comm comm)
{
    const int error = neighbor_alltoall(call, send, recv, comm);
    call->args.send.stride = 0;
    return error;
}

/* clang-format off */
#define SEND(Count) const void *sendbuf, Count sendcount, MPI_Datatype sendtype
#define RECV(Count) void *recvbuf, Count recvcount, MPI_Datatype recvtype
#define SENDV(Count, Disp) \
    const void *sendbuf, const Count sendcounts[], const Disp sdispls[], MPI_Datatype sendtype
#define RECVV(Count, Disp) \
    void *recvbuf, const Count recvcounts[], const Disp rdispls[], MPI_Datatype recvtype

#define BCAST(Count, Disp) void *buffer, Count count, MPI_Datatype datatype, int root, MPI_Comm comm
#define ROOTED(Count, Disp) SEND(Count), RECV(Count), int root, MPI_Comm comm
#define GATHERV(Count, Disp) SEND(Count), RECVV(Count, Disp), int root, MPI_Comm comm
#define SCATTERV(Count, Disp) SENDV(Count, Disp), RECV(Count), int root, MPI_Comm comm
#define ALL(Count, Disp) SEND(Count), RECV(Count), MPI_Comm comm
#define ALLGATHERV(Count, Disp) SEND(Count), RECVV(Count, Disp), MPI_Comm comm
#define ALLTOALLV(Count, Disp) SENDV(Count, Disp), RECVV(Count, Disp), MPI_Comm comm
#define ALLTOALLW(Count, Disp) \
    const void *sendbuf, const Count sendcounts[], const Disp sdispls[], \
    const MPI_Datatype sendtypes[], void *recvbuf, const Count recvcounts[], \
    const Disp rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm
#define NEIGHBOR_ALLTOALLW(Count, Disp) ALLTOALLW(Count, MPI_Aint)
/* clang-format on */

#define SENT PLAIN(sendbuf, sendcount, sendtype)
#define RECEIVED PLAIN(recvbuf, recvcount, recvtype)
#define SENT_V VECTOR(sendbuf, sendcounts, sdispls, sendtype)
#define RECEIVED_V VECTOR(recvbuf, recvcounts, rdispls, recvtype)
#define SENT_W TYPED(sendbuf, sendcounts, sdispls, sendtypes)
#define RECEIVED_W TYPED(recvbuf, recvcounts, rdispls, recvtypes)

OMPI_COLLECTIVE_FORMS(Barrier, Ibarrier, , ompi_collective_on(&call, COLL_BARRIER, comm),
                      MPI_Comm comm);
OMPI_COLLECTIVE(Bcast, Ibcast, BCAST, bcast(&call, PLAIN(buffer, count, datatype), root, comm));
OMPI_COLLECTIVE(Gather, Igather, ROOTED, gather(&call, SENT, RECEIVED, root, comm));
OMPI_COLLECTIVE(Gatherv, Igatherv, GATHERV, gather(&call, SENT, RECEIVED_V, root, comm));
OMPI_COLLECTIVE(Scatter, Iscatter, ROOTED, scatter(&call, SENT, RECEIVED, root, comm));
OMPI_COLLECTIVE(Scatterv, Iscatterv, SCATTERV, scatter(&call, SENT_V, RECEIVED, root, comm));
OMPI_COLLECTIVE(Allgather, Iallgather, ALL, allgather(&call, SENT, RECEIVED, comm));
OMPI_COLLECTIVE(Allgatherv, Iallgatherv, ALLGATHERV, allgather(&call, SENT, RECEIVED_V, comm));
OMPI_COLLECTIVE(Alltoall, Ialltoall, ALL, alltoall(&call, SENT, RECEIVED, comm));
OMPI_COLLECTIVE(Alltoallv, Ialltoallv, ALLTOALLV, alltoall(&call, SENT_V, RECEIVED_V, comm));
OMPI_COLLECTIVE(Alltoallw, Ialltoallw, ALLTOALLW, alltoall(&call, SENT_W, RECEIVED_W, comm));

OMPI_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, ALL,
                neighbor_allgather(&call, SENT, RECEIVED, comm));
OMPI_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, ALLGATHERV,
                neighbor_allgather(&call, SENT, RECEIVED_V, comm));
OMPI_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, ALL,
                neighbor_alltoall(&call, SENT, RECEIVED, comm));
OMPI_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, ALLTOALLV,
                neighbor_alltoall(&call, SENT_V, RECEIVED_V, comm));
OMPI_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOR_ALLTOALLW,
                neighbor_alltoall(&call, SENT_W, RECEIVED_W, comm));
