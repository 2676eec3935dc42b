/* What --check must find, on three ranks; and in `correct`, what it must let pass. */
#include "test/mpi/seeded.h"

static int ints[64], more[64];
static float floats[64];

static void roots(void)
{
    MPI_Bcast(ints, 1, MPI_INT, me == 2, WORLD); /* roots */
}

static void operations(void)
{
    MPI_Allreduce(ints, more, 1, MPI_INT, me ? MPI_SUM : MPI_MAX, WORLD); /* operations */
}

static void sizes(void)
{
    MPI_Allreduce(ints, more, me ? 4 : 3, MPI_INT, MPI_SUM, WORLD); /* sizes */
}

static void calls(void)
{
    if (me == 0)
        MPI_Barrier(WORLD);
    else
        MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
}

static void types(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "halo %s");
    MPI_Gather(ints, 2, me == 1 ? MPI_FLOAT : MPI_INT, more, 2, MPI_INT, 0, copy); /* types */
}

static void one_block(void)
{
    const int counts[] = {1, 2, 3}, at[] = {0, 8, 16};
    MPI_Scatterv(ints, counts, at, MPI_INT, more, me == 2 ? 4 : me + 1, MPI_INT, 0, WORLD);
}

static void nonblocking(void)
{
    MPI_Request request;
    MPI_Ireduce(ints, more, 1, MPI_INT, MPI_SUM, me == 2, WORLD, &request); /* nonblocking */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static MPI_Comm make_line(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &ranks, &(int){0}, 0, &line);
    return line;
}

static void neighbors(void)
{
    MPI_Neighbor_allgather(ints, me == 2 ? 1 : 2, MPI_INT, more, 2, MPI_INT, make_line());
}

/* Rank 0 is on one side. */
static MPI_Comm make_bridge(void)
{
    MPI_Comm side, bridge;
    MPI_Comm_split(WORLD, me > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, me == 0, 0, &bridge);
    MPI_Comm_free(&side);
    return bridge;
}

static void remote_roots(void)
{
    MPI_Bcast(ints, 1, MPI_INT, me == 0 ? 1 : me == 1 ? MPI_ROOT : MPI_PROC_NULL, make_bridge());
}

static void posted(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (me == 1)
        MPI_Irecv(floats, 8, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request); /* posted */
    MPI_Barrier(WORLD);
    if (me == 0)
        MPI_Send(ints, 4, MPI_INT, 1, 5, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void unexpected(void)
{
    enum { COUNT = 1 << 18 };
    MPI_Message message;
    void *bytes = allocate(COUNT * sizeof(double));
    if (me == 0)
        MPI_Send(bytes, COUNT, MPI_DOUBLE, 1, 5, WORLD);
    if (me == 1 && !MPI_Mprobe(0, 5, WORLD, &message, MPI_STATUS_IGNORE))
        MPI_Mrecv(bytes, COUNT, MPI_LONG, &message, MPI_STATUS_IGNORE); /* unexpected */
    free(bytes);
}

static MPI_Datatype make_struct(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                           &type);
    MPI_Type_commit(&type);
    return type;
}

static void persistent(void)
{
    MPI_Request request;
    MPI_Datatype type = me ? make_struct(MPI_INT, MPI_FLOAT) : make_struct(MPI_FLOAT, MPI_INT);
    if (me == 0)
        MPI_Send_init(ints, 2, type, 1, 5, WORLD, &request);
    else
        MPI_Recv_init(ints, 2, type, me == 1 ? 0 : MPI_PROC_NULL, 5, WORLD, &request); /* again */
    MPI_Type_free(&type);
    MPI_Startall(1, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void one_sided(void)
{
    MPI_Win window;
    MPI_Win_create(floats, sizeof floats, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(ints, 2, MPI_INT, 0, 0, 2, MPI_FLOAT, window); /* put */
}

static void leaks(void)
{
    MPI_Request request;
    MPI_Comm comm;
    MPI_Group group;
    MPI_Info info;
    make_struct(MPI_INT, MPI_INT);
    MPI_Comm_dup(WORLD, &comm); /* comm */
    MPI_Comm_group(comm, &group);
    MPI_Info_create(&info);
    for (int i = 0; i < 2 && me > 0; i++)
        MPI_Isend(ints, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request); /* request */
}

static int free_comm(MPI_Comm self, int key, void *value, void *comm)
{
    (void)self, (void)key, (void)value;
    return MPI_Comm_free(comm);
}

static void correct_messages(void)
{
    MPI_Request requests[4];
    MPI_Datatype mixed = make_struct(MPI_INT, MPI_FLOAT), strided;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    const int next = (me + 1) % ranks, before = (me + ranks - 1) % ranks;
    /* Messages that differ only in their types, which are waited for in another order. */
    MPI_Isend(ints, 2, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Isend(floats, 2, MPI_FLOAT, next, 0, WORLD, &requests[1]);
    MPI_Irecv(more, 3, strided, before, 0, WORLD, &requests[2]);
    MPI_Irecv(floats + 8, 9, MPI_FLOAT, MPI_ANY_SOURCE, 0, WORLD, &requests[3]);
    for (int i = 3; i >= 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Sendrecv(ints, 1, MPI_INT, next, 1, more, 1, mixed, before, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(ints, 2, mixed, next, 1, more, 64, MPI_PACKED, before, 1, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(ints, 1, MPI_2INT, next, 1, more, 2, MPI_INT32_T, before, 1, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&mixed);
    MPI_Type_free(&strided);
}

static void correct(void)
{
    static MPI_Comm kept;
    int key;
    correct_messages();
    MPI_Comm line = make_line(), bridge = make_bridge();
    MPI_Neighbor_alltoall(ints, 2, MPI_INT, more, 2, MPI_INT, line);
    MPI_Bcast(ints, 1, MPI_INT, me == 0 ? 1 : me == 2 ? MPI_ROOT : MPI_PROC_NULL, bridge);
    MPI_Allgather(ints, me ? 1 : 2, MPI_INT, more, me ? 2 : 1, MPI_INT, bridge);
    MPI_Comm_free(&line);
    MPI_Comm_free(&bridge);
    /* As a library frees its communicator. */
    MPI_Comm_dup(WORLD, &kept);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_comm, &key, &kept);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"roots", roots},
                                             {"operations", operations},
                                             {"sizes", sizes},
                                             {"calls", calls},
                                             {"types", types},
                                             {"one_block", one_block},
                                             {"nonblocking", nonblocking},
                                             {"neighbors", neighbors},
                                             {"remote_roots", remote_roots},
                                             {"posted", posted},
                                             {"unexpected", unexpected},
                                             {"persistent", persistent},
                                             {"one_sided", one_sided},
                                             {"leaks", leaks},
                                             {"correct", correct},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
