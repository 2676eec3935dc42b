/* A job that keeps its size. The survivors spawn a replacement for each dead rank, which takes that
 * rank's number and gets the state from them.
 *
 *     mpicc replace.c -o replace && mpirun --with-ft ulfm -n 4 ./replace
 */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10, ATTEMPTS = 5 };

static struct {
    int size, step, total;
} state;
static int rank = -1; /* which a replacement has yet to learn */

static bool all_agree(MPI_Comm comm, bool is_good)
{
    int flag = is_good;
    if (!is_good)
        MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag;
}

static void discard(MPI_Comm *comm)
{
    if (*comm != MPI_COMM_NULL)
        MPI_Comm_free(comm);
}

/* The survivors come first in `merged`. The replacements take the vacant numbers in their order. */
static int renumber(MPI_Comm merged, MPI_Comm *whole)
{
    int place, error = MPI_Bcast(&state, sizeof state, MPI_BYTE, 0, merged);
    if (error)
        return error;
    MPI_Comm_rank(merged, &place);
    int *is_taken = calloc((size_t)state.size, sizeof *is_taken), number = rank;
    if (!is_taken)
        return MPI_ERR_NO_MEM;
    if (rank >= 0)
        is_taken[rank] = 1;
    error = MPI_Allreduce(MPI_IN_PLACE, is_taken, state.size, MPI_INT, MPI_MAX, merged);
    for (int i = state.size - 1, vacancy = state.size; rank < 0 && i >= 0; i--)
        if (!is_taken[i] && --vacancy == place)
            number = i;
    free(is_taken);
    return error ? error : MPI_Comm_split(merged, 0, number, whole);
}

/* Both sides of the spawn call this. It gives MPI_COMM_NULL on all if one of them dies meanwhile.
 */
static MPI_Comm unite(MPI_Comm inter)
{
    MPI_Comm merged = MPI_COMM_NULL, whole = MPI_COMM_NULL;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    const bool is_good = MPI_Intercomm_merge(inter, rank < 0, &merged) == MPI_SUCCESS &&
                         renumber(merged, &whole) == MPI_SUCCESS;
    /* An agreement on an intercommunicator gives the other side's flags, so it takes two. */
    if (!all_agree(inter, all_agree(inter, is_good) && is_good))
        discard(&whole);
    discard(&merged);
    discard(&inter);
    return whole;
}

static MPI_Comm repair(MPI_Comm broken, const char *program)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        MPI_Comm survivors, inter;
        int size;
        MPIX_Comm_shrink(broken, &survivors);
        MPI_Comm_size(survivors, &size);
        if (size == state.size)
            return survivors;
        const int error = MPI_Comm_spawn(program, MPI_ARGV_NULL, state.size - size, MPI_INFO_NULL,
                                         0, survivors, &inter, MPI_ERRCODES_IGNORE);
        const bool has_children = all_agree(survivors, error == MPI_SUCCESS);
        discard(&survivors);
        if (!has_children) {
            discard(&inter);
            continue;
        }
        MPI_Comm whole = unite(inter);
        if (whole != MPI_COMM_NULL)
            return whole;
    }
    fprintf(stderr, "the dead ranks cannot be replaced\n");
    MPI_Abort(broken, 1);
    return MPI_COMM_NULL;
}

int main(int argc, char **argv)
{
    MPI_Comm comm, parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parent);
    const bool is_original = parent == MPI_COMM_NULL;
    if (is_original) {
        MPI_Comm_size(MPI_COMM_WORLD, &state.size);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        comm = repair(MPI_COMM_WORLD, argv[0]);
    } else if ((comm = unite(parent)) == MPI_COMM_NULL) {
        return MPI_Finalize(); /* the survivors will try again */
    }
    MPI_Comm_rank(comm, &rank);

    while (state.step < STEPS) {
        if (is_original && rank < 2 && state.step == 3 + 3 * rank)
            raise(SIGKILL);

        int sum;
        if (all_agree(comm, MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS)) {
            state.total += sum;
            state.step++;
        } else {
            MPI_Comm whole = repair(comm, argv[0]);
            discard(&comm);
            comm = whole;
        }
    }

    printf("rank %d of %d, %s, has the total %d\n", rank, state.size,
           is_original ? "an original" : "a replacement", state.total);
    discard(&comm);
    return MPI_Finalize();
}
