/* For test programs: `PROGRAM CASE...` runs those cases, and rank 0 prints "ok CASE" for each. */
#ifndef TEST_MPI_SEEDED_H
#define TEST_MPI_SEEDED_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static int me, ranks; /* in WORLD */

static inline void check_that(bool is_true, const char *text, int line)
{
    if (is_true)
        return;
    fprintf(stderr, "rank %d, line %d: not true: %s\n", me, line, text);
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

/* With MPI_ERRORS_RETURN until the case ends. */
static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static inline int count_in(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int sum_over(MPI_Comm comm, int value)
{
    int sum;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

/* Whether `key` has this value; NULL stands for none. */
static inline bool info_holds(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int is_set;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &is_set);
    return is_set ? expected && strcmp(value, expected) == 0 : !expected;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

/* `cases` ends with a row of zeros. */
static inline const struct test_case *case_named(const struct test_case *cases, const char *name)
{
    while (cases->name && strcmp(cases->name, name) != 0)
        cases++;
    CHECK(cases->run != NULL);
    return cases;
}

/* Between MPI_Init and MPI_Finalize. */
static inline int run_cases(const struct test_case *cases, int argc, char **argv, int level)
{
    int provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
    CHECK(provided >= level);
    for (int i = 1; i < argc; i++) {
        case_named(cases, argv[i])->run();
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
        MPI_Barrier(WORLD);
        if (me == 0)
            printf("ok %s\n", argv[i]);
    }
    return MPI_Finalize();
}

/* For cases that start and end MPI themselves, and set `me`. A process can run only one. */
static inline int run_bare_case(const struct test_case *cases, int argc, char **argv)
{
    CHECK(argc == 2);
    case_named(cases, argv[1])->run();
    if (me == 0)
        printf("ok %s\n", argv[1]);
    return 0;
}

#endif
