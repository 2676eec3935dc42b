/* Passive targets: locks exclude, every one is granted in the end, and polling serves others. */
#include <unistd.h>

#include "test/mpi/windows.h"

/* Writers keep two cells equal, though not in one step; readers must never see them differ. */
static void exclude(const struct window *window)
{
    const int target = ranks - 1;
    for (int step = 0; step < 2 * STEPS; step++) {
        int pair[2];
        if (step % 4 == 3)
            MPI_Win_lock_all(0, window->win);
        else
            MPI_Win_lock(step % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window->win);
        MPI_Get(pair, 2, MPI_INT, target, place_of(window, target, 0), 2, MPI_INT, window->win);
        MPI_Win_flush(target, window->win);
        CHECK(pair[0] == pair[1]);
        for (int i = 0; i < 2 && step % 2 == 0; i++) {
            pair[i]++;
            MPI_Put(&pair[i], 1, MPI_INT, target, place_of(window, target, i), 1, MPI_INT,
                    window->win);
            MPI_Win_flush_all(window->win);
        }
        if (step % 4 == 3)
            MPI_Win_unlock_all(window->win);
        else
            MPI_Win_unlock(target, window->win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(me != target || window->cells[1] == ranks * STEPS);
}

static void serve_for(double seconds)
{
    for (const double start = MPI_Wtime(); MPI_Wtime() - start < seconds;)
        MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void write_under_lock(const struct window *window, int target, int value)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    MPI_Put(&value, 1, MPI_INT, target, place_of(window, target, 0), 1, MPI_INT, window->win);
    MPI_Win_unlock(target, window->win);
}

static int read_cell(const struct window *window, int target)
{
    int value;
    MPI_Get(&value, 1, MPI_INT, target, place_of(window, target, 0), 1, MPI_INT, window->win);
    MPI_Win_flush(target, window->win);
    return value;
}

static int read_under_lock(const struct window *window, int target)
{
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
    const int value = read_cell(window, target);
    MPI_Win_unlock(target, window->win);
    return value;
}

/* Ranks 0 and 1 hold a shared lock each, ranks 2 and 3 queue as writers, and then each reader wants
 * the other's too. The pause only makes that order likely. */
static void cross_readers(const struct window *window)
{
    if (me < 2)
        MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window->win);
    MPI_Barrier(WORLD);
    if (me < 2) {
        serve_for(0.05);
        const int seen = read_under_lock(window, !me);
        CHECK((seen == 0 || seen == 7) && read_cell(window, me) == 0);
        MPI_Win_unlock(me, window->win);
    } else if (me < 4) {
        write_under_lock(window, me - 2, 7);
    }
    MPI_Barrier(WORLD);
    CHECK(window->cells[0] == (me < 2 ? 7 : 0));
}

/* The same with one lock: its holder waits for a message from a reader that holds nothing. */
static void pass_writer(const struct window *window)
{
    if (me == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    MPI_Barrier(WORLD);
    if (me == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock(0, window->win);
    } else if (me == 1) {
        serve_for(0.05);
        for (int i = 0; i < STEPS; i++)
            CHECK(read_under_lock(window, 0) == 0);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    } else if (me == 2) {
        write_under_lock(window, 0, 7);
    }
}

/* A lock on all ranks that has not been granted must not keep a writer from its second lock. */
static void back_off(const struct window *window)
{
    if (me == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 3, 0, window->win);
    MPI_Barrier(WORLD);
    if (me == 0) {
        MPI_Win_lock_all(0, window->win);
        read_cell(window, 3);
        CHECK(read_cell(window, 2) == 7);
        MPI_Win_unlock_all(window->win);
    } else if (me == 1) {
        serve_for(0.05);
        write_under_lock(window, 2, 7);
        MPI_Win_unlock(3, window->win);
    }
}

/* The readers hold the lock nearly all the time, and each for longer than a writer's first turn. */
static void outlast_readers(const struct window *window)
{
    for (int seen = me == 0; !seen;) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
        serve_for(0.003 * me);
        seen = read_cell(window, 0);
        MPI_Win_unlock(0, window->win);
    }
    if (me == 0) {
        serve_for(0.02);
        write_under_lock(window, 0, 7);
    }
}

enum poll {
    BY_GET,
    BY_STRIDED_GET,
    BY_RGET,
    BY_FETCH,
    BY_SWAP,
    BY_FLUSH,
    BY_SYNC,
    BY_LOCK,
    BY_FENCE,
    BY_EPOCH,
    POLLS
};

static void poll_once(enum poll how, MPI_Win win, MPI_Datatype strided)
{
    int values[2] = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    if (how == BY_GET || how == BY_STRIDED_GET)
        MPI_Get(values, 2, MPI_INT, 0, 0, how == BY_GET ? 2 : 1, how == BY_GET ? MPI_INT : strided,
                win);
    if (how == BY_RGET) {
        MPI_Rget(values, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    }
    if (how == BY_FETCH)
        MPI_Fetch_and_op(NULL, values, MPI_INT, 0, 0, MPI_NO_OP, win);
    if (how == BY_SWAP)
        MPI_Compare_and_swap(&(int){0}, &(int){0}, values, MPI_INT, 0, 0, win);
    if (how == BY_FLUSH)
        MPI_Win_flush_local_all(win);
    if (how == BY_SYNC)
        MPI_Win_sync(win);
    if (how == BY_LOCK) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Win_unlock(0, win);
    }
    if (how == BY_FENCE)
        MPI_Win_fence(0, win);
    if (how == BY_EPOCH) {
        MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
        MPI_Win_test(win, values);
    }
}

/* Rank 0 calls nothing but one kind of poll, on a window of its own, until rank 1's put has come
 * through another window. */
static void serve_while_polling(const struct window *window)
{
    static int created[3];
    MPI_Datatype strided;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Win own[2];
    MPI_Win_create(created, sizeof created, sizeof(int), MPI_INFO_NULL, MPI_COMM_SELF, &own[0]);
    MPI_Win_allocate(sizeof created, sizeof(int), MPI_INFO_NULL, MPI_COMM_SELF, &(void *){0},
                     &own[1]);
    for (int round = 0; round < 2 * POLLS; round++) {
        const enum poll how = round / 2;
        MPI_Win win = own[round % 2];
        if (how < BY_LOCK)
            MPI_Win_lock_all(0, win);
        MPI_Barrier(WORLD);
        while (me == 0 && *(volatile int *)window->cells != round + 1)
            poll_once(how, win, strided);
        if (me == 1)
            write_under_lock(window, 0, round + 1);
        if (how < BY_LOCK)
            MPI_Win_unlock_all(win);
    }
    MPI_Win_free(&own[0]);
    MPI_Win_free(&own[1]);
    MPI_Type_free(&strided);
}

/* Only an adapter can bring this put, since its target makes no call until it is there. */
static void put_to_absent_target(int modes)
{
    static int cells[2];
    MPI_Win win;
    cells[1] = 0;
    MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    if (me == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, modes, win);
    MPI_Barrier(WORLD);
    while (me == 0 && *(volatile int *)&cells[1] != 7)
        usleep(1000);
    if (me == 1) {
        serve_for(0.1);
        MPI_Put(&(int){7}, 1, MPI_INT, 0, 1, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
}

static void key_with_window(void)
{
    put_to_absent_target(MPI_MODE_NOCHECK);
}

static void key_with_lock(void)
{
    put_to_absent_target(0);
}

static void await_cell(const struct window *window, int cell)
{
    while (!((volatile int *)window->cells)[cell]) {
        MPI_Win_flush(me, window->win);
        MPI_Win_sync(window->win);
    }
}

/* Rank 0 never flushes rank 1, but waits for its answer: in the window, and then in a receive. */
static void answer_unflushed(const struct window *window)
{
    const int one = 1, other = 1 - me;
    MPI_Request request;
    MPI_Win_lock_all(0, window->win);
    if (me == 1)
        await_cell(window, 0);
    MPI_Accumulate(&one, 1, MPI_INT, other, place_of(window, other, 0), 1, MPI_INT, MPI_REPLACE,
                   window->win);
    if (me == 0) {
        await_cell(window, 0);
        MPI_Rput(&one, 1, MPI_INT, 1, place_of(window, 1, 1), 1, MPI_INT, window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        await_cell(window, 1);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    MPI_Win_unlock_all(window->win);
    CHECK(window->cells[0] == 1 && window->cells[1] == me);
}

/* Under MPI_MODE_NOCHECK an epoch neither takes a lock nor gives one back. */
static void lock_unchecked(const struct window *window)
{
    const int target = (me + 1) % ranks;
    for (int round = 0; round < 3; round++) {
        const int value = round + 1;
        if (round < 2)
            MPI_Win_lock(round ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, MPI_MODE_NOCHECK,
                         window->win);
        else
            MPI_Win_lock_all(MPI_MODE_NOCHECK, window->win);
        int old;
        MPI_Put(&value, 1, MPI_INT, target, place_of(window, target, 2), 1, MPI_INT, window->win);
        MPI_Fetch_and_op(&value, &old, MPI_INT, target, place_of(window, target, 3), MPI_REPLACE,
                         window->win);
        if (round < 2)
            MPI_Win_unlock(target, window->win);
        else
            MPI_Win_unlock_all(window->win);
        MPI_Barrier(WORLD);
        CHECK(old == round && window->cells[2] == value && window->cells[3] == value);
        MPI_Barrier(WORLD);
    }
    exclude(window);
}

/* Likewise, an unchecked post lets no later start go ahead, and an unchecked start uses no post up.
 * The pause only makes it likely that a start which did not wait would be seen. */
static void post_unchecked(const struct window *window)
{
    const int target = (me + 1) % ranks, origin = (me + ranks - 1) % ranks;
    MPI_Group all, targets, origins;
    MPI_Win_get_group(window->win, &all);
    MPI_Group_incl(all, 1, &target, &targets);
    MPI_Group_incl(all, 1, &origin, &origins);
    for (int round = 1; round <= 4; round++) {
        const int modes = round % 2 ? MPI_MODE_NOCHECK : 0;
        int found;
        if (!modes && me == 0)
            serve_for(0.02);
        window->cells[0] = round;
        MPI_Win_post(origins, modes, window->win);
        if (modes)
            MPI_Barrier(WORLD);
        MPI_Win_start(targets, modes, window->win);
        MPI_Get(&found, 1, MPI_INT, target, place_of(window, target, 0), 1, MPI_INT, window->win);
        MPI_Put(&round, 1, MPI_INT, target, place_of(window, target, 1), 1, MPI_INT, window->win);
        MPI_Win_complete(window->win);
        MPI_Win_wait(window->win);
        CHECK(found == round && window->cells[1] == round);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
    MPI_Group_free(&all);
}

static void skip_checks(const struct window *window)
{
    post_unchecked(window);
    window->cells[0] = window->cells[1] = 0;
    MPI_Barrier(WORLD);
    lock_unchecked(window);
}

/* Each rank in turn holds rank 0's lock while the others queue for it, and then makes no further
 * call on the window: its unlock alone has to get them going. */
static void hand_over(const struct window *window)
{
    for (int holder = 0; holder < ranks; holder++) {
        if (me == holder)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Barrier(WORLD);
        if (me == holder)
            serve_for(0.02);
        else
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        const int count = read_cell(window, 0) + 1;
        CHECK((count == holder * ranks + 1) == (me == holder));
        MPI_Put(&count, 1, MPI_INT, 0, place_of(window, 0, 0), 1, MPI_INT, window->win);
        MPI_Win_unlock(0, window->win);
        MPI_Barrier(WORLD);
    }
}

/* However a shared epoch ends, nothing of it happens before the writer has unlocked. Rank 1 does
 * not call MPI_Win_flush for its access in the first two rounds, and makes none in the last. */
static void wait_behind_writer(const struct window *window)
{
    const MPI_Aint at = place_of(window, 0, 0);
    for (int round = 0; round < 4; round++) {
        int old = -1;
        if (me == 0)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        MPI_Barrier(WORLD);
        if (me == 0) {
            const int before = window->cells[0];
            serve_for(0.02);
            MPI_Iprobe(1, 0, WORLD, &old, MPI_STATUS_IGNORE);
            CHECK(!old && window->cells[0] == before);
            window->cells[0] = 10 * round;
            MPI_Win_unlock(0, window->win);
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        } else if (me == 1) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
            if (round == 0)
                MPI_Fetch_and_op(&(int){1}, &old, MPI_INT, 0, at, MPI_SUM, window->win);
            else if (round < 3)
                MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, at, 1, MPI_INT, MPI_SUM, window->win);
            if (round >= 2) {
                MPI_Win_flush(0, window->win);
                MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
            }
            MPI_Win_unlock(0, window->win);
            if (round < 2)
                MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
            CHECK(old == (round == 0 ? 0 : -1));
        }
        MPI_Barrier(WORLD);
        CHECK(me != 0 || window->cells[0] == 10 * round + (round < 3));
    }
}

ON_EACH_KIND(wait_behind_writer)
ON_EACH_KIND(skip_checks)
ON_EACH_KIND(hand_over)
ON_EACH_KIND(answer_unflushed)
ON_EACH_KIND(exclude)
ON_EACH_KIND(cross_readers)
ON_EACH_KIND(pass_writer)
ON_EACH_KIND(back_off)
ON_EACH_KIND(outlast_readers)
ON_EACH_KIND(serve_while_polling)

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"locks", exclude_on_each},
                                             {"cross_readers", cross_readers_on_each},
                                             {"pass_writer", pass_writer_on_each},
                                             {"back_off", back_off_on_each},
                                             {"writer", outlast_readers_on_each},
                                             {"polling", serve_while_polling_on_each},
                                             {"unflushed", answer_unflushed_on_each},
                                             {"nocheck", skip_checks_on_each},
                                             {"behind_writer", wait_behind_writer_on_each},
                                             {"hand_over", hand_over_on_each},
                                             {"key_with_window", key_with_window},
                                             {"key_with_lock", key_with_lock},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
