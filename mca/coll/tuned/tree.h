/* A k-nomial tree. Nodes are ranks counted from the root, and the subtree of a node is a range that
 * starts with it. */
#ifndef MCA_COLL_TUNED_TREE_H
#define MCA_COLL_TUNED_TREE_H

#include "mca/coll/tuned/algorithms.h"

struct tree {
    int size, root, radix;
    int self;
};

static inline struct tree tree_of(const struct coll_plan *plan, int root, int radix)
{
    return (struct tree){plan->size, root, radix, coll_wrap(plan->rank - root, plan->size)};
}

static inline int tree_rank(const struct tree *tree, int node)
{
    return coll_wrap(node + tree->root, tree->size);
}

/* The largest power of the radix that divides `node`, which is not the root. */
static inline int64_t tree_span(const struct tree *tree, int node)
{
    int64_t span = 1;
    while (node % (span * tree->radix) == 0)
        span *= tree->radix;
    return span;
}

/* One past the last node below `node`; so for a child, also the next child. */
static inline int tree_end(const struct tree *tree, int node)
{
    const int64_t end = node == 0 ? tree->size : node + tree_span(tree, node);
    return end < tree->size ? (int)end : tree->size;
}

static inline int tree_parent_rank(const struct tree *tree)
{
    const int64_t siblings = tree_span(tree, tree->self) * tree->radix;
    return tree_rank(tree, tree->self - (int)(tree->self % siblings));
}

/* The child whose subtree ends at `end`, which is beyond self + 1. */
static inline int tree_child_before(const struct tree *tree, int end)
{
    const int distance = end - 1 - tree->self;
    int64_t span = 1;
    while (span * tree->radix <= distance)
        span *= tree->radix;
    return end - 1 - (int)(distance % span);
}

#endif
