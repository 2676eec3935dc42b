/* A connector on TCP: one listener for all the chosen interfaces, and dialling by contact text.
 * The connector's thread rules hold for all of it. */
#ifndef OPAL_NET_TCP_CONNECTOR_H
#define OPAL_NET_TCP_CONNECTOR_H

#include "opal/net/connector.h"
#include "opal/net/interfaces.h"

struct opal_tcp_connector {
    struct opal_interfaces interfaces;
    struct opal_connector *connector;
    char contact[OPAL_CONTACT_TEXT_MAX];
};

/* Returns a listening socket, or a negative errno. Any thread. */
int opal_tcp_listen(const struct opal_sockaddr *address);

/* The caller has read and chosen `interfaces`, and zeroed the rest. WEFT_ERR_LIMIT says that no
 * port is free. */
OPAL_API weft_status opal_tcp_connector_open(struct opal_tcp_connector *tcp,
                                             const struct opal_connector_config *config,
                                             const struct opal_ports *ports,
                                             struct opal_reason *reason);

/* Also after a failed open, or none. Frees `interfaces`. */
OPAL_API void opal_tcp_connector_close(struct opal_tcp_connector *tcp);

/* Like opal_connector_dial. */
OPAL_API weft_status opal_tcp_connector_dial(struct opal_tcp_connector *tcp, struct opal_name peer,
                                             const struct opal_key *peer_key, uint32_t flags,
                                             const struct opal_contact *contact);

#endif
