#include "mca/btl/openib/address.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#include "mca/btl/openib/queues.h"

bool openib_address_parse(const void *bytes, size_t length, struct openib_address *address)
{
    if (length != sizeof *address)
        return false;
    memcpy(address, bytes, length);
    if (address->version != OPENIB_WIRE_VERSION || address->manager > OPENIB_RDMACM ||
        address->port_count == 0 || address->port_count > OPENIB_RAILS_MAX)
        return false;
    for (unsigned i = 0; i < address->port_count; i++) {
        const struct openib_port *port = &address->ports[i];
        if (port->link > OPENIB_IWARP || port->prefix > 128 || port->mtu < IBV_MTU_256 ||
            port->mtu > IBV_MTU_4096)
            return false;
    }
    return true;
}

bool openib_terms_are_valid(struct openib_terms terms)
{
    return terms.id != 0 && terms.frame_limit >= OPENIB_FRAME_MIN &&
           terms.frame_limit <= OPENIB_FRAME_MAX && terms.window > 0 && terms.window <= UINT16_MAX;
}

unsigned openib_gid_merit(struct in6_addr gid, enum openib_link link)
{
    const struct opal_ip ip = {gid, 128};
    if (IN6_IS_ADDR_UNSPECIFIED(&gid))
        return 0;
    const unsigned reach = opal_ip_is_link_local(&ip) ? 1 : opal_ip_is_v4(&ip) ? 3 : 2;
    return link == OPENIB_ROCE_V2 ? 3 + reach : reach;
}

static bool speak_alike(const struct openib_port *a, const struct openib_port *b)
{
    return a->link == b->link && IN6_IS_ADDR_V4MAPPED(&a->gid) == IN6_IS_ADDR_V4MAPPED(&b->gid);
}

bool openib_ports_share_network(const struct openib_port *a, const struct openib_port *b)
{
    const struct opal_ip network = {b->gid, (unsigned)opal_min(a->prefix, b->prefix)};
    return speak_alike(a, b) && opal_ip_is_within(&(struct opal_ip){a->gid, 128}, &network);
}

static bool is_routable(const struct openib_port *port)
{
    return (port->link == OPENIB_ROCE_V2 || port->link == OPENIB_IWARP) &&
           !opal_ip_is_link_local(&(struct opal_ip){port->gid, 128});
}

static bool may_be_routed(const struct openib_port *a, const struct openib_port *b)
{
    return speak_alike(a, b) && is_routable(a) && is_routable(b);
}

/* Each port takes the first free one that fits. */
static struct openib_route pair_up(const struct openib_address *a, const struct openib_address *b,
                                   bool (*fit)(const struct openib_port *,
                                               const struct openib_port *))
{
    struct openib_route route = {0};
    bool taken[OPENIB_RAILS_MAX] = {false};
    for (uint8_t i = 0; i < a->port_count; i++) {
        uint8_t j = 0;
        while (j < b->port_count && (taken[j] || !fit(&a->ports[i], &b->ports[j])))
            j++;
        if (j < b->port_count) {
            taken[j] = true;
            route.ours[route.count] = i;
            route.theirs[route.count++] = j;
        }
    }
    return route;
}

struct openib_route openib_route_between(const struct openib_address *ours,
                                         const struct openib_address *theirs)
{
    if (ours->manager != theirs->manager)
        return (struct openib_route){0};
    /* The same address leads on both sides, so that they agree on the order of the lanes. */
    const bool we_lead = memcmp(ours, theirs, sizeof *ours) <= 0;
    const struct openib_address *first = we_lead ? ours : theirs;
    const struct openib_address *second = we_lead ? theirs : ours;
    struct openib_route route = pair_up(first, second, openib_ports_share_network);
    if (route.count == 0) {
        /* Nothing says which routes exist, so stake no more than the best pair on it. */
        route = pair_up(first, second, may_be_routed);
        route.count = route.count > 0;
    }
    if (we_lead)
        return route;
    struct openib_route mirror = {.count = route.count};
    memcpy(mirror.ours, route.theirs, sizeof mirror.ours);
    memcpy(mirror.theirs, route.ours, sizeof mirror.theirs);
    return mirror;
}

struct openib_text openib_port_text(const struct openib_port *port)
{
    static const char *const links[] = {"InfiniBand", "RoCE v1", "RoCE v2", "iWARP"};
    struct openib_text result;
    char gid[INET6_ADDRSTRLEN];
    opal_ip_format(&(struct opal_ip){port->gid, 128}, gid);
    const char *link = links[port->link];
    if (port->link == OPENIB_INFINIBAND)
        (void)snprintf(result.text, sizeof result.text, "%s LID %u, GID %s", link, port->lid, gid);
    else
        (void)snprintf(result.text, sizeof result.text, "%s %s %s", link,
                       port->link == OPENIB_IWARP ? "address" : "GID", gid);
    return result;
}
