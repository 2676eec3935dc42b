/* For contrib/bench/instructions: rank 0 makes 8-byte calls that never have to wait, and has
 * callgrind count only those of the kind in argv[1]. */
#include <mpi.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 300, CALLS = 60, PAUSE_US = 3000 };

static const char *counted;
static int rank, iteration;

static bool begin(const char *kind)
{
    const bool counts = iteration >= WARM_UP && strcmp(kind, counted) == 0;
    if (counts)
        CALLGRIND_TOGGLE_COLLECT;
    return counts;
}

/* Each call gets a file of its own. */
static void end(bool counts)
{
    if (counts) {
        CALLGRIND_TOGGLE_COLLECT;
        CALLGRIND_DUMP_STATS;
    }
}

/* Lets the other rank get there first. */
static void lag(void)
{
    if (rank == 0 && iteration >= WARM_UP)
        usleep(PAUSE_US);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    counted = argv[1];
    double value = 1, result;
    for (iteration = 0; iteration < WARM_UP + CALLS; iteration++) {
        end(begin("nothing"));
        if (strcmp(counted, "allreduce") == 0) {
            lag();
            const bool counts = begin("allreduce");
            MPI_Allreduce(&value, &result, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            end(counts);
            continue;
        }
        bool counts = begin("send");
        MPI_Send(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        end(counts);
        lag();
        counts = begin("receive");
        MPI_Recv(&result, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        end(counts);
    }
    MPI_Finalize();
    return 0;
}
