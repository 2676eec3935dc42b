/* The keys under which workers publish their addresses. Launchers cache what was fetched, so no key
 * is used twice, even by the programs that a rank's script runs in turn. Not from a callback. */
#ifndef OPAL_JOB_WIREUP_H
#define OPAL_JOB_WIREUP_H

#include "opal/job/job.h"

enum { OPAL_WIREUP_KEY_SIZE = 48 };

enum opal_wireup_kind {
    OPAL_WIREUP_WORLD,  /* MPI_Init, which all ranks call */
    OPAL_WIREUP_WORKER, /* a worker of weft.h, which all ranks make in the same order */
    OPAL_WIREUP_SESSION /* MPI without MPI_Init, which any ranks may start at any time */
};

/* Publishes `address` under a new `key`, which is the same on every rank. Unless it is for a
 * session, a fence must follow, and the call may wait for the other ranks of this host.
 * WEFT_ERR_UNSUPPORTED, which is logged, if the launcher could not carry out that fence. */
weft_status opal_wireup_publish(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                                const void *address, size_t length);

#endif
