/* One-sided communication against plain arrays. Every case runs on each kind of window. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/mpi/windows.h"

#ifndef SYS_memfd_secret
#define SYS_memfd_secret 447
#endif

enum { ROUNDS = 40, THREADS = 3 };
enum sync { FENCE, POST_START, LOCK, LOCK_ALL, SYNCS };

static void open_epoch(MPI_Win win, enum sync sync, int origin, int target)
{
    MPI_Group all, one;
    if (sync == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (sync == POST_START) {
        MPI_Win_get_group(win, &all);
        MPI_Group_incl(all, 1, &origin, &one);
        MPI_Win_post(one, 0, win);
        MPI_Group_free(&one);
        MPI_Group_incl(all, 1, &target, &one);
        MPI_Win_start(one, 0, win);
        MPI_Group_free(&one);
        MPI_Group_free(&all);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        if (sync == LOCK)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        else
            MPI_Win_lock_all(0, win);
    }
}

/* Gives the result of the call that completes the accesses. */
static int close_epoch(MPI_Win win, enum sync sync, int target)
{
    if (sync == FENCE)
        return MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    const int error = sync == POST_START ? MPI_Win_complete(win)
                      : sync == LOCK     ? MPI_Win_unlock(target, win)
                                         : MPI_Win_unlock_all(win);
    if (sync == POST_START)
        MPI_Win_wait(win);
    else
        MPI_Barrier(MPI_COMM_WORLD);
    return error;
}

/* Blocks of ints, with `gap` between them. */
struct shape {
    int blocks, length, gap;
};

static struct shape pick_shape(int count, int log_count)
{
    const int length = random_below(3) ? 1 << random_below(log_count + 1) : 1 << log_count;
    return (struct shape){count / length, length, random_below(2)};
}

static int cell_of(struct shape shape, int i)
{
    return i / shape.length * (shape.length + shape.gap) + i % shape.length;
}

static MPI_Datatype type_of(struct shape shape)
{
    MPI_Datatype type;
    MPI_Type_vector(shape.blocks, shape.length, shape.length + shape.gap, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* All ranks draw the same plan, and so know what is done to them. */
struct plan {
    enum { PUT, GET, ADD, FETCH_ADD, ACTIONS } action;
    bool has_request;
    int count, first;
    struct shape here, there;
};

static struct plan pick_plan(enum sync sync)
{
    const int log_count = random_below(14);
    struct plan plan = {.action = random_below(ACTIONS)};
    plan.has_request = random_below(2) && sync >= LOCK;
    plan.count = (1 + random_below(3)) << log_count;
    plan.first = random_below(1000);
    plan.here = pick_shape(plan.count, log_count);
    plan.there = pick_shape(plan.count, log_count);
    return plan;
}

/* The types are freed before the access completes, as the standard allows. */
static void issue(const struct window *window, const struct plan *plan, int target, const int *in,
                  int *out)
{
    MPI_Datatype here = type_of(plan->here), there = type_of(plan->there);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win win = window->win;
    const MPI_Aint at = place_of(window, target, plan->first);
#define EITHER(plain, with_request, ...) \
    (plan->has_request ? with_request(__VA_ARGS__, &request) : plain(__VA_ARGS__))
    if (plan->action == PUT)
        EITHER(MPI_Put, MPI_Rput, in, 1, here, target, at, 1, there, win);
    else if (plan->action == GET)
        EITHER(MPI_Get, MPI_Rget, out, 1, here, target, at, 1, there, win);
    else if (plan->action == ADD)
        EITHER(MPI_Accumulate, MPI_Raccumulate, in, 1, here, target, at, 1, there, MPI_SUM, win);
    else
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, in, 1, here, out, 1, here, target, at, 1,
               there, MPI_SUM, win);
    MPI_Type_free(&here);
    MPI_Type_free(&there);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
}

static int initial(int rank, int cell)
{
    return rank * CELLS + cell;
}

static void move_at_random(const struct window *window)
{
    static int in[CELLS], out[CELLS], expected_out[CELLS], expected[CELLS];
    for (int round = 0; round < ROUNDS; round++) {
        const enum sync sync = round % SYNCS;
        const int shift = random_below(4) ? 1 + random_below(2) : 0;
        const int target = (me + shift) % ranks, origin = (me + 2 * ranks - shift) % ranks;
        const struct plan plan = pick_plan(sync);
        const bool reads = plan.action == GET || plan.action == FETCH_ADD;
        for (int i = 0; i < CELLS; i++) {
            expected[i] = window->cells[i] = initial(me, i);
            in[i] = -3 * initial(me, i);
            expected_out[i] = out[i] = -1;
        }
        for (int i = 0; i < plan.count; i++) {
            const int here = cell_of(plan.here, i), there = plan.first + cell_of(plan.there, i);
            if (reads)
                expected_out[here] = initial(target, there);
            if (plan.action != GET)
                expected[there] =
                    (plan.action == PUT ? 0 : expected[there]) - 3 * initial(origin, here);
        }
        open_epoch(window->win, sync, origin, target);
        issue(window, &plan, target, in, out);
        if (plan.has_request) {
            CHECK(!memcmp(out, expected_out, sizeof out));
            memset(in, 0, sizeof in);
        }
        close_epoch(window->win, sync, target);
        CHECK(!memcmp(out, expected_out, sizeof out));
        CHECK(!memcmp(window->cells, expected, sizeof expected));
    }
}

/* Single elements and whole arrays are atomic against each other. */
static void *count_up(void *argument)
{
    const struct window *window = argument;
    for (int step = 0, last = -1; step < STEPS; step++) {
        int before, seen, next;
        MPI_Accumulate((int[]){1, 1, 1}, 3, MPI_INT, 0, place_of(window, 0, 0), 3, MPI_INT, MPI_SUM,
                       window->win);
        MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, 0, place_of(window, 0, 1), MPI_SUM,
                         window->win);
        MPI_Win_flush_local(0, window->win);
        CHECK(before > last + 1);
        last = before;
        seen = 0;
        do {
            before = seen;
            next = before + 1;
            MPI_Compare_and_swap(&next, &before, &seen, MPI_INT, 0, place_of(window, 0, 2),
                                 window->win);
            MPI_Win_flush(0, window->win);
        } while (seen != before);
    }
    return NULL;
}

static void count_in_threads(const struct window *window)
{
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, window->win);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, count_up, (void *)window) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    close_epoch(window->win, LOCK_ALL, 0);
    const int total = me == 0 ? ranks * THREADS * STEPS : 0;
    CHECK(window->cells[0] == total && window->cells[1] == 2 * total &&
          window->cells[2] == 2 * total);
}

/* Calls beyond the standard that other libraries take. */
static void tolerate(const struct window *window)
{
    const int target = (me + 1) % ranks;
    const MPI_Aint at = place_of(window, target, 0);
    MPI_Win win = window->win;
    struct mixed {
        int whole;
        float real;
    } pair = {3, 0.5F}, found;
    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct mixed, real)},
                           (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Type_commit(&mixed);
    unsigned char byte = 200, old;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Get_accumulate(&byte, 0, MPI_BYTE, &old, 0, MPI_BYTE, target, at, 0, MPI_BYTE, MPI_SUM,
                       win);
    MPI_Accumulate(NULL, 0, MPI_DOUBLE, target, at, 0, MPI_DOUBLE, MPI_BXOR, win);
    MPI_Accumulate(&byte, 1, MPI_BYTE, target, at, 1, MPI_BYTE, MPI_SUM, win);
    MPI_Accumulate(&(char){100}, 1, MPI_BYTE, target, at, 1, MPI_BYTE, MPI_MAX, win);
    MPI_Fetch_and_op(&byte, &old, MPI_BYTE, target, at, MPI_SUM, win);
    MPI_Accumulate(&pair, 1, mixed, target, at, 1, mixed, MPI_REPLACE, win);
    MPI_Get_accumulate(NULL, 0, MPI_INT, &found, sizeof found, MPI_BYTE, target, at, 1, mixed,
                       MPI_NO_OP, win);
    MPI_Win_unlock(target, win);
    CHECK(old == 200 && found.whole == 3 && found.real == 0.5F);
    MPI_Type_free(&mixed);
    if (window->kind == DYNAMIC) {
        MPI_Win_attach(win, window->cells + 1, 0);
        MPI_Win_detach(win, window->cells + 1);
        return;
    }
    MPI_Aint size, first_size;
    void *base, *first_base;
    MPI_Win_shared_query(win, 0, &first_size, &(int){0}, &first_base);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &(int){0}, &base);
    CHECK(size == first_size && base == first_base && (me || base == window->cells));
    MPI_Win_shared_query(win, target, &size, &(int){0}, &base);
    CHECK(size == (base ? CELLS * (MPI_Aint)sizeof(int) : 0));
}

/* Rank r has r + 1 units of 4 << r bytes. An error comes from the access, or from the call that
 * completes it. */
static void unlike_parts(void)
{
    const int target = (me + 1) % ranks, origin = (me + ranks - 1) % ranks, unit = 4 << me;
    int *cells = allocate((size_t)(me + 2) * unit);
    MPI_Win win;
    MPI_Win_create(cells, (MPI_Aint)(me + 1) * unit, unit, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int round = 0; round < 2 * SYNCS; round++) {
        const enum sync sync = round % SYNCS;
        const int is_beyond = round / SYNCS, value = round + 1;
        open_epoch(win, sync, origin, target);
        const int error = MPI_Put(&value, 1, MPI_INT, target, target + is_beyond, 1, MPI_INT, win);
        FAILS(is_beyond ? MPI_ERR_RMA_RANGE : MPI_SUCCESS, error | close_epoch(win, sync, target));
        CHECK(cells[me * unit / 4] == (is_beyond ? SYNCS : value) && !cells[(me + 1) * unit / 4]);
    }
    MPI_Win_free(&win);
    free(cells);
}

/* MPI_SHORT_INT has a hole, and there are more of them here than one frame takes. */
static void locate_maxima(const struct window *window)
{
    enum { PAIRS = 3000 };
    static struct pair {
        short value, hole;
        int index;
    } mine[PAIRS], found[PAIRS];
    for (int i = 0; i < PAIRS; i++)
        mine[i] = (struct pair){(short)(1 + (i % ranks == me)), 77, me};
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(mine, PAIRS, MPI_SHORT_INT, 0, place_of(window, 0, 0), PAIRS, MPI_SHORT_INT,
                   MPI_MAXLOC, window->win);
    MPI_Win_fence(0, window->win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, found, PAIRS, MPI_SHORT_INT, 0,
                       place_of(window, 0, 0), PAIRS, MPI_SHORT_INT, MPI_NO_OP, window->win);
    MPI_Win_fence(0, window->win);
    for (int i = 0; i < PAIRS; i++)
        CHECK(found[i].value == 2 && found[i].index == i % ranks &&
              ((struct pair *)window->cells)[i].hole == 0);
}

/* Far more than a target buffers, without a flush, while that target sits in another call. */
static void flood(const struct window *window)
{
    enum { REPEATS = 40, CHUNK = 1000 };
    static int ones[CELLS], fetched[CELLS];
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
    for (int i = 0; i < REPEATS && me; i++)
        MPI_Accumulate(ones, CELLS, MPI_INT, 0, place_of(window, 0, 0), CELLS, MPI_INT, MPI_SUM,
                       window->win);
    for (int i = 0; i < CELLS && me; i += CHUNK)
        MPI_Get_accumulate(NULL, 0, MPI_INT, &fetched[i], CHUNK, MPI_INT, 0, place_of(window, 0, i),
                           CHUNK, MPI_INT, MPI_NO_OP, window->win);
    close_epoch(window->win, LOCK, 0);
    for (int i = 0; i < CELLS; i++)
        CHECK(me ? fetched[i] >= REPEATS : window->cells[i] == REPEATS * (ranks - 1));
}

static void refuse_ranges(const struct window *window, int target)
{
    static int data[CELLS];
    const int counts[] = {2, CELLS};
    for (int i = 0; i < 4; i++) {
        const int count = counts[i / 2];
        const MPI_Aint at = place_of(window, target, CELLS - count + 1);
        data[0] = 5;
        const int error =
            i % 2 ? MPI_Get(data, count, MPI_INT, target, at, count, MPI_INT, window->win)
                  : MPI_Put(data, count, MPI_INT, target, at, count, MPI_INT, window->win);
        FAILS(MPI_ERR_RMA_RANGE, error ? error : MPI_Win_flush(target, window->win));
        CHECK(data[0] == 5);
    }
}

static void refuse(const struct window *window)
{
    const int target = (me + 1) % ranks;
    const MPI_Aint at = place_of(window, target, 0);
    MPI_Win win = window->win;
    int value = 0;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Put(&value, 1, MPI_INT, target, at, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(target, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(target, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(win));
    FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(0, target, 0, win));
    FAILS(MPI_ERR_ASSERT, MPI_Win_fence(512, win));
    FAILS(window->kind == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR,
          MPI_Win_attach(win, window->cells + 1, 4));
    CHECK(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win) == MPI_SUCCESS);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    FAILS(MPI_ERR_RANK, MPI_Get(&value, 1, MPI_INT, ranks, at, 1, MPI_INT, win));
    FAILS(MPI_ERR_DISP, MPI_Get(&value, 1, MPI_INT, target, -1, 1, MPI_INT, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Get(&value, 1, MPI_INT, target, at, 2, MPI_INT, win));
    FAILS(MPI_ERR_ARG, MPI_Rget(&value, 1, MPI_INT, target, at, 1, MPI_INT, win, NULL));
    FAILS(MPI_ERR_OP, MPI_Accumulate(&value, 1, MPI_INT, target, at, 1, MPI_INT, MPI_NO_OP, win));
    FAILS(MPI_ERR_TYPE, MPI_Accumulate(&value, 1, MPI_FLOAT, target, at, 1, MPI_INT, MPI_SUM, win));
    FAILS(MPI_ERR_TYPE, MPI_Compare_and_swap(&value, &value, &value, MPI_FLOAT, target, at, win));
    refuse_ranges(window, target);
    CHECK(MPI_Put(&(int){7}, 1, MPI_INT, target, at, 1, MPI_INT, win) == MPI_SUCCESS);
    CHECK(MPI_Win_unlock(target, win) == MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < CELLS; i++)
        CHECK(window->cells[i] == (i ? 0 : 7));
}

static void share(const struct window *window)
{
    MPI_Aint size;
    int unit, *theirs;
    if (window->kind != SHARED)
        return;
    window->cells[5] = me + 1;
    MPI_Win_fence(0, window->win);
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Win_shared_query(window->win, rank, &size, &unit, &theirs);
        CHECK(size == CELLS * sizeof(int) && unit == sizeof(int));
        CHECK(theirs == window->cells + (ptrdiff_t)(rank - me) * CELLS && theirs[5] == rank + 1);
    }
}

/* Where the parts lie apart, an empty one has no address. */
static void empty_parts(void)
{
    MPI_Win win;
    MPI_Info info;
    MPI_Aint size;
    void *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(me % 2 * 8, 1, info, WORLD, &base, &win);
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Win_shared_query(win, rank, &size, &(int){0}, &base);
        CHECK(size == rank % 2 * 8 && (base == NULL) == (size == 0));
    }
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

/* An origin sees each change of what its target has attached, also while further ones go on. */
static void attachments(void)
{
    enum { PIECES = 100 };
    static int cells[2 * PIECES];
    const int target = (me + 1) % ranks;
    MPI_Aint own, *bases = allocate(ranks * sizeof own);
    MPI_Win win;
    MPI_Get_address(cells, &own);
    MPI_Allgather(&own, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int step = 0; step < 2 * PIECES; step++) {
        const bool attaches = step < PIECES;
        const int cell = 2 * (step % PIECES), value = step + 1;
        if (attaches)
            MPI_Win_attach(win, &cells[cell], sizeof(int));
        else
            MPI_Win_detach(win, &cells[cell]);
        MPI_Barrier(WORLD);
        const MPI_Aint at = bases[target] + cell * (MPI_Aint)sizeof(int);
        const int error = MPI_Put(&value, 1, MPI_INT, target, at, 1, MPI_INT, win);
        FAILS(attaches ? MPI_SUCCESS : MPI_ERR_RMA_RANGE, error | MPI_Win_flush(target, win));
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    for (int i = 0; i < 2 * PIECES; i++)
        CHECK(cells[i] == (i % 2 ? 0 : i / 2 + 1));
    free(bases);
}

/* The kernel copies for no other process from a page that only its owner's instructions can reach,
 * as a device's. Secret memory is such a page. This one lies in the middle of each access. */
static void closed_to_single_copy(void)
{
    enum { PAGE = 65536, INTS = 3 * PAGE / sizeof(int) };
    static int ones[INTS], old[INTS];
    const int target = (me + 1) % ranks, fd = (int)syscall(SYS_memfd_secret, 0);
    const int rights = PROT_READ | PROT_WRITE;
    char *pages = mmap(NULL, sizeof ones, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    const bool has_secret =
        fd >= 0 && ftruncate(fd, PAGE) == 0 &&
        mmap(pages + PAGE, PAGE, rights, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
    if (sum_over(WORLD, has_secret) < ranks) {
        puts("no secret memory");
        return;
    }
    for (size_t i = 0; i < INTS; i++)
        ones[i] = 1;
    for (int round = 0; round < 2; round++) {
        MPI_Win win;
        MPI_Win_create(pages, sizeof ones, 1, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        if (round == 0)
            MPI_Put(ones, INTS, MPI_INT, target, 0, INTS, MPI_INT, win);
        else
            MPI_Get_accumulate(ones, INTS, MPI_INT, old, INTS, MPI_INT, target, 0, INTS, MPI_INT,
                               MPI_SUM, win);
        MPI_Win_unlock(target, win);
        MPI_Win_free(&win);
    }
    for (size_t i = 0; i < INTS; i++)
        CHECK(old[i] == 1 && ((int *)(void *)pages)[i] == 2);
    munmap(pages, sizeof ones);
    close(fd);
}

/* One rank's request is too large, and all must hear of it. */
static void too_large(void)
{
    MPI_Win win;
    void *base;
    return_errors();
    FAILS(MPI_ERR_NO_MEM, MPI_Win_allocate(me ? 8 : (MPI_Aint)1 << 60, 1, MPI_INFO_NULL,
                                           MPI_COMM_WORLD, &base, &win));
}

ON_EACH_KIND(move_at_random)
ON_EACH_KIND(count_in_threads)
ON_EACH_KIND(locate_maxima)
ON_EACH_KIND(flood)
ON_EACH_KIND(refuse)
ON_EACH_KIND(share)
ON_EACH_KIND(tolerate)

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"random", move_at_random_on_each},
                                             {"threads", count_in_threads_on_each},
                                             {"pairs", locate_maxima_on_each},
                                             {"flood", flood_on_each},
                                             {"errors", refuse_on_each},
                                             {"shared", share_on_each},
                                             {"attachments", attachments},
                                             {"closed", closed_to_single_copy},
                                             {"too_large", too_large},
                                             {"empty_parts", empty_parts},
                                             {"unlike_parts", unlike_parts},
                                             {"tolerated", tolerate_on_each},
                                             {0}};
    const bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    return run_cases(cases, argc, argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
