#include "mca/btl/openib/manager.h"

#include "opal/clock.h"

struct openib_endpoint *openib_accept_peer(struct openib_module *module, struct opal_name peer,
                                           uint32_t flags)
{
    struct btl_endpoint *base;
    flags |= atomic_load(&module->base.owner->listener_flags);
    return btl_endpoint_get(&module->base, peer, flags, &base) == WEFT_OK ? openib_endpoint_of(base)
                                                                          : NULL;
}

bool openib_waits_briefly(const struct openib_endpoint *endpoint, const struct openib_rail *rail,
                          const struct openib_port *port)
{
    return endpoint->base.proc->name.link == 0 &&
           openib_expects_silence(&rail->silence, port, opal_now_ns());
}

void openib_report_dead_pair(const struct openib_module *module, const struct openib_address *peer,
                             openib_pairs working)
{
    const struct openib_address *own = &module->address;
    if (!openib_route_falls_short(own, peer, openib_route_over(own, peer, working)))
        return;
    const struct openib_route best = openib_best_route(own, peer);
    unsigned dead = 0;
    while (working & openib_pair(best.ours[dead], best.theirs[dead]))
        dead++;
    const struct openib_local_port *port = &module->rails[best.ours[dead]].port;
    opal_log_once("openib-dead-pair",
                  "%s (%s) gets no answer from %s, so openib goes on over its other ports; check "
                  "the cables, routes and MTU, or leave it out with btl_openib_if_exclude",
                  port->name, openib_port_text(&port->address).text,
                  openib_port_text(&peer->ports[best.theirs[dead]]).text);
}
