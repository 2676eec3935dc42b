/* Lines such as "rank 0=n1 slot=1:0-2". No I/O; the memory is the arena's.
 * For mpirun's main thread. */
#ifndef ORTE_CLI_RANKFILE_H
#define ORTE_CLI_RANKFILE_H

#include "mca/base/text.h"

struct orte_rank_line {
    uint32_t rank;
    unsigned number;
    char *host;       /* a name, or +nK for the K-th host */
    const char *cpus; /* or NULL */
};

struct orte_rankfile {
    struct orte_rank_line *lines; /* one for each rank from 0 up, in that order */
    uint32_t count;
};

weft_status orte_parse_rankfile(const struct mca_text *text, struct orte_rankfile *rankfile,
                                struct opal_reason *reason);

#endif
