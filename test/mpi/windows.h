/* For tests of one-sided communication: runs a case on each kind of window. */
#ifndef TEST_MPI_WINDOWS_H
#define TEST_MPI_WINDOWS_H

#include "test/mpi/seeded.h"

enum { CELLS = 60000, STEPS = 100 };
enum kind { CREATED, ON_ALLOC_MEM, ALLOCATED, DYNAMIC, SHARED, KINDS };

struct window {
    MPI_Win win;
    enum kind kind;
    int *cells;
    MPI_Aint *bases;
};

static inline MPI_Aint place_of(const struct window *window, int target, int cell)
{
    return window->kind == DYNAMIC ? window->bases[target] + cell * (MPI_Aint)sizeof(int) : cell;
}

static inline void open_window(struct window *window)
{
    const MPI_Aint bytes = CELLS * sizeof(int);
    MPI_Aint base;
    if (window->kind == ALLOCATED)
        MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window->cells,
                         &window->win);
    else if (window->kind == SHARED)
        MPI_Win_allocate_shared(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window->cells,
                                &window->win);
    else if (window->kind == ON_ALLOC_MEM)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window->cells);
    else
        window->cells = allocate(bytes);
    if (window->kind == CREATED || window->kind == ON_ALLOC_MEM)
        MPI_Win_create(window->cells, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                       &window->win);
    if (window->kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window->win);
        MPI_Win_attach(window->win, window->cells, bytes);
    }
    memset(window->cells, 0, bytes);
    MPI_Get_address(window->cells, &base);
    window->bases = allocate(ranks * sizeof base);
    MPI_Allgather(&base, 1, MPI_AINT, window->bases, 1, MPI_AINT, MPI_COMM_WORLD);
}

static inline bool can_share(void)
{
    MPI_Win win;
    void *base;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const int error = MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    if (error)
        FAILS(MPI_ERR_RMA_SHARED, error);
    else
        MPI_Win_free(&win);
    return !error;
}

static inline void on_each_kind(void (*run)(const struct window *window))
{
    const enum kind end = can_share() ? KINDS : SHARED;
    for (enum kind kind = 0; kind < end; kind++) {
        struct window window = {.kind = kind};
        open_window(&window);
        run(&window);
        MPI_Win_free(&window.win);
        if (kind == CREATED || kind == DYNAMIC)
            free(window.cells);
        if (kind == ON_ALLOC_MEM)
            MPI_Free_mem(window.cells);
        free(window.bases);
    }
}

/* Defines the case RUN_on_each. */
#define ON_EACH_KIND(run)           \
    static void run##_on_each(void) \
    {                               \
        on_each_kind(run);          \
    }

#endif
