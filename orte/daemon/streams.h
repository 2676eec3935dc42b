/* The standard streams of this host's ranks. Output goes up to mpirun as far as its credit allows,
 * and input comes down a chunk at a time, so a slow reader at either end holds the writer back.
 * For the daemon's loop. */
#ifndef ORTE_DAEMON_STREAMS_H
#define ORTE_DAEMON_STREAMS_H

#include "orte/daemon/daemon.h"

weft_status orte_streams_start(uint32_t local_count, struct opal_reason *reason);

/* Makes the rank's three descriptors. Once it has them, or has failed to start, hand them over. */
weft_status orte_streams_open(uint32_t local, uint32_t rank, int fds[3],
                              struct opal_reason *reason);
void orte_streams_hand_over(const int fds[3]);

/* Sends what the rank has written so far, with or without credit. */
void orte_streams_drain(uint32_t local);
/* Drains first. */
void orte_streams_close_all(void);

bool orte_streams_are_closed(void);
bool orte_streams_are_held_back(void);

orte_handler orte_streams_on_credit;

/* The input side. A rank on mpirun's host gets mpirun's own input, unless that is a terminal. */
bool orte_feed_is_needed(void);
weft_status orte_feed_start(uint32_t local_count, struct opal_reason *reason);
/* A descriptor for the rank's standard input, which the caller closes; or -1, with errno set. */
int orte_feed_take(uint32_t local, uint32_t rank);

orte_handler orte_feed_on_input;

#endif
