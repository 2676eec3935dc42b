/* For test programs with seeded cases: `PROGRAM CASE...` runs those, and rank 0 prints "ok CASE".
 */
#ifndef TEST_MPI_SEEDED_H
#define TEST_MPI_SEEDED_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void check_that(bool is_true, const char *text, int line)
{
    if (is_true)
        return;
    fprintf(stderr, "line %d: not true: %s\n", line, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static inline int class_of(int error)
{
    MPI_Error_class(error, &error);
    return error;
}

#define CHECK(condition) check_that(condition, #condition, __LINE__)
#define FAILS(class, call) CHECK(class_of(call) == (class))

/* The same series on every rank and in every run. */
static inline int random_below(int limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)(state >> 33) % limit;
}

static inline void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    CHECK(memory != NULL);
    return memory;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

/* `cases` ends with a row of zeros. */
static inline int run_cases(const struct test_case *cases, int argc, char **argv, int level)
{
    int rank, provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(provided >= level);
    for (int i = 1; i < argc; i++) {
        const struct test_case *chosen = cases;
        while (chosen->name && strcmp(chosen->name, argv[i]) != 0)
            chosen++;
        CHECK(chosen->run != NULL);
        chosen->run();
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            printf("ok %s\n", chosen->name);
    }
    return MPI_Finalize();
}

#endif
