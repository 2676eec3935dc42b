/* Before 5.0.2, PMIx keeps its record of each client until the server ends, and with it that of the
 * client's job. A daemon that serves one spawn after another would grow without limit. */
#ifndef ORTE_DAEMON_RECORDS_H
#define ORTE_DAEMON_RECORDS_H

/* Frees those of the clients that have hung up and whose job has been deregistered. On PMIx's
 * thread. It does nothing unless the library is the very 4.2 whose headers we were built with. */
void orte_records_sweep(void);

#endif
