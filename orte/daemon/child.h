/* Finding and starting programs: ranks and launch agents. */
#ifndef ORTE_DAEMON_CHILD_H
#define ORTE_DAEMON_CHILD_H

#include <sys/types.h>

#include "orte/daemon/bytes.h"

struct orte_child {
    const char *path;
    char *const *argv;
    char *const *env;
    const char *directory; /* NULL for ours */
    int fds[3];            /* become its standard streams; the caller closes its own copies */
    const void *cpu_mask;  /* NULL for ours */
    size_t cpu_mask_size;
    bool detach;  /* from the terminal, so that it cannot stop to ask a question */
    bool is_rank; /* the guardian kills what a rank leaves; an agent's ssh connection may stay */
    bool is_traceable; /* by our other children, also under Yama */
};

/* The child leads a process group that the guardian watches, and dies with the calling thread.
 * On failure this returns -1 with errno set and `*step` naming what failed. */
pid_t orte_child_start(const struct orte_child *child, const char **step);

/* Takes all the descriptors allowed. Children get the limit that we started with. */
void orte_raise_limits(void);

/* The allocated path of the first executable `name` in `directories` (with colons; may be NULL),
 * or NULL. Relative paths start from `base`. A name with a slash is not searched for. */
char *orte_find_program(const char *name, const char *directories, const char *base);

/* "exited with status 3" or "was killed by signal 9 (Killed)". */
void orte_print_ending(struct orte_bytes *text, int wait_status);

/* A sentence on how to get past `error`, with a space before it, or "". */
const char *orte_advice_on(int error);

#endif
