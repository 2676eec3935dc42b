/* `interrupt ROUNDS` has one rank revoke a communicator in the middle of a long call, and reuse its
 * buffers at once. The others may be mapping or copying those. A call that succeeds must have the
 * right data, and nothing may write to a buffer after its call has ended. */
#include <mpi-ext.h>

#include "test/mpi/seeded.h"

enum { COUNT = 1 << 17, POISON = -1000, KINDS = 6 };

static int *in, *out;

static void fill(int *buffer, int value)
{
    for (int i = 0; i < COUNT; i++)
        buffer[i] = value;
}

/* Every rank gives only ones. Returns what each of the first `*count` results should be. */
static int start(int kind, MPI_Comm comm, MPI_Request requests[2], int *count)
{
    const int each = COUNT / ranks;
    *count = each * ranks;
    switch (kind) {
    case 0:
        MPI_Iallreduce(in, out, *count, MPI_INT, MPI_SUM, comm, requests);
        return ranks;
    case 1:
        MPI_Ireduce_scatter_block(in, out, *count = each, MPI_INT, MPI_SUM, comm, requests);
        return ranks;
    case 2:
        MPI_Ialltoall(in, each, MPI_INT, out, each, MPI_INT, comm, requests);
        return 1;
    case 3:
        MPI_Iallgather(in, each, MPI_INT, out, each, MPI_INT, comm, requests);
        return 1;
    case 4:
        MPI_Ibcast(me == 0 ? in : out, *count, MPI_INT, 0, comm, requests);
        *count *= me != 0;
        return 1;
    default:
        MPI_Irecv(out, *count, MPI_INT, (me + 1) % ranks, 0, comm, &requests[0]);
        MPI_Isend(in, *count, MPI_INT, (me + ranks - 1) % ranks, 0, comm, &requests[1]);
        return 1;
    }
}

/* Gives whether this rank's call has succeeded. */
static bool run_round(int round)
{
    MPI_Comm comm;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int count, is_done = false;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Iallreduce(&me, &count, 1, MPI_INT, MPI_SUM, comm, requests); /* so that coll/sm attaches */
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    fill(in, 1);
    MPI_Barrier(WORLD);

    const int expected = start(round % KINDS, comm, requests, &count);
    if (me == round / KINDS % ranks) {
        for (int polls = round * 7 % 23; polls > 0 && !is_done; polls--)
            MPI_Request_get_status(requests[0], &is_done, MPI_STATUS_IGNORE);
        MPIX_Comm_revoke(comm);
    }
    const int error = MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    fill(in, POISON);
    CHECK(!error || class_of(error) == MPIX_ERR_REVOKED);
    for (int i = 0; i < count && !error; i++)
        CHECK(out[i] == expected);
    fill(out, POISON);

    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++)
        CHECK(out[i] == POISON);
    MPI_Comm_free(&comm);
    return !error;
}

int main(int argc, char **argv)
{
    static int own[2 * COUNT];
    int *mapped, successes = 0;
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    const int rounds = (int)strtol(argv[1], NULL, 10);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    return_errors();
    MPI_Alloc_mem(sizeof own, MPI_INFO_NULL, &mapped);
    for (int round = 0; round < rounds; round++) {
        in = round < rounds / 2 ? mapped : own;
        out = in + COUNT;
        successes += run_round(round);
    }
    printf("%d of %d calls were interrupted\n", rounds - successes, rounds);
    MPI_Free_mem(mapped);
    return MPI_Finalize();
}
