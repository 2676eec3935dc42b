/* Connecting two communicators. Their roots first meet over a socket, where each learns the other's
 * address; the rest is the making of any intercommunicator. Every call needs the lock, and may drop
 * it. A deadline is as for ompi_await. */
#ifndef OMPI_DYNAMIC_CONNECT_H
#define OMPI_DYNAMIC_CONNECT_H

#include "ompi/comm/comm.h"
#include "ompi/dynamic/request.h"

/* What a root knows of the other root. It starts as zeros, and then holds that one's world. */
struct ompi_meeting {
    bool has_met;
    struct opal_name other;
    uint64_t nonce;                /* the same on both sides */
    struct opal_reason difference; /* of the jobs' parameters, if that has kept them apart */
};

/* With `answer`, which may be NULL, it gives up without an error once that has come. */
int ompi_meet_caller(const char *port_name, uint64_t deadline, const struct ompi_answer *answer,
                     struct ompi_meeting *meeting);
int ompi_meet_at_port(const char *port_name, uint64_t deadline, struct ompi_meeting *meeting);

/* Collective. `error` and `meeting` count only at the root; every rank gives the root's error, or
 * else gets the intercommunicator. It ends the meeting. */
int ompi_connect_ranks(struct ompi_comm *comm, int root, int error, struct ompi_meeting *meeting,
                       MPI_Comm *intercomm);

/* The checks of a call that is collective over an intracommunicator, and has a root. */
int ompi_connect_resolve(MPI_Comm handle, int root, MPI_Comm *result, struct ompi_comm **comm);

#endif
