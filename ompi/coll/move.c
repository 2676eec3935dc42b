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

static inline struct side plain(const void *base, MPI_Count count, MPI_Datatype type)
{
    return (struct side){base, count, type, NULL};
}

static inline struct side varying(const void *base, const struct vector *vector, MPI_Datatype type)
{
    return (struct side){base, 0, type, vector};
}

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
    struct opal_buffer *blocks = call->few_blocks[is_send];
    if (peers > OMPI_FEW_BLOCKS)
        blocks = call->arrays[is_send] = malloc((size_t)peers * sizeof *blocks);
    if (!blocks)
        return ompi_no_memory();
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

int ompi_barrier(MPI_Comm comm, const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(ompi_collective_on(&call, COLL_BARRIER, comm));
    return ompi_collective_run(&call, form);
}

int ompi_bcast(void *buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm,
               const struct ompi_form *form)
{
    static const struct ompi_argument_names names = {"buffer", "count", "datatype"};
    struct ompi_collective call;
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(&call, COLL_BCAST, comm));
    OMPI_TRY(ompi_collective_root(&call, root, &role));
    call.args.send = (struct coll_data){0};
    if (role.is_root || role.has_data)
        OMPI_TRY(describe_plain(&call.args.recv, plain(buffer, count, datatype), &names));
    else
        call.args.recv = (struct coll_data){0};
    return ompi_collective_run(&call, form);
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

OPAL_INLINE int gather(struct ompi_collective *call, struct side send, struct side recv, int root,
                       MPI_Comm comm)
{
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(call, recv.vector ? COLL_GATHERV : COLL_GATHER, comm));
    OMPI_TRY(ompi_collective_root(call, root, &role));
    call->args.send = call->args.recv = (struct coll_data){0};
    if (role.is_root)
        OMPI_TRY(describe_recv(call, recv, call->comm->peers));
    return role.has_data ? contribute(call, send, role.is_root) : MPI_SUCCESS;
}

int ompi_gather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(gather(&call, plain(sendbuf, sendcount, sendtype), plain(recvbuf, recvcount, recvtype),
                    root, comm));
    return ompi_collective_run(&call, form);
}

int ompi_gatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                 struct ompi_counts recvcounts, struct ompi_counts displs, MPI_Datatype recvtype,
                 int root, MPI_Comm comm, const struct ompi_form *form)
{
    const struct vector received = {recvcounts, displs, false, NULL};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = gather(&call, plain(sendbuf, sendcount, sendtype),
                             varying(recvbuf, &received, recvtype), root, comm);
    return ompi_collective_run_and_free(&call, error, form);
}

OPAL_INLINE int scatter(struct ompi_collective *call, struct side send, struct side recv, int root,
                        MPI_Comm comm)
{
    struct coll_args *args = &call->args;
    struct ompi_role role;
    OMPI_TRY(ompi_collective_on(call, send.vector ? COLL_SCATTERV : COLL_SCATTER, comm));
    OMPI_TRY(ompi_collective_root(call, root, &role));
    args->send = args->recv = (struct coll_data){0};
    if (role.is_root)
        OMPI_TRY(describe_send(call, send, call->comm->peers));
    if (!role.has_data)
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

int ompi_scatter(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                 MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                 const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(scatter(&call, plain(sendbuf, sendcount, sendtype),
                     plain(recvbuf, recvcount, recvtype), root, comm));
    return ompi_collective_run(&call, form);
}

int ompi_scatterv(const void *sendbuf, struct ompi_counts sendcounts, struct ompi_counts displs,
                  MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                  int root, MPI_Comm comm, const struct ompi_form *form)
{
    const struct vector sent = {sendcounts, displs, false, NULL};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = scatter(&call, varying(sendbuf, &sent, sendtype),
                              plain(recvbuf, recvcount, recvtype), root, comm);
    return ompi_collective_run_and_free(&call, error, form);
}

OPAL_INLINE int allgather(struct ompi_collective *call, struct side send, struct side recv,
                          MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, recv.vector ? COLL_ALLGATHERV : COLL_ALLGATHER, comm));
    OMPI_TRY(describe_recv(call, recv, call->comm->peers));
    return contribute(call, send, is_intra(call));
}

int ompi_allgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                   MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                   const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(allgather(&call, plain(sendbuf, sendcount, sendtype),
                       plain(recvbuf, recvcount, recvtype), comm));
    return ompi_collective_run(&call, form);
}

int ompi_allgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    struct ompi_counts recvcounts, struct ompi_counts displs, MPI_Datatype recvtype,
                    MPI_Comm comm, const struct ompi_form *form)
{
    const struct vector received = {recvcounts, displs, false, NULL};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = allgather(&call, plain(sendbuf, sendcount, sendtype),
                                varying(recvbuf, &received, recvtype), comm);
    return ompi_collective_run_and_free(&call, error, form);
}

/* In the v and w forms, one array may hold both what is sent and what is received. An own block
 * that is then where it belongs needs no copy. */
static int leave_own_block(struct ompi_collective *call)
{
    struct opal_buffer *received = (struct opal_buffer *)call->args.recv.blocks;
    struct opal_buffer *sent = (struct opal_buffer *)call->args.send.blocks;
    const int rank = call->comm->rank;
    for (int peer = 0; peer < call->comm->peers; peer++)
        OMPI_REQUIRE_APART(peer == rank ? sent[peer].bytes > received[peer].bytes
                                        : are_same(sent[peer], received[peer]));
    sent[rank] = received[rank] = opal_buffer_of_bytes(NULL, 0);
    return MPI_SUCCESS;
}

OPAL_INLINE int alltoall(struct ompi_collective *call, struct side send, struct side recv,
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

int ompi_alltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                  MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                  const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(alltoall(&call, plain(sendbuf, sendcount, sendtype),
                      plain(recvbuf, recvcount, recvtype), comm));
    return ompi_collective_run(&call, form);
}

int ompi_alltoallv(const void *sendbuf, struct ompi_counts sendcounts, struct ompi_counts sdispls,
                   MPI_Datatype sendtype, void *recvbuf, struct ompi_counts recvcounts,
                   struct ompi_counts rdispls, MPI_Datatype recvtype, MPI_Comm comm,
                   const struct ompi_form *form)
{
    const struct vector sent = {sendcounts, sdispls, false, NULL};
    const struct vector received = {recvcounts, rdispls, false, NULL};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = alltoall(&call, varying(sendbuf, &sent, sendtype),
                               varying(recvbuf, &received, recvtype), comm);
    return ompi_collective_run_and_free(&call, error, form);
}

int ompi_alltoallw(const void *sendbuf, struct ompi_counts sendcounts, struct ompi_counts sdispls,
                   const MPI_Datatype sendtypes[], void *recvbuf, struct ompi_counts recvcounts,
                   struct ompi_counts rdispls, const MPI_Datatype recvtypes[], MPI_Comm comm,
                   const struct ompi_form *form)
{
    const struct vector sent = {sendcounts, sdispls, true, sendtypes};
    const struct vector received = {recvcounts, rdispls, true, recvtypes};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = alltoall(&call, varying(sendbuf, &sent, MPI_DATATYPE_NULL),
                               varying(recvbuf, &received, MPI_DATATYPE_NULL), comm);
    return ompi_collective_run_and_free(&call, error, form);
}

static int neighbor_alltoall(struct ompi_collective *call, struct side send, struct side recv,
                             MPI_Comm comm)
{
    OMPI_TRY(ompi_collective_on(call, COLL_NEIGHBOR, comm));
    const struct ompi_topology *topology = call->comm->topology;
    OMPI_REQUIRE(topology, MPI_ERR_TOPOLOGY, "the communicator has no topology");
    call->neighbors = (struct coll_neighbors){topology->indegree,         topology->outdegree,
                                              topology->sources,          topology->destinations,
                                              topology->kind == MPI_CART, topology->mean_degree};
    call->args.neighbors = &call->neighbors;
    /* Without neighbours, a program may well have no buffer. */
    if (topology->outdegree == 0 && send.count > 0)
        send.count = 0;
    if (topology->indegree == 0 && recv.count > 0)
        recv.count = 0;
    OMPI_TRY(describe_send(call, send, topology->outdegree));
    return describe_recv(call, recv, topology->indegree);
}

int ompi_neighbor_alltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                           void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                           const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(neighbor_alltoall(&call, plain(sendbuf, sendcount, sendtype),
                               plain(recvbuf, recvcount, recvtype), comm));
    return ompi_collective_run(&call, form);
}

int ompi_neighbor_alltoallv(const void *sendbuf, struct ompi_counts sendcounts,
                            struct ompi_counts sdispls, MPI_Datatype sendtype, void *recvbuf,
                            struct ompi_counts recvcounts, struct ompi_counts rdispls,
                            MPI_Datatype recvtype, MPI_Comm comm, const struct ompi_form *form)
{
    const struct vector sent = {sendcounts, sdispls, false, NULL};
    const struct vector received = {recvcounts, rdispls, false, NULL};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = neighbor_alltoall(&call, varying(sendbuf, &sent, sendtype),
                                        varying(recvbuf, &received, recvtype), comm);
    return ompi_collective_run_and_free(&call, error, form);
}

int ompi_neighbor_alltoallw(const void *sendbuf, struct ompi_counts sendcounts,
                            const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf,
                            struct ompi_counts recvcounts, const MPI_Aint rdispls[],
                            const MPI_Datatype recvtypes[], MPI_Comm comm,
                            const struct ompi_form *form)
{
    const struct vector sent = {sendcounts, ompi_wide_counts(sdispls), true, sendtypes};
    const struct vector received = {recvcounts, ompi_wide_counts(rdispls), true, recvtypes};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = neighbor_alltoall(&call, varying(sendbuf, &sent, MPI_DATATYPE_NULL),
                                        varying(recvbuf, &received, MPI_DATATYPE_NULL), comm);
    return ompi_collective_run_and_free(&call, error, form);
}

static int neighbor_allgather(struct ompi_collective *call, struct side send, struct side recv,
                              MPI_Comm comm)
{
    const int error = neighbor_alltoall(call, send, recv, comm);
    call->args.send.stride = 0;
    return error;
}

int ompi_neighbor_allgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                            void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                            MPI_Comm comm, const struct ompi_form *form)
{
    struct ompi_collective call;
    OMPI_TRY(neighbor_allgather(&call, plain(sendbuf, sendcount, sendtype),
                                plain(recvbuf, recvcount, recvtype), comm));
    return ompi_collective_run(&call, form);
}

int ompi_neighbor_allgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                             void *recvbuf, struct ompi_counts recvcounts,
                             struct ompi_counts displs, MPI_Datatype recvtype, MPI_Comm comm,
                             const struct ompi_form *form)
{
    const struct vector received = {recvcounts, displs, false, NULL};
    struct ompi_collective call;
    ompi_collective_init(&call);
    const int error = neighbor_allgather(&call, plain(sendbuf, sendcount, sendtype),
                                         varying(recvbuf, &received, recvtype), comm);
    return ompi_collective_run_and_free(&call, error, form);
}
