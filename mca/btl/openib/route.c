#include "mca/btl/openib/route.h"

#include <string.h>

typedef bool pair_test(const struct openib_port *a, const struct openib_port *b);

/* Two limited members of a partition cannot talk. */
static bool share_partition(const struct openib_port *a, const struct openib_port *b)
{
    return ((a->pkey ^ b->pkey) & OPENIB_PKEY_PARTITION) == 0 &&
           ((a->pkey | b->pkey) & OPENIB_PKEY_FULL_MEMBER);
}

static bool are_compatible(const struct openib_port *a, const struct openib_port *b)
{
    return a->link == b->link && IN6_IS_ADDR_V4MAPPED(&a->gid) == IN6_IS_ADDR_V4MAPPED(&b->gid) &&
           share_partition(a, b);
}

bool openib_ports_share_network(const struct openib_port *a, const struct openib_port *b)
{
    const struct opal_ip network = {b->gid, (unsigned)opal_min(a->prefix, b->prefix)};
    return are_compatible(a, b) && opal_ip_is_within(&(struct opal_ip){a->gid, 128}, &network);
}

static bool is_routable(const struct openib_port *port)
{
    return (port->link == OPENIB_ROCE_V2 || port->link == OPENIB_IWARP) &&
           !opal_ip_is_link_local(&(struct opal_ip){port->gid, 128});
}

static bool may_be_routed(const struct openib_port *a, const struct openib_port *b)
{
    return are_compatible(a, b) && is_routable(a) && is_routable(b);
}

static bool neither_is_spare(const struct openib_port *a, const struct openib_port *b)
{
    return !a->is_spare && !b->is_spare;
}

static openib_pairs pairs_where(const struct openib_address *ours,
                                const struct openib_address *theirs, pair_test *holds)
{
    openib_pairs pairs = 0;
    for (unsigned i = 0; i < ours->port_count; i++)
        for (unsigned j = 0; j < theirs->port_count; j++)
            if (holds(&ours->ports[i], &theirs->ports[j]))
                pairs |= openib_pair(i, j);
    return pairs;
}

openib_pairs openib_candidates(const struct openib_address *ours,
                               const struct openib_address *theirs)
{
    if (ours->manager != theirs->manager)
        return 0;
    const openib_pairs local = pairs_where(ours, theirs, openib_ports_share_network);
    return local ? local : pairs_where(ours, theirs, may_be_routed);
}

/* Each port of the leading side takes the first free port of the other that it is paired with. */
static struct openib_route match(openib_pairs pairs, bool we_lead, unsigned most)
{
    struct openib_route route = {0};
    bool taken[OPENIB_RAILS_MAX] = {false};
    for (unsigned i = 0; i < OPENIB_RAILS_MAX && route.count < most; i++) {
        for (unsigned j = 0; j < OPENIB_RAILS_MAX; j++) {
            if (taken[j] || !(pairs & (we_lead ? openib_pair(i, j) : openib_pair(j, i))))
                continue;
            taken[j] = true;
            route.ours[route.count] = (uint8_t)i;
            route.theirs[route.count++] = (uint8_t)j;
            break;
        }
    }
    return we_lead ? route : openib_route_mirror(route);
}

static struct openib_route rotate(struct openib_route route, unsigned steps)
{
    struct openib_route rotated = {.count = route.count};
    for (unsigned i = 0; i < route.count; i++) {
        rotated.ours[i] = route.ours[(i + steps) % route.count];
        rotated.theirs[i] = route.theirs[(i + steps) % route.count];
    }
    return rotated;
}

struct openib_route openib_route_over(const struct openib_address *ours,
                                      const struct openib_address *theirs, openib_pairs usable)
{
    usable &= openib_candidates(ours, theirs);
    const openib_pairs preferred = usable & pairs_where(ours, theirs, neither_is_spare);
    /* Routed pairs may well share their links, so striping over them promises nothing. */
    const bool stripes = preferred & pairs_where(ours, theirs, openib_ports_share_network);
    /* The same address leads on both sides, so that they agree on the order of the QPs. */
    const bool we_lead = memcmp(ours, theirs, sizeof *ours) <= 0;
    return rotate(match(preferred ? preferred : usable, we_lead, stripes ? OPENIB_RAILS_MAX : 1),
                  (unsigned)opal_max(ours->turn, theirs->turn));
}

bool openib_route_falls_short(const struct openib_address *ours,
                              const struct openib_address *theirs, struct openib_route route)
{
    const struct openib_route best = openib_best_route(ours, theirs);
    const openib_pairs preferred = pairs_where(ours, theirs, neither_is_spare);
    return route.count < best.count ||
           ((openib_route_pairs(best) & preferred) && !(openib_route_pairs(route) & preferred));
}

openib_pairs openib_improvements(const struct openib_address *ours,
                                 const struct openib_address *theirs, struct openib_route route)
{
    openib_pairs found = 0;
    for (unsigned bit = 0; bit < OPENIB_RAILS_MAX * OPENIB_RAILS_MAX; bit++) {
        const openib_pairs pair = (openib_pairs)(1U << bit);
        const struct openib_route with =
            openib_route_over(ours, theirs, openib_route_pairs(route) | pair);
        if (with.count > route.count || (openib_route_falls_short(ours, theirs, route) &&
                                         !openib_route_falls_short(ours, theirs, with)))
            found |= pair;
    }
    return found;
}

struct openib_route openib_route_mirror(struct openib_route route)
{
    struct openib_route mirror = {.count = route.count};
    memcpy(mirror.ours, route.theirs, sizeof mirror.ours);
    memcpy(mirror.theirs, route.ours, sizeof mirror.theirs);
    return mirror;
}

openib_pairs openib_route_pairs(struct openib_route route)
{
    openib_pairs pairs = 0;
    for (unsigned i = 0; i < route.count; i++) {
        if (i == OPENIB_RAILS_MAX || route.ours[i] >= OPENIB_RAILS_MAX ||
            route.theirs[i] >= OPENIB_RAILS_MAX)
            return 0;
        pairs |= openib_pair(route.ours[i], route.theirs[i]);
    }
    return pairs;
}
