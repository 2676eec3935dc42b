/* Which of this host's addresses to offer, and which of a peer's to dial. Any thread. */
#ifndef OPAL_NET_INTERFACES_H
#define OPAL_NET_INTERFACES_H

#include <net/if.h>
#include <stdio.h>

#include "opal/net/contact.h"

/* One address of an interface that is up. */
struct opal_interface {
    char name[IF_NAMESIZE];
    struct opal_ip ip;
    bool has_carrier, is_chosen;
    long speed; /* Mbit/s; 0 if unknown */
};

struct opal_interfaces {
    size_t count;
    struct opal_interface *all; /* best first: the fastest, then IPv4, and loopback last */
};

/* The lists hold names, which may have wildcards, and networks such as 10.1.0.0/16. */
struct opal_interface_filter {
    const char *setting; /* "btl_tcp" for btl_tcp_if_include and so on; for messages */
    const char *include, *exclude;
    int disabled_family; /* 4, 6 or 0 */
};

/* Checks one of the filter's lists; fit to be a parameter's `check`. */
OPAL_API weft_status opal_interfaces_check(const char *list, struct opal_reason *reason);

OPAL_API weft_status opal_interfaces_read(struct opal_interfaces *interfaces,
                                          struct opal_reason *reason);
OPAL_API void opal_interfaces_free(struct opal_interfaces *interfaces);

/* Sets each `is_chosen`. Link-local addresses count only where a link-local network is included.
 * WEFT_ERR_NOT_FOUND if that leaves nothing. */
OPAL_API weft_status opal_interfaces_choose(struct opal_interfaces *interfaces,
                                            const struct opal_interface_filter *filter,
                                            struct opal_reason *reason);

/* Orders a peer's addresses for dialling, and returns how many are worth it. */
OPAL_API size_t opal_interfaces_route(const struct opal_interfaces *interfaces,
                                      const struct opal_contact *peer,
                                      struct opal_sockaddr addresses[OPAL_CONTACT_ADDRESSES_MAX]);

OPAL_API void opal_interfaces_print(const struct opal_interfaces *interfaces, FILE *out);

#endif
