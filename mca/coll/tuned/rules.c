/* The built-in rules, and the search among rules. */
#include "mca/coll/tuned/rules.h"

#include "mca/coll/tuned/algorithms.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* Chosen by contrib/loggp, so that none is far from the best on either of its networks. */
static const struct tuned_rule built_in[] = {
    {COLL_BARRIER, 0, 0, tuned_barrier_bruck},

    {COLL_BCAST, 0, 0, tuned_bcast_knomial},
    {COLL_BCAST, 3, 256 * KIB, tuned_bcast_scatter_allgather},
    {COLL_BCAST, 8, 64 * KIB, tuned_bcast_scatter_allgather},

    {COLL_GATHER, 0, 0, tuned_gather_linear},
    {COLL_GATHER, 16, 0, tuned_gather_binomial},
    {COLL_GATHER, 16, KIB, tuned_gather_linear},
    {COLL_GATHER, 64, 0, tuned_gather_binomial},
    {COLL_GATHER, 64, 4 * KIB, tuned_gather_linear},
    {COLL_GATHER, 256, 0, tuned_gather_binomial},
    {COLL_GATHER, 256, 8 * KIB, tuned_gather_linear},
    {COLL_GATHERV, 0, 0, tuned_gather_linear},
    {COLL_GATHERV, 32, 0, tuned_bundles},

    {COLL_SCATTER, 0, 0, tuned_scatter_linear},
    {COLL_SCATTER, 16, 0, tuned_scatter_binomial},
    {COLL_SCATTER, 16, KIB, tuned_scatter_linear},
    {COLL_SCATTER, 64, 0, tuned_scatter_binomial},
    {COLL_SCATTER, 64, 4 * KIB, tuned_scatter_linear},
    {COLL_SCATTERV, 0, 0, tuned_scatter_linear},
    {COLL_SCATTERV, 32, 0, tuned_bundles},

    {COLL_ALLGATHER, 0, 0, tuned_allgather_linear},
    {COLL_ALLGATHER, 4, 0, tuned_allgather_bruck},
    {COLL_ALLGATHER, 4, KIB, tuned_allgather_linear},
    {COLL_ALLGATHER, 4, 64 * KIB, tuned_allgather_ring},
    {COLL_ALLGATHER, 16, 0, tuned_allgather_bruck},
    {COLL_ALLGATHER, 16, 64 * KIB, tuned_allgather_ring},
    {COLL_ALLGATHERV, 0, 0, tuned_allgather_linear},
    {COLL_ALLGATHERV, 4, 0, tuned_allgather_bruck},
    {COLL_ALLGATHERV, 4, KIB, tuned_allgather_linear},
    {COLL_ALLGATHERV, 4, 64 * KIB, tuned_allgather_ring},
    {COLL_ALLGATHERV, 16, 0, tuned_allgather_bruck},
    {COLL_ALLGATHERV, 16, 64 * KIB, tuned_allgather_ring},

    {COLL_ALLTOALL, 0, 0, tuned_alltoall_linear},
    {COLL_ALLTOALL, 0, 256 * KIB, tuned_alltoall_pairwise},
    {COLL_ALLTOALL, 12, 0, tuned_alltoall_bruck},
    {COLL_ALLTOALL, 12, KIB, tuned_alltoall_linear},
    {COLL_ALLTOALL, 12, 256 * KIB, tuned_alltoall_pairwise},
    {COLL_ALLTOALLV, 0, 0, tuned_alltoall_linear},

    {COLL_NEIGHBOR, 0, 0, tuned_neighbor},

    {COLL_REDUCE, 0, 0, tuned_reduce_binomial},
    {COLL_REDUCE, 4, 64 * KIB, tuned_reduce_rabenseifner},
    {COLL_REDUCE, 4, 4 * MIB, tuned_reduce_pipeline},
    {COLL_REDUCE, 64, 32 * KIB, tuned_reduce_rabenseifner},

    {COLL_ALLREDUCE, 0, 0, tuned_allreduce_doubling},
    {COLL_ALLREDUCE, 0, 128 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 3, 32 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 3, 512 * KIB, tuned_allreduce_ring},
    {COLL_ALLREDUCE, 16, 32 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 16, MIB, tuned_allreduce_ring},
    {COLL_ALLREDUCE, 64, 32 * KIB, tuned_allreduce_rabenseifner},
    {COLL_ALLREDUCE, 64, 8 * MIB, tuned_allreduce_ring},
    {COLL_ALLREDUCE, 256, 32 * KIB, tuned_allreduce_rabenseifner},

    {COLL_REDUCE_SCATTER, 0, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER, 0, 512 * KIB, tuned_reduce_scatter_ring},
    {COLL_REDUCE_SCATTER, 64, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER, 64, 8 * MIB, tuned_reduce_scatter_ring},
    {COLL_REDUCE_SCATTER, 256, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER_BLOCK, 0, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER_BLOCK, 0, 512 * KIB, tuned_reduce_scatter_ring},
    {COLL_REDUCE_SCATTER_BLOCK, 64, 0, tuned_reduce_scatter_halving},
    {COLL_REDUCE_SCATTER_BLOCK, 64, 8 * MIB, tuned_reduce_scatter_ring},
    {COLL_REDUCE_SCATTER_BLOCK, 256, 0, tuned_reduce_scatter_halving},

    {COLL_SCAN, 0, 0, tuned_scan_doubling},
    {COLL_EXSCAN, 0, 0, tuned_scan_doubling},
};

const struct tuned_rules tuned_built_in_rules = {.rules = built_in,
                                                 .count = opal_count_of(built_in)};

bool tuned_rule_is_after(const struct tuned_rule *a, const struct tuned_rule *b)
{
    if (a->kind != b->kind)
        return a->kind > b->kind;
    return a->ranks != b->ranks ? a->ranks > b->ranks : a->bytes > b->bytes;
}

size_t tuned_rule_place(const struct tuned_rule *rules, size_t count, const struct tuned_rule *key)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (tuned_rule_is_after(&rules[middle], key))
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}

coll_planner *tuned_rules_find(const struct tuned_rules *rules, enum coll_kind kind, int ranks,
                               size_t bytes)
{
    if (rules->adds_up_blocks &&
        (kind == COLL_GATHER || kind == COLL_SCATTER || kind == COLL_ALLGATHER ||
         kind == COLL_ALLTOALL) &&
        __builtin_mul_overflow(bytes, (size_t)ranks, &bytes))
        bytes = SIZE_MAX;
    const struct tuned_rule call = {kind, ranks, bytes, NULL};
    for (size_t i = tuned_rule_place(rules->rules, rules->count, &call);
         i > 0 && rules->rules[i - 1].kind == kind; i--)
        if (rules->rules[i - 1].bytes <= bytes)
            return rules->rules[i - 1].planner;
    return NULL;
}
