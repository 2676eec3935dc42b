/* Cartesian topologies, in row-major order. */
#include "ompi/topo/topology.h"

/* How far apart the ranks of neighbours along `direction` are. */
static int stride_of(const struct ompi_topology *grid, int direction)
{
    int stride = 1;
    for (int i = direction + 1; i < grid->cart.ndims; i++)
        stride *= grid->cart.dims[i];
    return stride;
}

static int coordinate_of(const struct ompi_topology *grid, int rank, int direction)
{
    return rank / stride_of(grid, direction) % grid->cart.dims[direction];
}

/* The coordinate within the grid, or -1. */
static int wrap(const struct ompi_topology *grid, int direction, int64_t coordinate)
{
    const int length = grid->cart.dims[direction];
    if (grid->cart.periods[direction])
        return (int)((coordinate % length + length) % length);
    return coordinate >= 0 && coordinate < length ? (int)coordinate : -1;
}

static int shifted(const struct ompi_topology *grid, int rank, int direction, int64_t distance)
{
    const int from = coordinate_of(grid, rank, direction);
    const int to = wrap(grid, direction, from + distance);
    return to < 0 ? MPI_PROC_NULL : rank + (to - from) * stride_of(grid, direction);
}

/* Of the dimensions that `is_kept` marks, or of all. NULL without memory. */
static struct ompi_topology *make_grid(int ndims, const int dims[], const int periods[],
                                       const int is_kept[], int rank)
{
    int kept = 0, *rest;
    for (int i = 0; i < ndims; i++)
        kept += !is_kept || is_kept[i];
    struct ompi_topology *grid =
        ompi_topology_allocate(MPI_CART, 2 * kept, 2 * kept, 2 * (size_t)kept, &rest);
    if (!grid)
        return NULL;
    grid->mean_degree = grid->outdegree;
    grid->cart.dims = rest;
    grid->cart.periods = rest + kept;
    for (int i = 0; i < ndims; i++) {
        if (is_kept && !is_kept[i])
            continue;
        grid->cart.dims[grid->cart.ndims] = dims[i];
        grid->cart.periods[grid->cart.ndims++] = periods[i] != 0;
    }
    for (int i = 0; i < 2 * kept; i++)
        grid->sources[i] = grid->destinations[i] = shifted(grid, rank, i / 2, i % 2 ? 1 : -1);
    return grid;
}

static int check_grid(const struct ompi_comm *comm, int ndims, const int dims[],
                      const int periods[], int *size)
{
    OMPI_REQUIRE_INTRA(comm);
    OMPI_REQUIRE_NATURAL(ndims, MPI_ERR_DIMS);
    OMPI_REQUIRE_ARRAY(dims, ndims);
    OMPI_REQUIRE_ARRAY(periods, ndims);
    *size = 1;
    for (int i = 0; i < ndims; i++) {
        OMPI_REQUIRE(dims[i] > 0, MPI_ERR_DIMS, "dims[%d] is %d; it must be positive", i, dims[i]);
        OMPI_REQUIRE(dims[i] <= comm->peers / *size, MPI_ERR_ARG,
                     "dims describe more than the communicator's %d ranks", comm->peers);
        *size *= dims[i];
    }
    return MPI_SUCCESS;
}

int ompi_cart_create(MPI_Comm comm_old, int ndims, const int dims[], const int periods[],
                     int reorder, MPI_Comm *comm_cart)
{
    (void)reorder;
    int size;
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm_old, "comm_old", &parent));
    OMPI_TRY(ompi_comm_clear_result(comm_cart, "comm_cart"));
    OMPI_TRY(check_grid(parent, ndims, dims, periods, &size));
    const int rank = parent->rank;
    if (rank >= size)
        return ompi_topology_install(parent, size, NULL, comm_cart);
    return ompi_topology_install(parent, size, make_grid(ndims, dims, periods, NULL, rank),
                                 comm_cart);
}

int ompi_cart_map(MPI_Comm comm, int ndims, const int dims[], const int periods[], int *newrank)
{
    int size;
    struct ompi_comm *object;
    OMPI_TRY(ompi_comm_resolve_local(comm, "comm", &object));
    OMPI_TRY(check_grid(object, ndims, dims, periods, &size));
    return ompi_topology_map(object, size, newrank);
}

int ompi_cart_sub(MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm)
{
    OMPI_TRY(ompi_comm_clear_result(newcomm, "newcomm"));
    struct ompi_comm *parent;
    OMPI_TRY(ompi_comm_resolve(comm, "comm", &parent));
    const struct ompi_topology *grid;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_CART, &grid));
    OMPI_REQUIRE_ARRAY(remain_dims, grid->cart.ndims);
    int color = 0, rank = 0;
    for (int i = 0; i < grid->cart.ndims; i++) {
        int *index = remain_dims[i] ? &rank : &color;
        *index = *index * grid->cart.dims[i] + coordinate_of(grid, grid->rank, i);
    }
    return ompi_topology_install_by_color(
        parent, color,
        make_grid(grid->cart.ndims, grid->cart.dims, grid->cart.periods, remain_dims, rank),
        newcomm);
}

int ompi_cartdim_get(MPI_Comm comm, int *ndims)
{
    const struct ompi_topology *grid;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_CART, &grid));
    OMPI_REQUIRE_POINTER(ndims);
    *ndims = grid->cart.ndims;
    return MPI_SUCCESS;
}

int ompi_cart_coords(MPI_Comm comm, int rank, int maxdims, int coords[])
{
    const struct ompi_topology *grid;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_CART, &grid));
    OMPI_REQUIRE_BELOW(rank, grid->size, MPI_ERR_RANK);
    OMPI_REQUIRE(maxdims >= grid->cart.ndims, MPI_ERR_ARG,
                 "maxdims is %d, but the grid has %d dimensions", maxdims, grid->cart.ndims);
    OMPI_REQUIRE_ARRAY(coords, grid->cart.ndims);
    for (int i = 0; i < grid->cart.ndims; i++)
        coords[i] = coordinate_of(grid, rank, i);
    return MPI_SUCCESS;
}

int ompi_cart_get(MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[])
{
    const struct ompi_topology *grid;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_CART, &grid));
    OMPI_TRY(ompi_give_ints(dims, maxdims, grid->cart.dims, grid->cart.ndims, "dims"));
    const int given = maxdims < grid->cart.ndims ? maxdims : grid->cart.ndims;
    OMPI_REQUIRE_ARRAY(coords, given);
    for (int i = 0; i < given; i++)
        coords[i] = coordinate_of(grid, grid->rank, i);
    return ompi_give_ints(periods, maxdims, grid->cart.periods, grid->cart.ndims, "periods");
}

int ompi_cart_rank(MPI_Comm comm, const int coords[], int *rank)
{
    const struct ompi_topology *grid;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_CART, &grid));
    OMPI_REQUIRE_ARRAY(coords, grid->cart.ndims);
    OMPI_REQUIRE_POINTER(rank);
    int found = 0;
    for (int i = 0; i < grid->cart.ndims; i++) {
        const int coordinate = wrap(grid, i, coords[i]);
        OMPI_REQUIRE(coordinate >= 0, MPI_ERR_ARG,
                     "coords[%d] is %d, outside a dimension that is not periodic", i, coords[i]);
        found = found * grid->cart.dims[i] + coordinate;
    }
    *rank = found;
    return MPI_SUCCESS;
}

int ompi_cart_shift(MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    const struct ompi_topology *grid;
    OMPI_TRY(ompi_topology_resolve(comm, MPI_CART, &grid));
    OMPI_REQUIRE_BELOW(direction, grid->cart.ndims, MPI_ERR_ARG);
    OMPI_REQUIRE_POINTER(rank_source);
    OMPI_REQUIRE_POINTER(rank_dest);
    *rank_source = shifted(grid, grid->rank, direction, -(int64_t)disp);
    *rank_dest = shifted(grid, grid->rank, direction, disp);
    return MPI_SUCCESS;
}
