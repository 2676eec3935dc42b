/* MPI_Dims_create: the factors whose largest and smallest differ least; of two such sets, the one
 * whose smallest is larger, or else its next smallest, and so on. */
#include <string.h>

#include "ompi/topo/topology.h"

/* No int has more divisors, or as many factors above 1. */
enum { DIVISORS_MAX = 1600, FACTORS_MAX = 32 };

struct search {
    int divisors[DIVISORS_MAX], divisor_count; /* ascending */
    int count;
    int trial[FACTORS_MAX], best[FACTORS_MAX]; /* descending */
    int64_t best_spread;
};

static void list_divisors(struct search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
}

/* Exact up to INT_MAX, and above that just larger. */
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

/* The trial's spread is no wider than the best. */
static void keep_if_better(struct search *search)
{
    int last = search->count - 1;
    const int spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread < search->best_spread || search->trial[last] > search->best[last]) {
        search->best_spread = spread;
        memcpy(search->best, search->trial, sizeof search->best);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): at most FACTORS_MAX deep */
static void extend(struct search *search, int chosen, int rest)
{
    const int left = search->count - chosen;
    if (chosen > 0) {
        const int64_t least_useful = search->trial[0] - search->best_spread;
        if (search->trial[chosen - 1] < least_useful ||
            (least_useful > 1 && power(least_useful, left) > rest))
            return;
    }
    if (left == 0) {
        keep_if_better(search);
        return;
    }
    const int limit =
        chosen > 0 && search->trial[chosen - 1] < rest ? search->trial[chosen - 1] : rest;
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= limit; i++) {
        const int factor = search->divisors[i];
        if (rest % factor != 0 || power(factor, left) < rest)
            continue;
        search->trial[chosen] = factor;
        extend(search, chosen + 1, rest / factor);
    }
}

int ompi_dims_create(int nnodes, int ndims, int dims[])
{
    OMPI_REQUIRE(nnodes > 0, MPI_ERR_ARG, "nnodes is %d; it must be positive", nnodes);
    OMPI_REQUIRE_NATURAL(ndims, MPI_ERR_DIMS);
    OMPI_REQUIRE_ARRAY(dims, ndims);
    int rest = nnodes, open = 0;
    for (int i = 0; i < ndims; i++) {
        OMPI_REQUIRE(dims[i] == 0 || (dims[i] > 0 && rest % dims[i] == 0), MPI_ERR_DIMS,
                     "dims[%d] is %d, which does not fit into %d nodes", i, dims[i], nnodes);
        rest /= dims[i] ? dims[i] : 1;
        open += dims[i] == 0;
    }
    OMPI_REQUIRE(open > 0 || rest == 1, MPI_ERR_DIMS, "dims do not multiply to %d nodes", nnodes);
    if (open == 0)
        return MPI_SUCCESS;

    struct search search = {.count = open < FACTORS_MAX ? open : FACTORS_MAX,
                            .best_spread = INT_MAX};
    list_divisors(&search, rest);
    extend(&search, 0, rest);
    for (int i = 0, next = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = next < search.count ? search.best[next++] : 1;
    return MPI_SUCCESS;
}
