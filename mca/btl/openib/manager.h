/* A connection manager finds out which ports reach a peer, and connects a QP over each. Everything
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
    /* Leads to openib_endpoint_up or openib_fail. The peer may have dialled first. */
    void (*dial)(struct openib_endpoint *endpoint);
    /* The endpoint is being destroyed, at any stage; this disposes of its `handshake`. */
    void (*forget)(struct openib_endpoint *endpoint);
};

/* For an authenticated request, whose answer must carry the endpoint's flags. NULL to reject it. */
struct openib_endpoint *openib_accept_peer(struct openib_module *module, struct opal_name peer,
                                           uint32_t flags);

/* How long a port that is expected to be silent has to answer. */
static const double openib_brief_wait = 0.1;

/* Only among ranks: a worker that is gone says nothing about its neighbours on the host, and one
 * that connects by weft.h may have no other BTL to go on with. */
bool openib_waits_briefly(const struct openib_endpoint *endpoint, const struct openib_rail *rail,
                          const struct openib_port *port);

/* Warns, once for the job, if the pairs that work leave the peer a worse route than the best. */
void openib_report_dead_pair(const struct openib_module *module, const struct openib_address *peer,
                             openib_pairs working);

extern const struct openib_manager openib_udcm, openib_rdmacm;

#endif
