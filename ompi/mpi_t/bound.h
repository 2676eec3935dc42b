/* What MPI_T binds to a communicator: events, and the variables of its matching. Unless it says
 * otherwise, everything here needs the engine's lock, which is taken after the tools' own. */
#ifndef OMPI_MPI_T_BOUND_H
#define OMPI_MPI_T_BOUND_H

#include "mca/pml/observe.h"
#include "ompi/comm/comm.h"

/* bound.c */

/* What an event tells a tool. */
struct ompi_event_data {
    int rank, tag;
    MPI_Count bytes;
};

/* An interest in one type of event on one communicator. It hears nothing once that is freed. */
struct ompi_subscriber {
    struct opal_list link;
    MPI_Comm comm;
    enum pml_event_type type;
    /* As a pml_observer, it must not call the engine. */
    void (*hear)(struct ompi_subscriber *subscriber, struct ompi_event_data data);
};

void ompi_subscribe(struct ompi_subscriber *subscriber);
void ompi_unsubscribe(struct ompi_subscriber *subscriber);
bool ompi_has_subscribers(void);
void ompi_subscribers_tell(const struct pml_event *event);

/* The communicator in a tool's `obj_handle`, or NULL. It needs no lock. */
struct ompi_comm *ompi_bound_comm(const void *obj_handle);

/* The category of all these. It needs no lock. */
const struct mca_component *ompi_bound_owner(void);

/* ompi/observe/observe.c: the first subscriber has come, or the last has gone. */
void ompi_observe_subscribers(void);

/* events.c */

/* Callbacks run on the program's threads as its MPI calls end, without the lock. */
extern OMPI_HIDDEN bool ompi_events_are_due;
void ompi_events_deliver(void);

#endif
