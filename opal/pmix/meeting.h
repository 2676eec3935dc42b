/* The ranks of a job meet once for each worker that joins it, all in the same order. */
#ifndef OPAL_PMIX_MEETING_H
#define OPAL_PMIX_MEETING_H

#include "opal/pmix/job.h"

enum { OPAL_MEETING_KEY_SIZE = 32 };

/* Publishes `card` under a new `key`, which is the same on every rank. A fence must follow. From
 * the second meeting on, it waits for the other ranks of this host. Not from a callback. */
weft_status opal_job_begin_meeting(char key[OPAL_MEETING_KEY_SIZE], const void *card,
                                   size_t length);

#endif
