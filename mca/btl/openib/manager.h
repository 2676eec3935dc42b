/* A connection manager finds out which ports reach a peer, and connects QPs over them. Everything
 * runs on the service thread. */
#ifndef MCA_BTL_OPENIB_MANAGER_H
#define MCA_BTL_OPENIB_MANAGER_H

#include "mca/btl/openib/endpoint.h"
#include "mca/btl/openib/route.h"

struct openib_manager {
    const char *name;
    /* Fills in each port's `listener`. `close` follows, also after a failure. */
    weft_status (*listen)(struct openib_module *module, struct opal_reason *reason);
    void (*close)(struct openib_module *module);
    /* Each leads to openib_connection_up or openib_fail, and the peer may have dialled first. The
     * second is for an endpoint that is up: it raises the generation, and leaves alone a connection
     * that is up. */
    void (*dial)(struct openib_endpoint *endpoint);
    void (*redial)(struct openib_endpoint *endpoint);
    /* Tries some of the endpoint's `improvements`; an answer leads to openib_take_answer. */
    void (*probe)(struct openib_endpoint *endpoint);
    /* The connection is being destroyed, at any stage. */
    void (*release)(struct openib_connection *connection);
    /* So is the endpoint, which has none left; this disposes of its `handshake`. */
    void (*forget)(struct openib_endpoint *endpoint);
};

/* For an authenticated request, whose answer must carry the endpoint's flags. NULL to reject it. */
struct openib_endpoint *openib_accept_peer(struct openib_module *module, struct opal_name peer,
                                           uint32_t flags);

/* How long a port that is expected to be silent has to answer. */
static const double openib_brief_wait = 0.1;

/* Only where a later BTL can take over, and only among ranks: a worker that is gone says nothing
 * about its neighbours on the host. */
bool openib_waits_briefly(const struct openib_endpoint *endpoint, const struct openib_rail *rail,
                          const struct openib_port *port);

/* A worker that has many connections to make answers late, and is waited for as long as it is
 * making some. The first notes a message from it, on whichever link, and the second looks back so
 * many seconds for one. A rank has only one link. */
void openib_note_heard(const struct openib_rail *rail, struct opal_name worker);
bool openib_was_heard(const struct openib_rail *rail, struct opal_name worker, double seconds);

/* For a wait that has run out. A stopped rank is alive, and its wait begins anew. Until the
 * launcher has answered, call this again every `openib_answer_wait` seconds. */
enum opal_stop_answer openib_ask_if_stopped(struct openib_endpoint *endpoint);
static const double openib_answer_wait = 0.25;

/* The seconds for which an endpoint that is up tries to get a new connection. */
double openib_patience(struct openib_endpoint *endpoint);

/* The rest is for an endpoint that knows its peer's address. */
unsigned openib_queue_count(const struct openib_endpoint *endpoint);

/* Warns if the pairs that work leave the peer a worse route than the best. */
void openib_report_dead_pair(const struct openib_endpoint *endpoint, openib_pairs working);

/* Says which pairs would improve on a new connection. They are then probed now and again. */
void openib_note_improvements(struct openib_endpoint *endpoint, openib_pairs pairs);
void openib_take_answer(struct openib_endpoint *endpoint, openib_pairs pair);

/* The module's timer for those probes, and a reason to think that they will be answered. */
void openib_reprobe(evutil_socket_t fd, short what, void *argument);
void openib_reprobe_now(struct openib_module *module);

extern const struct openib_manager openib_udcm, openib_rdmacm;

#endif
