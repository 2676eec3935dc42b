#include "mca/btl/openib/address.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

bool openib_address_parse(const void *bytes, size_t length, struct openib_address *address)
{
    if (length != sizeof *address)
        return false;
    memcpy(address, bytes, length);
    if (address->version != OPENIB_WIRE_VERSION || address->manager > OPENIB_RDMACM ||
        address->port_count == 0 || address->port_count > OPENIB_RAILS_MAX ||
        address->queue_count == 0 || address->queue_count > OPENIB_QUEUES_MAX)
        return false;
    for (unsigned i = 0; i < address->port_count; i++) {
        const struct openib_port *port = &address->ports[i];
        if (port->link > OPENIB_IWARP || port->prefix > 128 || port->mtu < IBV_MTU_256 ||
            port->mtu > IBV_MTU_4096)
            return false;
    }
    return true;
}

bool openib_queue_terms_are_valid(struct openib_queue_terms terms, unsigned index, unsigned count)
{
    return terms.size >= (index + 1 == count ? OPENIB_FRAME_MIN : 1) &&
           terms.size <= OPENIB_FRAME_MAX && terms.window >= openib_least_window(index);
}

unsigned openib_gid_merit(struct in6_addr gid, enum openib_link link)
{
    const struct opal_ip ip = {gid, 128};
    if (IN6_IS_ADDR_UNSPECIFIED(&gid))
        return 0;
    const unsigned reach = opal_ip_is_link_local(&ip) ? 1 : opal_ip_is_v4(&ip) ? 3 : 2;
    return link == OPENIB_ROCE_V2 ? 3 + reach : reach;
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
