/* Targets that make no call. Rank 0 is stopped, so that not even a thread of the library's can
 * help, or it computes; rank 1 works on its part meanwhile. */
#include <signal.h>

#include "test/mpi/away.h"
#include "test/mpi/windows.h"

enum { LONG = 20000, FLAG = CELLS - 1 };

/* Where each kind of element lies, after the LONG cells of the long accesses. */
enum { AT_INT64 = LONG, AT_DOUBLE = LONG + 2, AT_INT = LONG + 4, AT_GAPS = LONG + 6 };

static int sent[LONG], fetched[LONG];

static void put_and_get(const struct window *window)
{
    for (int count = 1; count <= LONG; count += LONG - 1) {
        const MPI_Aint at = place_of(window, 0, 0);
        for (int i = 0; i < count; i++)
            sent[i] = i + count;
        MPI_Put(sent, count, MPI_INT, 0, at, count, MPI_INT, window->win);
        MPI_Win_flush(0, window->win);
        MPI_Get(fetched, count, MPI_INT, 0, at, count, MPI_INT, window->win);
        MPI_Win_flush_local(0, window->win);
        CHECK(!memcmp(sent, fetched, count * sizeof *sent));
    }
}

static void do_atomics(const struct window *window)
{
    const MPI_Aint wide = place_of(window, 0, AT_INT64), narrow = place_of(window, 0, AT_INT);
    const MPI_Aint real = place_of(window, 0, AT_DOUBLE);
    const int64_t large = INT64_C(5) << 32;
    MPI_Win win = window->win;
    int64_t old_wide[4];
    int old_narrow[4];
    double old_real[2];
    for (int i = 0; i < 4; i++) {
        if (i == 0 || i == 3) {
            MPI_Fetch_and_op(&large, &old_wide[i], MPI_INT64_T, 0, wide, MPI_SUM, win);
            MPI_Fetch_and_op(&(int){5}, &old_narrow[i], MPI_INT, 0, narrow, MPI_SUM, win);
            MPI_Fetch_and_op(&(double){0.5 + i}, &old_real[i / 3], MPI_DOUBLE, 0, real, MPI_MAX,
                             win);
            MPI_Win_flush(0, win);
            continue;
        }
        /* Only the second finds what it expects. */
        const int64_t next_wide = -i, expected_wide = large + 2 - i;
        const int next_narrow = -i, expected_narrow = 7 - i;
        MPI_Compare_and_swap(&next_wide, &expected_wide, &old_wide[i], MPI_INT64_T, 0, wide, win);
        MPI_Compare_and_swap(&next_narrow, &expected_narrow, &old_narrow[i], MPI_INT, 0, narrow,
                             win);
        MPI_Win_flush(0, win);
    }
    CHECK(!memcmp(old_wide, (int64_t[]){0, large, large, -2}, sizeof old_wide));
    CHECK(!memcmp(old_narrow, (int[]){0, 5, 5, -2}, sizeof old_narrow));
    CHECK(old_real[0] == 0 && old_real[1] == 0.5);
}

/* After put_and_get. It leaves the first LONG cells as they were. */
static void accumulate_and_scatter(const struct window *window)
{
    const MPI_Aint at = place_of(window, 0, 0), gaps = place_of(window, 0, AT_GAPS);
    MPI_Win win = window->win;
    MPI_Request request;
    MPI_Datatype strided;
    MPI_Type_vector(LONG / 2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Raccumulate(sent, LONG, MPI_INT, 0, at, LONG, MPI_INT, MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    MPI_Rget_accumulate(sent, LONG, MPI_INT, fetched, LONG, MPI_INT, 0, at, LONG, MPI_INT,
                        MPI_REPLACE, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    for (int i = 0; i < LONG; i++)
        CHECK(fetched[i] == 2 * sent[i]);

    MPI_Put(sent, 1, strided, 0, gaps, 1, strided, win);
    MPI_Win_flush(0, win);
    MPI_Accumulate(sent, LONG / 2, MPI_INT, 0, gaps, 1, strided, MPI_SUM, win);
    MPI_Win_flush_all(win);
    MPI_Rget(fetched, LONG, MPI_INT, 0, gaps, LONG, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    for (int i = 0; i < LONG; i++)
        CHECK(fetched[i] == (i % 2 ? 0 : sent[i] + sent[i / 2]));
    MPI_Type_free(&strided);
}

/* An adapter does no longer accumulates, and in a dynamic window only locks. */
static bool is_adapter_only;

static bool has_accesses(const struct window *window)
{
    return !is_adapter_only || window->kind != DYNAMIC;
}

static void work(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    if (has_accesses(window))
        put_and_get(window);
    MPI_Win_unlock(0, window->win);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    if (!is_adapter_only)
        accumulate_and_scatter(window);
    MPI_Win_unlock(0, window->win);
    MPI_Win_lock_all(0, window->win);
    if (has_accesses(window))
        do_atomics(window);
    MPI_Win_unlock_all(window->win);
}

static void check_work(const struct window *window)
{
    int64_t wide;
    double real;
    MPI_Barrier(WORLD);
    if (me != 0 || !has_accesses(window))
        return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    memcpy(&wide, &window->cells[AT_INT64], sizeof wide);
    memcpy(&real, &window->cells[AT_DOUBLE], sizeof real);
    for (int i = 0; i < LONG; i++)
        CHECK(window->cells[i] == i + LONG);
    CHECK(wide == (INT64_C(5) << 32) - 2 && real == 3.5 && window->cells[AT_INT] == 3);
    MPI_Win_unlock(0, window->win);
}

static bool is_stopped(int pid)
{
    char path[32], line[512];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    return strrchr(line, ')')[2] == 'T';
}

/* Stopped in the middle of a wait, a target must not count as one that answers at once. */
static void work_on_stopped_waiter(const struct window *window)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (me == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (me == 1) {
        usleep(2000);
        CHECK(kill(pid, SIGSTOP) == 0);
        while (!is_stopped(pid))
            usleep(1000);
        usleep(1000);
        work(window);
        CHECK(kill(pid, SIGCONT) == 0);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    check_work(window);
}

static void work_on_stopped(const struct window *window)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
    if (me == 0) {
        MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
        CHECK(raise(SIGSTOP) == 0);
    } else if (me == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        while (!is_stopped(pid)) {
            MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
            usleep(1000);
        }
        work(window);
        CHECK(is_stopped(pid) && kill(pid, SIGCONT) == 0);
    }
    check_work(window);
}

/* An access with a request leaves without a further call. */
static void send_with_request(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    if (me == 1) {
        MPI_Request request;
        MPI_Raccumulate(&(int){1}, 1, MPI_INT, 0, place_of(window, 0, FLAG), 1, MPI_INT, MPI_SUM,
                        window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    } else if (me == 0) {
        while (((volatile int *)window->cells)[FLAG] != 1)
            MPI_Win_sync(window->win);
    }
    meet_outside();
    MPI_Win_unlock_all(window->win);
}

static void work_on_computing(const struct window *window)
{
    MPI_Barrier(WORLD);
    meet_outside();
    if (me == 1)
        work(window);
    meet_outside();
    check_work(window);
}

/* On two ranks. The target has posted, and waits only when the origin has completed. */
static void start_on_computing(const struct window *window)
{
    MPI_Group all, other;
    MPI_Win_get_group(window->win, &all);
    MPI_Group_incl(all, 1, (int[]){!me}, &other);
    if (me == 0) {
        window->cells[LONG] = 7;
        MPI_Win_post(other, 0, window->win);
        meet_outside();
        meet_outside();
        MPI_Win_wait(window->win);
        CHECK(window->cells[LONG - 1] == 8 && window->cells[LONG + 1] == 8);
    } else if (me == 1) {
        sent[LONG - 1] = 8;
        meet_outside();
        MPI_Win_start(other, 0, window->win);
        MPI_Put(sent, LONG, MPI_INT, 0, place_of(window, 0, 0), LONG, MPI_INT, window->win);
        MPI_Get(fetched, 1, MPI_INT, 0, place_of(window, 0, LONG), 1, MPI_INT, window->win);
        MPI_Accumulate(&sent[LONG - 1], 1, MPI_INT, 0, place_of(window, 0, LONG + 1), 1, MPI_INT,
                       MPI_SUM, window->win);
        MPI_Win_complete(window->win);
        CHECK(fetched[0] == 7);
        meet_outside();
    }
    MPI_Group_free(&other);
    MPI_Group_free(&all);
}

/* The target's stand-in has to hear of an unlock, and pass the lock on. */
static void contend_on_computing(const struct window *window)
{
    const MPI_Aint at = place_of(window, 0, 0);
    MPI_Barrier(WORLD);
    if (me == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    meet_outside();
    for (int step = 0, count; step < 5 && me > 0; step++) {
        if (step > 0 || me > 1)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Get(&count, 1, MPI_INT, 0, at, 1, MPI_INT, window->win);
        MPI_Win_flush(0, window->win);
        usleep(2000);
        count++;
        MPI_Put(&count, 1, MPI_INT, 0, at, 1, MPI_INT, window->win);
        MPI_Win_unlock(0, window->win);
    }
    meet_outside();
    MPI_Barrier(WORLD);
    CHECK(me != 0 || window->cells[0] == 5 * (ranks - 1));
}

ON_EACH_KIND(contend_on_computing)
ON_EACH_KIND(work_on_stopped)
ON_EACH_KIND(work_on_stopped_waiter)
ON_EACH_KIND(work_on_computing)
ON_EACH_KIND(start_on_computing)
ON_EACH_KIND(send_with_request)

static void adapter_works_on_stopped(void)
{
    is_adapter_only = true;
    work_on_stopped_on_each();
    is_adapter_only = false;
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"stopped", work_on_stopped_on_each},
                                             {"stopped_waiter", work_on_stopped_waiter_on_each},
                                             {"adapter", adapter_works_on_stopped},
                                             {"computing", work_on_computing_on_each},
                                             {"contended", contend_on_computing_on_each},
                                             {"posted", start_on_computing_on_each},
                                             {"request", send_with_request_on_each},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
