/* Calls that a strict reading of the standard would refuse, but that Open MPI and MPICH both accept
 * and whose meaning is clear. Two ranks or more. */
#include "test/mpi/seeded.h"

static void check_queries(MPI_Comm copy, MPI_Comm parent)
{
    MPI_Group group;
    int answer;
    CHECK(rank_in(copy) == me && size_of(copy) == ranks);
    MPI_Comm_compare(copy, parent, &answer);
    CHECK(answer == MPI_CONGRUENT);
    MPI_Comm_group(copy, &group);
    MPI_Group_rank(group, &answer);
    MPI_Group_free(&group);
    CHECK(answer == me);
    MPI_Cart_coords(copy, me, 1, &answer);
    CHECK(answer == me);
    MPI_Pack_size(3, MPI_CHAR, copy, &answer);
    CHECK(answer == 3);
}

static void unfinished_duplicate(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm grid, copy;
    MPI_Request request;
    MPI_Info info;
    int keyval, flag, *value;
    MPI_Cart_create(WORLD, 1, &ranks, (int[]){0}, 0, &grid);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");

    /* Rank 1 starts late, so that rank 0's request cannot be done. */
    if (me == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(grid, &copy, &request);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    MPI_Comm_set_name(copy, "early");
    MPI_Comm_set_attr(copy, keyval, &me);
    MPI_Comm_set_info(copy, info);
    MPI_Info_free(&info);
    check_queries(copy, grid);
    if (me == 0) {
        FAILS(MPI_ERR_COMM, MPI_Barrier(copy));
        FAILS(MPI_ERR_COMM, MPI_Cart_sub(copy, (int[]){1}, &(MPI_Comm){0}));
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Comm_get_name(copy, name, &(int){0});
    MPI_Comm_get_attr(copy, keyval, &value, &flag);
    MPI_Comm_get_info(copy, &info);
    CHECK(strcmp(name, "early") == 0 && flag && value == &me);
    CHECK(info_holds(info, "mpi_assert_no_any_tag", "true") && sum_over(copy, 1) == ranks);
    FAILS(MPI_ERR_ROOT, MPI_Bcast(NULL, 0, MPI_INT, ranks, copy));
    MPI_Info_free(&info);
    MPI_Comm_free_keyval(&keyval);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&grid);
}

/* One array holds what is sent, and then what is received; the own block is in both. */
static void own_block_in_place(void)
{
    int *data = allocate(5 * (size_t)ranks * sizeof *data);
    int *counts = data + (ptrdiff_t)2 * ranks, *from = counts + ranks, *to = from + ranks;
    for (int peer = 0; peer < ranks; peer++) {
        data[peer] = 100 * me + peer;
        counts[peer] = 1;
        from[peer] = peer;
        to[peer] = peer == me ? peer : ranks + peer;
    }
    MPI_Alltoallv(data, counts, from, MPI_INT, data, counts, to, MPI_INT, WORLD);
    for (int peer = 0; peer < ranks; peer++)
        CHECK(data[to[peer]] == 100 * peer + me && data[peer] == 100 * me + peer);
    return_errors();
    FAILS(MPI_ERR_BUFFER,
          MPI_Alltoallv(data, counts, from, MPI_INT, data, counts, from, MPI_INT, WORLD));
    free(data);
}

static void short_arguments(void)
{
    int dims[] = {-1, -1}, periods[] = {-1, -1}, coords[] = {-1, -1}, position = 0;
    MPI_Aint size;
    MPI_Comm grid;
    MPI_Cart_create(WORLD, 2, (int[]){ranks, 1}, (int[]){1, 1}, 0, &grid);
    MPI_Cart_get(grid, 1, dims, periods, coords);
    CHECK(dims[0] == ranks && periods[0] == 1 && coords[0] == me);
    CHECK(dims[1] == -1 && periods[1] == -1 && coords[1] == -1);
    MPI_Comm_free(&grid);

    MPI_Unpack(coords, 0, &position, dims, 1, MPI_INT, WORLD);
    CHECK(position == 0 && dims[0] == ranks);
    MPI_Pack_external_size("EXTERNAL32", 1, MPI_LONG, &size);
    CHECK(size == 4);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"unfinished_duplicate", unfinished_duplicate},
                                             {"own_block_in_place", own_block_in_place},
                                             {"short_arguments", short_arguments},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
