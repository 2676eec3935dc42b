/* How far each rank has come in joining the job, so that none waits for one that cannot come. For
 * the daemon's loop. */
#ifndef ORTE_DAEMON_ATTENDANCE_H
#define ORTE_DAEMON_ATTENDANCE_H

#include "orte/daemon/daemon.h"

/* Zeroed for a rank that has not started. */
struct orte_attendance {
    uint32_t stage;       /* see ORTE_STAGE_CONNECTED */
    uint32_t connections; /* to the PMIx server, not finalized; a script's programs have one each */
    bool overlaps;        /* it has come to a meeting with an earlier connection unfinalized */
};

void orte_attendance_connect(struct orte_attendance *attendance);
void orte_attendance_finalize(struct orte_attendance *attendance);
/* Meetings count from 1. */
void orte_attendance_meet(struct orte_attendance *attendance, uint32_t rank, uint32_t meeting);
void orte_attendance_exit(const struct orte_attendance *attendance, uint32_t rank);

/* Posted by the PMIx server, with a rank that has closed a connection without finalizing. */
orte_handler orte_attendance_on_loss;

#endif
