#include "opal/net/tcp_connector.h"

#include <limits.h>
#include <unistd.h>

#include "opal/fd.h"

int opal_tcp_listen(const struct opal_sockaddr *address)
{
    const sa_family_t family = address->storage.ss_family;
    const int fd = opal_fd_socket(family, SOCK_STREAM);
    if (fd < 0)
        return -errno;
    /* The next job may have the port at once, while this one's connections still linger. */
    const int on = 1;
    const int off = 0;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        (family == AF_INET || setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0) &&
        bind(fd, (const struct sockaddr *)&address->storage, address->length) == 0 &&
        listen(fd, INT_MAX) == 0)
        return fd;
    const int error = errno;
    close(fd);
    return -error;
}

static int listen_on(const struct opal_ip *ip, uint16_t port)
{
    const struct opal_sockaddr address = opal_ip_to_sockaddr(ip, port, 0);
    return opal_tcp_listen(&address);
}

static bool is_taken(int result)
{
    return result == -EADDRINUSE || result == -EACCES;
}

static int listen_within(const struct opal_ip *ip, const struct opal_ports *ports)
{
    if (ports->count == 0)
        return listen_on(ip, 0);
    int fd = -EADDRINUSE;
    for (size_t i = 0; i < ports->count && is_taken(fd); i++) {
        const unsigned first = ports->ranges[i].first;
        const unsigned count = ports->ranges[i].last - first + 1;
        /* Ranks that start together begin at different ports. */
        const unsigned offset = (unsigned)getpid() % count;
        for (unsigned j = 0; j < count && is_taken(fd); j++)
            fd = listen_on(ip, (uint16_t)(first + (offset + j) % count));
    }
    return fd;
}

/* Lists the addresses to offer, and returns the narrowest that one listener can bind for them. */
static struct opal_ip choose_addresses(const struct opal_interfaces *interfaces,
                                       struct opal_contact *contact)
{
    bool has_v6 = false;
    contact->count = 0;
    for (size_t i = 0; i < interfaces->count && contact->count < OPAL_CONTACT_ADDRESSES_MAX; i++) {
        const struct opal_ip *ip = &interfaces->all[i].ip;
        if (!interfaces->all[i].is_chosen)
            continue;
        contact->addresses[contact->count++] = *ip;
        has_v6 |= !opal_ip_is_v4(ip);
        /* These come last, and one is as good as another. */
        if (opal_ip_is_loopback(ip))
            break;
    }
    if (contact->count == 1 && !opal_ip_is_link_local(contact->addresses))
        return contact->addresses[0];
    const struct sockaddr_in6 any = {.sin6_family = has_v6 ? AF_INET6 : AF_INET};
    return opal_ip_from_sockaddr((const struct sockaddr *)&any, NULL);
}

static uint16_t port_of(int fd)
{
    _Static_assert(offsetof(struct sockaddr_in, sin_port) ==
                       offsetof(struct sockaddr_in6, sin6_port),
                   "one read serves both families");
    struct sockaddr_in6 address = {0};
    socklen_t length = sizeof address;
    return getsockname(fd, (struct sockaddr *)&address, &length) == 0 ? ntohs(address.sin6_port)
                                                                      : 0;
}

weft_status opal_tcp_connector_open(struct opal_tcp_connector *tcp,
                                    const struct opal_connector_config *config,
                                    const struct opal_ports *ports, struct opal_reason *reason)
{
    weft_status status = opal_connector_create(config, &tcp->connector);
    if (status != WEFT_OK)
        return opal_fail(reason, status, "cannot prepare for connections: %s",
                         weft_status_text(status));

    struct opal_contact contact;
    const struct opal_ip bound = choose_addresses(&tcp->interfaces, &contact);
    const int fd = listen_within(&bound, ports);
    if (is_taken(fd) && ports->count > 0)
        return opal_fail(reason, WEFT_ERR_LIMIT, "no port from %u to %u%s is free on %s",
                         ports->ranges[0].first, ports->ranges[0].last,
                         ports->count > 1 ? " or in the other ranges" : "", opal_hostname());
    if (fd < 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot listen for TCP connections: %s",
                         opal_socket_error_text(-fd));
    contact.port = port_of(fd);
    opal_contact_format(&contact, tcp->contact);
    status = opal_connector_listen(tcp->connector, fd);
    if (status != WEFT_OK || contact.port == 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot watch the TCP listener: %s",
                         weft_status_text(status == WEFT_OK ? WEFT_ERR_SYSTEM : status));
    return WEFT_OK;
}

void opal_tcp_connector_close(struct opal_tcp_connector *tcp)
{
    opal_connector_destroy(tcp->connector);
    tcp->connector = NULL;
    opal_interfaces_free(&tcp->interfaces);
}

weft_status opal_tcp_connector_dial(struct opal_tcp_connector *tcp, struct opal_name peer,
                                    const struct opal_key *peer_key, uint32_t flags,
                                    const struct opal_contact *contact)
{
    struct opal_sockaddr addresses[OPAL_CONTACT_ADDRESSES_MAX];
    const size_t count = opal_interfaces_route(&tcp->interfaces, contact, addresses);
    return opal_connector_dial(tcp->connector, peer, peer_key, flags, addresses, count);
}
