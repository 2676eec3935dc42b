/* The text forms of addresses and ports. Pure functions; any thread. */
#ifndef OPAL_NET_CONTACT_H
#define OPAL_NET_CONTACT_H

#include <netinet/in.h>

#include "opal/log.h"
#include "opal/net/socket.h"

/* An address with the length of its network's prefix. IPv4 is held as ::ffff:a.b.c.d, so that its
 * prefixes run from 96 to 128. */
struct opal_ip {
    struct in6_addr address;
    unsigned prefix;
};

/* "10.1.2.3" or "fd00::1", perhaps with "/bits". */
OPAL_API bool opal_ip_parse(const char *text, size_t length, struct opal_ip *ip);
OPAL_API void opal_ip_format(const struct opal_ip *ip, char text[INET6_ADDRSTRLEN]);
struct opal_ip opal_ip_from_sockaddr(const struct sockaddr *address, const struct sockaddr *mask);
OPAL_API struct opal_sockaddr opal_ip_to_sockaddr(const struct opal_ip *ip, uint16_t port,
                                                  unsigned scope);

OPAL_API bool opal_ip_is_v4(const struct opal_ip *ip);
OPAL_API bool opal_ip_is_loopback(const struct opal_ip *ip);
OPAL_API bool opal_ip_is_link_local(const struct opal_ip *ip);
OPAL_API bool opal_ip_is_within(const struct opal_ip *ip, const struct opal_ip *network);

enum { OPAL_CONTACT_ADDRESSES_MAX = 16, OPAL_CONTACT_TEXT_MAX = 512 };

/* Where a listener is, best address first. As text: "5000/10.0.0.1,fd00::1,127.0.0.1". */
struct opal_contact {
    uint16_t port;
    size_t count;
    struct opal_ip addresses[OPAL_CONTACT_ADDRESSES_MAX];
};

/* `text` is unchecked, and needs no terminator. */
OPAL_API bool opal_contact_parse(const char *text, size_t length, struct opal_contact *contact);

/* Leaves out the last addresses if they do not fit. */
void opal_contact_format(const struct opal_contact *contact, char text[OPAL_CONTACT_TEXT_MAX]);

enum { OPAL_PORT_RANGES_MAX = 32 };

/* Without ranges, the kernel chooses. */
struct opal_ports {
    size_t count;
    struct {
        unsigned first, last;
    } ranges[OPAL_PORT_RANGES_MAX];
};

/* "5000-5100,6000", or nothing. */
OPAL_API weft_status opal_ports_parse(const char *text, struct opal_ports *ports,
                                      struct opal_reason *reason);

/* What is left of a list with commas. */
struct opal_items {
    const char *next, *end;
};

/* Takes the next item, without the blanks around it, and passes over empty ones. */
OPAL_API bool opal_items_next(struct opal_items *items, const char **item, size_t *length);

#endif
