/* What the parts of udcm share. Service thread. */
#ifndef MCA_BTL_OPENIB_UDCM_H
#define MCA_BTL_OPENIB_UDCM_H

#include "mca/btl/openib/manager.h"
#include "mca/btl/openib/udcm_protocol.h"

struct udcm_handshake {
    struct openib_module *module;
    struct openib_endpoint *endpoint; /* NULL once it is among the abandoned */
    struct opal_list link;            /* there, or in the backlog */
    struct event *timer;
    struct opal_key key; /* seals our datagrams: the peer's once we dial, and until then our own */
    struct openib_address peer;
    double waited; /* seconds in vain, since the endpoint last got a connection */

    /* The rest is for the present generation. */
    struct udcm_machine machine;
    struct openib_connection *connection;
    openib_pairs proven;
    unsigned rounds;  /* of probes that were answered */
    unsigned backoff; /* a factor on the timer, while the peer has us wait */
    bool round_is_answered, is_acknowledged;
    bool peer_is_swamped; /* it has said so */
    bool is_brief;     /* every pair has lately been silent, and none has answered this handshake */
    bool is_under_way; /* and counted among those */
    bool has_offer;
    struct udcm_datagram offer;    /* the peer's, while it waits in the backlog */
    struct udcm_datagram outgoing; /* what all of ours have in common */
    struct opal_reason fault;
};

/* udcm_qps.c. A failure fills in `fault`. The first sets `connection`, and our offer in `outgoing`.
 */
weft_status udcm_create_qps(struct udcm_handshake *handshake);
weft_status udcm_start_qps(struct udcm_handshake *handshake, const struct udcm_datagram *offer);

#endif
