/* Cartesian grids and graphs, on seven ranks. */
#include "test/mpi/seeded.h"

/* The least difference between the largest and the smallest of three factors. */
static int least_spread(int nodes)
{
    int least = nodes;
    for (int small = 1; small <= nodes; small++)
        for (int middle = small; small * middle * middle <= nodes; middle++)
            if (nodes % (small * middle) == 0 && nodes / (small * middle) - small < least)
                least = nodes / (small * middle) - small;
    return least;
}

static void dimensions(void)
{
    for (int nodes = 1; nodes <= 1000; nodes++) {
        int dims[3] = {0};
        MPI_Dims_create(nodes, 3, dims);
        CHECK(dims[0] * dims[1] * dims[2] == nodes && dims[0] >= dims[1] && dims[1] >= dims[2]);
        CHECK(dims[0] - dims[2] == least_spread(nodes));
    }
    int given[3] = {0, 3, 0}, prime[2] = {0}, tied[5] = {0};
    MPI_Dims_create(14 * 12 * 12 * 7 * 7, 5, tied);
    CHECK(!memcmp(tied, (int[]){14, 14, 9, 8, 7}, sizeof tied));
    MPI_Dims_create(48, 3, given);
    CHECK(given[0] == 4 && given[1] == 3 && given[2] == 4);
    MPI_Dims_create(INT32_MAX, 2, prime);
    CHECK(prime[0] == INT32_MAX && prime[1] == 1);
    return_errors();
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
}

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* Two rows that end, of three columns that wrap round. */
static void grid(void)
{
    const int row = me / 3, column = me % 3;
    int dims[2], periods[2], coords[2], rank, source, dest;
    MPI_Comm made, comm, line;
    return_errors();
    MPI_Cart_create(WORLD, 2, (int[]){2, 3}, (int[]){false, true}, false, &made);
    CHECK((made == MPI_COMM_NULL) == (me == 6) && kind_of(WORLD) == MPI_UNDEFINED);
    if (me == 6)
        return;
    MPI_Comm_dup(made, &comm);
    MPI_Comm_free(&made);
    MPI_Cart_get(comm, 2, dims, periods, coords);
    CHECK(kind_of(comm) == MPI_CART && dims[0] == 2 && dims[1] == 3 && !periods[0] && periods[1]);
    CHECK(coords[0] == row && coords[1] == column);
    MPI_Cart_rank(comm, (int[]){1, -7}, &rank);
    CHECK(rank == 5);
    FAILS(MPI_ERR_ARG, MPI_Cart_rank(comm, (int[]){2, 0}, &rank));
    MPI_Cart_shift(comm, 0, 1, &source, &dest);
    CHECK(source == (row ? column : MPI_PROC_NULL) && dest == (row ? MPI_PROC_NULL : me + 3));
    MPI_Cart_shift(comm, 1, -4, &source, &dest);
    CHECK(source == row * 3 + (column + 1) % 3 && dest == row * 3 + (column + 2) % 3);
    MPI_Cart_sub(comm, (int[]){true, false}, &line);
    CHECK(kind_of(line) == MPI_CART && rank_in(line) == row);
    CHECK(sum_over(line, me) == 2 * column + 3);
    MPI_Comm_free(&line);
    MPI_Cart_sub(comm, (int[]){false, false}, &line);
    MPI_Cartdim_get(line, &rank);
    CHECK(size_of(line) == 1 && rank == 0);
    MPI_Comm_free(&line);
    FAILS(MPI_ERR_TOPOLOGY, MPI_Graph_neighbors_count(comm, 0, &rank));
    MPI_Comm_free(&comm);
}

static void graph(void)
{
    static const int index[] = {2, 3, 4, 6}, edges[] = {1, 3, 0, 3, 0, 2};
    int got_index[4], got_edges[6], count, neighbors[2];
    MPI_Comm comm;
    MPI_Graph_create(WORLD, 4, index, edges, false, &comm);
    CHECK((comm == MPI_COMM_NULL) == (me >= 4));
    if (me >= 4)
        return;
    MPI_Graph_get(comm, 4, 6, got_index, got_edges);
    CHECK(!memcmp(got_index, index, sizeof index) && !memcmp(got_edges, edges, sizeof edges));
    MPI_Graph_neighbors_count(comm, 3, &count);
    MPI_Graph_neighbors(comm, 3, 2, neighbors);
    CHECK(kind_of(comm) == MPI_GRAPH && count == 2 && neighbors[0] == 0 && neighbors[1] == 2);
    MPI_Comm_free(&comm);
}

/* Each rank declares the edge of another: from r to r + 1, with weight 10 + r. */
static void distributed_graph(void)
{
    const int from = (me + 3) % ranks, previous = (me + ranks - 1) % ranks;
    int in, out, is_weighted, source, source_weight, dest, dest_weight, heard;
    MPI_Comm comm;
    MPI_Dist_graph_create(WORLD, 1, &from, (int[]){1}, (int[]){(from + 1) % ranks},
                          (int[]){10 + from}, MPI_INFO_NULL, false, &comm);
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
    CHECK(kind_of(comm) == MPI_DIST_GRAPH && in == 1 && out == 1 && is_weighted);
    MPI_Dist_graph_neighbors(comm, 1, &source, &source_weight, 1, &dest, &dest_weight);
    CHECK(source == previous && source_weight == 10 + previous);
    CHECK(dest == (me + 1) % ranks && dest_weight == 10 + me);
    MPI_Neighbor_allgather(&me, 1, MPI_INT, &heard, 1, MPI_INT, comm);
    CHECK(heard == previous);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"dimensions", dimensions},
                                             {"grid", grid},
                                             {"graph", graph},
                                             {"distributed_graph", distributed_graph},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
