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
    const struct btl_module *module = endpoint->base.module;
    return endpoint->base.proc->name.link == 0 && module->order + 1 < module->owner->module_count &&
           openib_expects_silence(&rail->silence, port, opal_now_ns());
}

static double seconds_since(uint64_t ns)
{
    return (double)(opal_now_ns() - ns) * 1e-9;
}

static uint64_t *heard_at(const struct openib_rail *rail, struct opal_name worker)
{
    worker.link = openib_rail_index(rail);
    return &rail->module->heard_ns[opal_name_hash(worker) % OPENIB_HEARD_BUCKETS];
}

void openib_note_heard(const struct openib_rail *rail, struct opal_name worker)
{
    *heard_at(rail, worker) = opal_now_ns();
}

bool openib_was_heard(const struct openib_rail *rail, struct opal_name worker, double seconds)
{
    const uint64_t heard = *heard_at(rail, worker);
    return worker.link != 0 && heard > 0 && seconds_since(heard) < seconds;
}

enum opal_stop_answer openib_ask_if_stopped(struct openib_endpoint *endpoint)
{
    enum { FRESH_SECONDS = 10 }; /* an older answer is left over from a wait that ended well */
    const struct opal_name peer = endpoint->base.proc->name;
    if (endpoint->stop_query) {
        const enum opal_stop_answer answer = opal_stop_query_answer(endpoint->stop_query);
        if (answer == OPAL_NOT_YET_KNOWN)
            return answer;
        opal_stop_query_end(endpoint->stop_query);
        endpoint->stop_query = NULL;
        /* One that has just been continued may have had no time to answer. */
        const bool was_stopped = endpoint->was_stopped;
        endpoint->was_stopped = answer == OPAL_IS_STOPPED;
        if (seconds_since(endpoint->asked_ns) < FRESH_SECONDS)
            return was_stopped ? OPAL_IS_STOPPED : answer;
    }
    endpoint->stop_query = peer.link == 0 ? opal_stop_query_begin(peer) : NULL;
    endpoint->asked_ns = opal_now_ns();
    return endpoint->stop_query ? OPAL_NOT_YET_KNOWN : OPAL_IS_NOT_STOPPED;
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
    openib_set_timer(module->reprobe, module->reprobe_seconds + REST_FACTOR * seconds_since(start));
    if (module->reprobe_seconds < reprobe_longest)
        module->reprobe_seconds *= 2;
}
