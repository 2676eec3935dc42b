/* What lets the tree of a job that tolerates faults lose a daemon, but none of the messages that it
 * held. Each message up or down ends with a number, and its origin keeps it until the other end has
 * confirmed that. When the tree has healed, all that is kept is sent again, and the other end drops
 * what it has had. For the daemon's loop. */
#ifndef ORTE_DAEMON_REPLAY_H
#define ORTE_DAEMON_REPLAY_H

#include "orte/daemon/daemon.h"

/* For a message that starts here. */
void orte_replay_keep(enum orte_tag tag, struct orte_bytes *message);

/* For one that ends here: takes its number off. False if it is to be dropped. */
bool orte_replay_admit(enum orte_tag tag, uint32_t host, struct orte_reader *message);

/* The message that is being handled has brought further hosts, and is their first. */
void orte_replay_add_hosts(void);

void orte_replay_all(void (*send)(enum orte_tag tag, const struct orte_bytes *message));

orte_handler orte_replay_on_taken, orte_replay_on_received;

#endif
