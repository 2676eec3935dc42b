/* Accumulates of every length stay atomic against each other, whichever way each takes. */
#include "test/mpi/windows.h"

enum { LONG = 1500 };

/* The types that an adapter adds itself, that a CPU does, and that neither does. */
static const struct element {
    MPI_Datatype type;
    int size, first_cell;
} elements[] = {{MPI_INT64_T, 8, 0}, {MPI_INT, 4, 4000}, {MPI_DOUBLE, 8, 8000}};

union value {
    int64_t wide;
    int narrow;
    double real;
};

static int64_t number_at(const struct element *element, const void *place)
{
    union value value;
    memcpy(&value, place, (size_t)element->size);
    return element->type == MPI_INT      ? value.narrow
           : element->type == MPI_DOUBLE ? (int64_t)value.real
                                         : value.wide;
}

static void fill_with_ones(const struct element *element, char *values)
{
    const union value one = element->type == MPI_INT      ? (union value){.narrow = 1}
                            : element->type == MPI_DOUBLE ? (union value){.real = 1}
                                                          : (union value){.wide = 1};
    for (int i = 0; i < LONG; i++)
        memcpy(values + (ptrdiff_t)i * element->size, &one, (size_t)element->size);
}

/* One rank adds to the whole array, and the others to one element in its middle. The ranks may
 * share CPUs, so the round lasts for a time and for a number of steps. */
static void race(const struct window *window, const struct element *element, int long_adder,
                 int64_t totals[2])
{
    static char ones[LONG * sizeof(union value)];
    const bool is_long = me == long_adder;
    const int middle = element->first_cell + LONG / 2 * element->size / (int)sizeof(int);
    int64_t added[2] = {0}, last = -1;
    fill_with_ones(element, ones);
    MPI_Barrier(WORLD);
    const double start = MPI_Wtime();
    for (int step = 0; step < 10 || MPI_Wtime() - start < 0.02; step++) {
        union value old;
        if (is_long)
            MPI_Accumulate(ones, LONG, element->type, 0, place_of(window, 0, element->first_cell),
                           LONG, element->type, MPI_SUM, window->win);
        else
            MPI_Fetch_and_op(ones, &old, element->type, 0, place_of(window, 0, middle), MPI_SUM,
                             window->win);
        MPI_Win_flush(0, window->win);
        added[is_long]++;
        CHECK(is_long || number_at(element, &old) > last);
        last = is_long ? last : number_at(element, &old);
    }
    MPI_Allreduce(MPI_IN_PLACE, added, 2, MPI_INT64_T, MPI_SUM, WORLD);
    totals[0] += added[0];
    totals[1] += added[1];
    MPI_Win_sync(window->win);
    CHECK(me != 0 || (number_at(element, &window->cells[element->first_cell]) == totals[1] &&
                      number_at(element, &window->cells[middle]) == totals[0] + totals[1]));
}

static void race_long_against_single(const struct window *window)
{
    MPI_Win_lock_all(0, window->win);
    for (int i = 0; i < COUNT_OF(elements); i++) {
        int64_t totals[2] = {0};
        for (int long_adder = 0; long_adder < ranks; long_adder++)
            race(window, &elements[i], long_adder, totals);
    }
    MPI_Win_unlock_all(window->win);
}

/* Without a flush, an atomic still sees the accumulates that its origin made before it. */
static void keep_order(const struct window *window)
{
    const int target = (me + 1) % ranks;
    const MPI_Aint at = place_of(window, target, 0);
    static int64_t ones[LONG];
    int64_t seen[2];
    fill_with_ones(&elements[0], (char *)ones);
    for (int round = 0; round < 10; round++) {
        const bool is_passive = round % 2;
        if (is_passive)
            MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
        else
            MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
        MPI_Accumulate(ones, 2, MPI_INT64_T, target, at, 2, MPI_INT64_T, MPI_SUM, window->win);
        MPI_Fetch_and_op(ones, &seen[0], MPI_INT64_T, target, at, MPI_SUM, window->win);
        static int64_t all[LONG];
        MPI_Get_accumulate(ones, LONG, MPI_INT64_T, all, LONG, MPI_INT64_T, target, at, LONG,
                           MPI_INT64_T, MPI_SUM, window->win);
        MPI_Fetch_and_op(NULL, &seen[1], MPI_INT64_T, target, at, MPI_NO_OP, window->win);
        if (is_passive)
            MPI_Win_unlock(target, window->win);
        else
            MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
        CHECK(seen[0] == 3 * round + 1 && all[0] == 3 * round + 2 && seen[1] == 3 * round + 3);
        MPI_Barrier(WORLD);
    }
}

/* Elements of each size, aligned or not, beside bytes that must stay as they are. */
static void every_size(void)
{
    static const struct element sizes[] = {
        {MPI_UINT8_T, 1, 0}, {MPI_UINT16_T, 2, 0}, {MPI_UINT32_T, 4, 0}, {MPI_UINT64_T, 8, 0}};
    static const uint64_t zero, all = UINT64_MAX;
    const int target = (me + 1) % ranks;
    unsigned char *bytes;
    MPI_Win win;
    MPI_Win_allocate(32, 1, MPI_INFO_NULL, WORLD, &bytes, &win);
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const int size = sizes[i / 2].size, at = 8 + i % 2;
        MPI_Datatype type = sizes[i / 2].type;
        uint64_t old[4] = {0};
        memset(bytes, 0x55, 32);
        MPI_Barrier(WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
        MPI_Fetch_and_op(&all, &old[0], type, target, at, MPI_BXOR, win);
        MPI_Fetch_and_op(&zero, &old[1], type, target, at, MPI_REPLACE, win);
        MPI_Compare_and_swap(&all, &zero, &old[2], type, target, at, win);
        MPI_Fetch_and_op(&zero, &old[3], type, target, at, MPI_SUM, win);
        MPI_Win_unlock(target, win);
        MPI_Barrier(WORLD);
        for (int step = 0; step < 4; step++)
            for (int byte = 0; byte < 8; byte++)
                CHECK(((unsigned char *)&old[step])[byte] ==
                      (byte < size ? (int[]){0x55, 0xaa, 0, 0xff}[step] : 0));
        for (int byte = 0; byte < 32; byte++)
            CHECK(bytes[byte] == (byte >= at && byte < at + size ? 0xff : 0x55));
    }
    MPI_Win_free(&win);
}

static unsigned long long adapter_atomics(void)
{
    unsigned long long count;
    int index;
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    if (!session) {
        MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
        CHECK(MPI_T_pvar_get_index("btl_openib_atomics", MPI_T_PVAR_CLASS_COUNTER, &index) ==
              MPI_SUCCESS);
        MPI_T_pvar_session_create(&session);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
        MPI_T_pvar_start(session, handle);
    }
    CHECK(MPI_T_pvar_read(session, handle, &count) == MPI_SUCCESS);
    return count;
}

/* On four ranks, making a window connects no rank to every other. Each has a target to itself. */
static void first_access(void)
{
    static int64_t cell;
    MPI_Win win;
    const unsigned long long start = adapter_atomics();
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    for (int shift = 1; shift < ranks; shift++) {
        const int target = (me + shift) % ranks;
        int64_t old;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        MPI_Fetch_and_op(&(int64_t){1}, &old, MPI_INT64_T, target, 0, MPI_SUM, win);
        MPI_Win_unlock(target, win);
        /* Two for the lock, two for the gate, and the sum. */
        CHECK(old == shift - 1 && adapter_atomics() - start == 5U * (unsigned)shift);
        MPI_Barrier(WORLD);
    }
    MPI_Win_free(&win);
    MPI_T_finalize();
}

ON_EACH_KIND(race_long_against_single)
ON_EACH_KIND(keep_order)

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"race", race_long_against_single_on_each},
                                             {"order", keep_order_on_each},
                                             {"sizes", every_size},
                                             {"first", first_access},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
