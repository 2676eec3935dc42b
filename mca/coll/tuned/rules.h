/* Which algorithm runs when, as data. Nothing here keeps state. */
#ifndef MCA_COLL_TUNED_RULES_H
#define MCA_COLL_TUNED_RULES_H

#include "mca/base/text.h"
#include "mca/coll/coll.h"

enum { TUNED_RULES_VERSION = 1, TUNED_RULES_MAX = 16384 };

/* Fits a call on at least so many ranks, of at least so many bytes. */
struct tuned_rule {
    enum coll_kind kind;
    int ranks;
    size_t bytes;
    coll_planner *planner; /* NULL leaves such calls to the built-in rules */
};

/* Sorted by kind, then by ranks, then by bytes. */
struct tuned_rules {
    const struct tuned_rule *rules;
    size_t count;
    /* As in Open MPI's files, the sizes of gather, scatter, allgather and alltoall are those of all
     * ranks' blocks together. */
    bool adds_up_blocks;
};

bool tuned_rule_is_after(const struct tuned_rule *a, const struct tuned_rule *b);

/* How many of the sorted `rules` are not after `key`. */
size_t tuned_rule_place(const struct tuned_rule *rules, size_t count, const struct tuned_rule *key);

/* These have a planner for every call. */
extern const struct tuned_rules tuned_built_in_rules;

/* The planner of the last rule that fits, or NULL. `bytes` is that of one block, if there are any.
 */
coll_planner *tuned_rules_find(const struct tuned_rules *rules, enum coll_kind kind, int ranks,
                               size_t bytes);

/* Reads "weft-coll-rules 1", and then lines of "COLLECTIVE RANKS BYTES ALGORITHM" in any order. Of
 * two that differ only in the algorithm, the later one holds. Also reads Open MPI's lists of
 * numbers. Sets `rules` only on success. */
weft_status tuned_rules_parse(const struct mca_text *text, struct tuned_rules *rules,
                              struct opal_reason *reason);
void tuned_rules_free(struct tuned_rules *rules);

#endif
