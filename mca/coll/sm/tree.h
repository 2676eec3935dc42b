/* The trees of a team with many members.
 *
 * Posts climb a tree that follows the hardware: first among those who share an L3 cache, then a
 * NUMA node, then a package. A result's bits must not depend on that, so operands are always
 * combined in pairs by rank: 0 with 1, 2 with 3, then those two sums, and so on. A member combines
 * the ranges of that kind that are whole below it, and posts one partial sum for each. Where ranks
 * are bound in order, that is one or few. */
#ifndef MCA_COLL_SM_TREE_H
#define MCA_COLL_SM_TREE_H

#include "opal/topology/topology.h"

/* A partial sum that a member takes in: its own operand, or one of those in a child's post. */
struct sm_input {
    uint16_t member, index;
    uint8_t merges; /* how often the last two on the stack are combined, once it is there */
};

/* One member's part in a tree. Member 0 is the root, and a parent has a lower rank. */
struct sm_fan_in {
    int parent; /* -1 for the root */
    int input_count, output_count;
    int depth;               /* of the stack */
    int widest;              /* the most partial sums in any member's post */
    struct sm_input *inputs; /* by rank */
};

struct sm_tree {
    struct sm_fan_in by_locality;
    struct sm_fan_in
        by_rank;       /* each post is one sum; for operands that are too long for the other */
    uint16_t *leaders; /* each member's, of those that share its cache; NULL if that is no help */

    const char **stack;
    char *spare; /* for the sums on the stack beyond those that are posted */
    size_t spare_bytes;
};

/* `localities` has each member's, or is NULL. NULL without memory. */
struct sm_tree *sm_tree_create(int rank, int size, int radix,
                               const struct opal_locality *localities);

/* Accepts NULL. */
void sm_tree_destroy(struct sm_tree *tree);

#endif
