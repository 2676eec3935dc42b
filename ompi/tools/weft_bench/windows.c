/* Passive-target epochs on a created window whose owner is busy. Rank 1 computes, and calls MPI
 * once a millisecond; rank 0 locks it, makes one access and unlocks it. */
#include "ompi/tools/weft_bench/bench.h"

#include <stdint.h>

enum { ORIGIN, TARGET };
enum trait { ON_ALLOC_MEM = 1, FETCHES_AND_ADDS = 2, IS_RARE = 4 };
enum { WARM_UP_EPOCHS = 3, FEWEST_EPOCHS = 20 };

static const double call_period = 1e-3;

/* Long enough for a library to go back to sleep, and out of step with the target's calls. */
static const double rare_pause = 2.37e-3;

static void be_busy(void)
{
    MPI_Request end;
    MPI_Irecv(NULL, 0, MPI_BYTE, ORIGIN, 0, MPI_COMM_WORLD, &end);
    for (int is_over = 0; !is_over; MPI_Test(&end, &is_over, MPI_STATUS_IGNORE))
        compute(call_period);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Test */

/* `number` counts the epochs before this one. Gives the seconds that it took. */
static double run_epoch(struct trial *trial, MPI_Win window, int number)
{
    const unsigned traits = trial->benchmark->traits;
    const int64_t one = 1;
    int64_t old = number;
    if (traits & IS_RARE)
        compute(rare_pause);
    const double start = now();
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    if (traits & FETCHES_AND_ADDS)
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, TARGET, 0, MPI_SUM, window);
    else
        MPI_Get(trial->receive, trial->size, MPI_BYTE, TARGET, 0, trial->size, MPI_BYTE, window);
    MPI_Win_unlock(TARGET, window);
    const double seconds = now() - start;
    if (old != number)
        trial_fail(trial, "wrong old value", (size_t)number);
    return seconds;
}

static bool is_enough(const struct method *method, int epochs, double seconds)
{
    if (method->iterations || method->validate)
        return epochs > 0 && epochs >= method->iterations;
    return epochs >= FEWEST_EPOCHS && seconds >= method->seconds;
}

static double mean_epoch(struct trial *trial, MPI_Win window)
{
    for (int i = 0; i < WARM_UP_EPOCHS; i++)
        run_epoch(trial, window, i);
    int epochs = 0;
    double seconds = 0;
    for (const double start = now(); !is_enough(trial->method, epochs, now() - start); epochs++)
        seconds += run_epoch(trial, window, WARM_UP_EPOCHS + epochs);
    MPI_Send(NULL, 0, MPI_BYTE, TARGET, 0, MPI_COMM_WORLD);
    pattern_verify(trial, trial->receive, trial->receive_bytes, pattern_seed(trial, TARGET, 0));
    untouched_verify(trial, (char *)trial->receive + trial->receive_bytes, 1);
    return seconds / epochs;
}

static double measure(struct trial *trial)
{
    const unsigned traits = trial->benchmark->traits;
    const size_t size = (size_t)trial->size;
    const size_t exposed = traits & FETCHES_AND_ADDS ? sizeof(int64_t) : size;
    trial_allocate(trial, exposed, size);
    ((unsigned char *)trial->receive)[size] = UNTOUCHED;
    void *memory = trial->send;
    if (traits & ON_ALLOC_MEM)
        MPI_Alloc_mem((MPI_Aint)exposed, MPI_INFO_NULL, &memory);
    pattern_fill(memory, size, pattern_seed(trial, trial->rank, 0));

    MPI_Win window;
    MPI_Win_create(memory, (MPI_Aint)exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = trial->rank == ORIGIN ? mean_epoch(trial, window) : 0;
    if (trial->rank == TARGET)
        be_busy();
    MPI_Win_free(&window);
    if (traits & ON_ALLOC_MEM)
        MPI_Free_mem(memory);
    return seconds * 1e6;
}

#define BUSY(name_, traits_) \
    .name = name_, .group = "windows", .traits = traits_, .in_pairs = true, .measure = measure

const struct benchmark window_benchmarks[] = {
    {BUSY("lock_get", 0), .element = 1, .sizes = "64k"},
    {BUSY("lock_get_alloc_mem", ON_ALLOC_MEM), .element = 1, .sizes = "64k"},
    {BUSY("lock_fetch", FETCHES_AND_ADDS)},
    {BUSY("lock_fetch_rare", FETCHES_AND_ADDS | IS_RARE)},
    {0},
};
