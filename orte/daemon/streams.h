/* The standard streams of this host's ranks. Output goes up to mpirun as far as its credit allows,
 * and input comes down a chunk at a time, so a slow reader at either end holds the writer back.
 * For the daemon's loop. */
#ifndef ORTE_DAEMON_STREAMS_H
#define ORTE_DAEMON_STREAMS_H

#include "orte/daemon/job.h"

void orte_streams_start(struct orte_job *job);
void orte_streams_free(struct orte_job *job);

/* Makes the rank's three descriptors. Once it has them, or has failed to start, hand them over. */
weft_status orte_streams_open(struct orte_job *job, uint32_t local, uint32_t rank, int fds[3],
                              struct opal_reason *reason);
void orte_streams_hand_over(const int fds[3]);

/* Sends what the rank has written so far, with or without credit. */
void orte_streams_drain(struct orte_job *job, uint32_t local);
/* A sentence, if what has been sent shows that the rank's MPI library will not do; or NULL. */
const char *orte_streams_explanation(const struct orte_job *job, uint32_t local);
/* Drains first. */
void orte_streams_close_all(struct orte_job *job);

bool orte_streams_are_closed(const struct orte_job *job);
/* Of any job: the credit is the host's. */
bool orte_streams_are_held_back(void);

orte_handler orte_streams_on_credit;

/* The input side, which only the first job has. A rank on mpirun's host gets mpirun's own input,
 * unless that is a terminal. */
bool orte_feed_is_needed(const struct orte_plan *plan);
weft_status orte_feed_start(const struct orte_job *job, struct opal_reason *reason);
/* A descriptor for the rank's standard input, which the caller closes; or -1, with errno set. */
int orte_feed_take(const struct orte_job *job, uint32_t local, uint32_t rank);

orte_handler orte_feed_on_input;

#endif
