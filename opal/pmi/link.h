/* The connection to a launcher that speaks PMI 1.1: a line for each command, and one for its reply.
 * It has a thread of its own, so that any other may wait for a reply. */
#ifndef OPAL_PMI_LINK_H
#define OPAL_PMI_LINK_H

#include "opal/list.h"
#include "opal/log.h"

enum { OPAL_PMI_LINE_MAX = 1024 }; /* all that Slurm reads */

/* The caller keeps it until `answered` starts, and may submit it again from there. */
struct opal_pmi_request {
    struct opal_list link;
    char line[OPAL_PMI_LINE_MAX]; /* without the newline */
    uint64_t not_before_ns;
    /* On the link's thread. WEFT_ERR_NOT_FOUND if the launcher refuses, and WEFT_ERR_UNREACHABLE,
     * with an empty reply, if it has gone. */
    void (*answered)(struct opal_pmi_request *request, weft_status status, const char *reply);
};

/* Takes the connection that the environment offers. A process can do so only once. */
weft_status opal_pmi_open(uint32_t *rank, uint32_t *size, struct opal_reason *reason);

/* Answers what is left. No other thread may use the link any more. */
void opal_pmi_close(void);

/* Commands go in the order in which they fall due, but a get may pass a barrier that lasts. */
void opal_pmi_submit(struct opal_pmi_request *request);

/* Waits for the reply. On success `*reply`, if asked for, is the caller's to free. */
weft_status opal_pmi_ask(char **reply, const char *format, ...) OPAL_PRINTF(2, 3);

/* Has the launcher end the job, once it has read our output. */
void opal_pmi_abort(int exit_status);

#endif
