/* Ports. Each is a TCP listener of its own, on the service thread, whose callers must prove its
 * secret before we hear of them. Every call needs the lock, and those that wait may drop it. A
 * deadline is as for ompi_await. */
#ifndef OMPI_DYNAMIC_PORT_H
#define OMPI_DYNAMIC_PORT_H

#include "ompi/dynamic/port_name.h"
#include "ompi/dynamic/request.h"

int ompi_port_open(char name[OMPI_PORT_NAME_SIZE]);

/* Waits for a caller at a port of this process, and gives its socket. With `answer`, which may be
 * NULL, it gives -1 once that has come. */
int ompi_port_take(const char *name, uint64_t deadline, const struct ompi_answer *answer, int *fd);

/* Gives a socket to a port of any process. */
int ompi_port_dial(const char *name, uint64_t deadline, int *fd);

#endif
