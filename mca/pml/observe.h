/* Watching the matching of MPI's worker, for tools. Every call needs the worker's lock. */
#ifndef MCA_PML_OBSERVE_H
#define MCA_PML_OBSERVE_H

#include "mca/pml/pml.h"

enum pml_event_type {
    PML_EVENT_MATCHED, /* a message has come, and a posted receive takes it */
    PML_EVENT_KEPT,    /* a message has come, and no receive takes it yet */
    PML_EVENT_TAKEN,   /* a receive takes such a message */
    PML_EVENT_CONNECTED,
    PML_EVENT_TYPES
};

/* Only the program's own messages make events. */
struct pml_event {
    enum pml_event_type type;
    struct opal_name peer; /* of a connection, which has nothing else */
    uint32_t context;
    uint64_t word;
    size_t length;
    uint32_t note;                    /* see pml_send_note; 0 if there is none */
    const struct opal_buffer *buffer; /* of the receive, if there is one */
    size_t queue_length;              /* when it is taken: of the kept messages, with this one */
};

/* May be called inside a BTL's upcall, and by the stand-in, so it must not call the engine. */
typedef void pml_observer(const struct pml_event *event);

/* NULL ends it. The first two types of event, and notes, come only with `sees_arrivals`, which puts
 * another function in the place of the one that takes frames. */
OPAL_API void pml_observe(struct pml_worker *worker, pml_observer *observer, bool sees_arrivals);

/* Has the peer's observer see `note` with the next message of this route and length. */
OPAL_API void pml_send_note(const struct pml_route *to, size_t length, uint32_t note);

/* Each fills in a number for every rank that the team's messages can name. */
OPAL_API void pml_count_posted(const struct pml_team *team, unsigned counts[]);
OPAL_API void pml_count_kept(const struct pml_team *team, unsigned counts[]);
OPAL_API void pml_count_connections(const struct pml_team *team, unsigned counts[]);

/* The rest is the engine's own. */

struct pml_engine;

void pml_observe_taking(struct pml_engine *engine, const struct pml_request *receive,
                        const struct pml_message *message);

#endif
