/* The daemons' links: a radix tree rooted at mpirun, with heartbeats, and direct links that are
 * dialled on first use. Parents dial their children, so nobody has to reach mpirun's host first. */
#ifndef ORTE_DAEMON_TREE_H
#define ORTE_DAEMON_TREE_H

#include "orte/daemon/wire.h"

/* Starts listening, which a job on one host never does. `*contact` lasts until the close. */
weft_status orte_tree_open(const char **contact, struct opal_reason *reason);
/* Starts the heartbeats, whenever more hosts are known. */
void orte_tree_start(void);
/* The daemons below take this as the end of the job. Not from a handler. */
void orte_tree_close(void);

/* Where faults are tolerated, mpirun takes a lost host out of the tree, for good. Its children go
 * to its parent, and no message is lost but that host's own. */
void orte_tree_heal(uint32_t lost_host);
bool orte_tree_is_lost(uint32_t host);
void orte_tree_on_heal(uint32_t host, struct orte_reader *message);

uint32_t orte_tree_parent(uint32_t host);
/* `host` itself if it is `root`, else the child of `root` that it is under, else ORTE_EVERY_HOST.
 */
uint32_t orte_tree_branch(uint32_t root, uint32_t host);

/* Whether the kernel has everything that was sent to our children. */
bool orte_tree_is_flushed(void);

/* An empty message from this host, or one for orte_send_down. Any thread. */
struct orte_bytes orte_message(void);
struct orte_bytes orte_message_to(uint32_t host);

/* These take over `message`, which may be NULL if there is only the tag to say. A failure to
 * deliver ends the job, so it is not the caller's concern. Any thread. */
void orte_send_up(enum orte_tag tag, struct orte_bytes *message);
/* From mpirun: to the message's host, or to ORTE_EVERY_HOST, mpirun's own included. */
void orte_send_down(enum orte_tag tag, struct orte_bytes *message);

/* Over a link of its own, unless `host` is a neighbour in the tree. False if that host is lost. */
bool orte_send_direct(uint32_t host, enum orte_tag tag, struct orte_bytes *message);

#endif
