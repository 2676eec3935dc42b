/* Writes to one of mpirun's own streams from a thread. The descriptor is shared with other
 * programs, so it cannot be made non-blocking, and the loop must never wait for a reader.
 * Call from the loop only. The thread never ends, so a writer lasts as long as the process. */
#ifndef ORTE_HEAD_WRITER_H
#define ORTE_HEAD_WRITER_H

#include "opal/lock.h"
#include "orte/daemon/daemon.h"

struct orte_writer {
    int fd;
    /* Called from the loop when the backlog has shrunk, with 0 or the errno that lost it. */
    void (*on_written)(int fd, int error);
    size_t backlog; /* put, and not yet known to be written */
    bool has_thread;

    struct opal_mutex lock; /* guards the queue */
    pthread_cond_t has_work;
    struct orte_bytes queue;
};

void orte_writer_init(struct orte_writer *writer, int fd, void (*on_written)(int, int));

/* Copies the bytes. */
void orte_writer_put(struct orte_writer *writer, const void *data, size_t length);

#endif
