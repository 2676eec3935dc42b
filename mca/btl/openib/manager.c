#include "mca/btl/openib/manager.h"

#include "opal/clock.h"

static const double reprobe_shortest = 1.0, reprobe_longest = 8.0;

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

double openib_patience(struct openib_endpoint *endpoint)
{
    /* A rank whose idle connection was closed is more likely stopped than lost. */
    enum { REOPEN_FACTOR = 60 };
    const struct btl_owner *owner = endpoint->base.module->owner;
    if (endpoint->base.flags & BTL_PEER_MODE)
        return 0.3 * owner->peer_timeout;
    opal_lock(&endpoint->module->lock);
    const bool reopens = !endpoint->has_broken && endpoint->base.proc->name.link == 0;
    opal_unlock(&endpoint->module->lock);
    return owner->connect_timeout * (reopens ? REOPEN_FACTOR : 1);
}

unsigned openib_queue_count(const struct openib_endpoint *endpoint)
{
    return (unsigned)opal_min(endpoint->module->address.queue_count,
                              endpoint->peer_address.queue_count);
}

void openib_report_dead_pair(const struct openib_endpoint *endpoint, openib_pairs working)
{
    const struct openib_module *module = endpoint->module;
    const struct openib_address *own = &module->address, *peer = &endpoint->peer_address;
    if (!openib_route_falls_short(own, peer, openib_route_over(own, peer, working)))
        return;
    const struct openib_route best = openib_best_route(own, peer);
    unsigned dead = 0;
    while (working & openib_pair(best.ours[dead], best.theirs[dead]))
        dead++;
    const struct openib_rail *rail = &module->rails[best.ours[dead]];
    openib_warn_of_port(rail,
                        "%s (%s) gets no answer from %s, so openib goes on over its other ports "
                        "until it does; check the cables, routes and MTU, or leave it out with "
                        "btl_openib_if_exclude",
                        rail->port.name, openib_port_text(&rail->port.address).text,
                        openib_port_text(&peer->ports[best.theirs[dead]]).text);
}

void openib_note_improvements(struct openib_endpoint *endpoint, openib_pairs pairs)
{
    struct openib_module *module = endpoint->module;
    opal_list_remove(&endpoint->degraded);
    endpoint->improvements = pairs;
    if (!pairs)
        return;
    if (opal_list_is_empty(&module->degraded))
        openib_set_timer(module->reprobe, module->reprobe_seconds = reprobe_shortest);
    opal_list_append(&module->degraded, &endpoint->degraded);
}

void openib_take_answer(struct openib_endpoint *endpoint, openib_pairs pair)
{
    if (!(endpoint->improvements & pair) || openib_is_ending(endpoint))
        return;
    openib_note_improvements(endpoint, 0);
    endpoint->module->manager->redial(endpoint);
    openib_reprobe_now(endpoint->module);
}

void openib_reprobe_now(struct openib_module *module)
{
    module->reprobe_seconds = reprobe_shortest;
    openib_set_timer(module->reprobe, 0);
}

/* One endpoint at a time, however many have lost a rail: an answer brings on the next at once. On
 * RoCE a probe can block this thread for a second, so it also rests in proportion to that. */
void openib_reprobe(evutil_socket_t fd, short what, void *argument)
{
    enum { REST_FACTOR = 10 };
    (void)fd, (void)what;
    struct openib_module *module = argument;
    struct opal_list *link = opal_list_pop(&module->degraded);
    if (!link)
        return;
    struct openib_endpoint *endpoint = opal_container_of(link, struct openib_endpoint, degraded);
    const uint64_t start = opal_now_ns();
    if (!openib_is_ending(endpoint)) {
        opal_list_append(&module->degraded, link);
        module->manager->probe(endpoint);
    }
    openib_set_timer(module->reprobe, module->reprobe_seconds +
                                          REST_FACTOR * 1e-9 * (double)(opal_now_ns() - start));
    if (module->reprobe_seconds < reprobe_longest)
        module->reprobe_seconds *= 2;
}
