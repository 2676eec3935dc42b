/* Passes what ranks ask of mpirun up the tree, and the answers back. For the daemon's loop. */
#ifndef ORTE_DAEMON_REQUEST_H
#define ORTE_DAEMON_REQUEST_H

#include "orte/daemon/daemon.h"

/* Posted with the process that asks, a waiter and the words. */
orte_handler orte_request_on_local;
orte_handler orte_request_on_reply;

#endif
