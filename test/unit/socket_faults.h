/* Makes the sockets of a program linked with $(SOCKET_FAULTS) awkward, and counts their calls.
 * Only the thread that sets `socket_faults` is affected. */
#ifndef TEST_UNIT_SOCKET_FAULTS_H
#define TEST_UNIT_SOCKET_FAULTS_H

#include <stddef.h>

struct socket_faults {
    size_t longest; /* unless 0, calls move at most this many bytes, and some are interrupted */
    unsigned long writes, reads; /* calls so far */
};
extern _Thread_local struct socket_faults socket_faults;

/* The same sequence in every run; below `bound`. */
size_t next_random(size_t bound);

size_t count_descriptors(void);

#endif
