/* The faults that chaos.c brings on itself. */
#ifndef TEST_FAULT_FAULTS_H
#define TEST_FAULT_FAULTS_H

/* Each is its letter on the command line. All but the first need a test host or a guest, and the
 * last two do nothing on mpirun's host. */
enum fault {
    KILL_RANK = 'r',
    BREAK_LINK = 'l', /* one of this rank's connections to the others */
    KILL_DAEMON = 'd',
    CUT_HOST = 'c' /* its network goes down */
};

/* From a thread of its own, so that it can come at any point. */
void strike_after(enum fault fault, unsigned microseconds);

#endif
