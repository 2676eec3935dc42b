/* Keeps strangers away from the PMIx server, whose loopback port every user of the host can reach.
 * PMIx reads a caller's first message with a blocking call on its only working thread, and parses
 * it before it knows the caller. One silent connection would stall the job for ever. */
#ifndef ORTE_DAEMON_SCREEN_H
#define ORTE_DAEMON_SCREEN_H

/* From now on, only callers that know the start of our jobs' namespaces get through. Call it right
 * before PMIx_server_init, when the daemon's own listener is open. */
void orte_screen_start(void);

#endif
