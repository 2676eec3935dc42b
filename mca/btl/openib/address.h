/* What a module publishes about its ports, and tells a peer as they connect. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_ADDRESS_H
#define MCA_BTL_OPENIB_ADDRESS_H

#include "mca/btl/openib/queues.h"
#include "opal/net/contact.h"

enum {
    OPENIB_WIRE_VERSION = 3,
    OPENIB_RAILS_MAX = 4,
    OPENIB_QPS_MAX = OPENIB_QUEUES_MAX + OPENIB_RAILS_MAX - 1,
    OPENIB_TURNS = 12 /* a multiple of every number of rails */
};
enum { OPENIB_PKEY_PARTITION = 0x7fff, OPENIB_PKEY_FULL_MEMBER = 0x8000 };

enum openib_link { OPENIB_INFINIBAND, OPENIB_ROCE_V1, OPENIB_ROCE_V2, OPENIB_IWARP };
enum openib_manager_id { OPENIB_UDCM, OPENIB_RDMACM };

struct openib_port {
    struct in6_addr gid; /* of iWARP, the IP address */
    struct in6_addr ip;  /* where rdmacm listens */
    uint32_t listener;   /* udcm's QP number, or rdmacm's port */
    uint16_t lid;
    uint16_t pkey; /* 0xffff where the kernel chooses it, as under rdmacm */
    uint8_t link;
    uint8_t prefix; /* how many bits of `gid` name the network */
    uint8_t mtu;    /* an enum ibv_mtu */
    uint8_t read_depth;
    uint8_t is_spare; /* used only for a peer that no other port reaches */
    uint8_t unused[3];
};

static inline size_t openib_mtu_bytes(uint8_t mtu)
{
    return (size_t)128 << mtu;
}

struct openib_address {
    uint8_t version;
    uint8_t manager;
    uint8_t port_count;
    uint8_t queue_count : 4;
    uint8_t turn : 4; /* differs among the ranks of a host, to spread them over its rails */
    struct openib_port ports[OPENIB_RAILS_MAX];
};
_Static_assert(sizeof(struct openib_address) == 196, "wire format");

bool openib_address_parse(const void *bytes, size_t length, struct openib_address *address);

struct openib_queue_terms {
    uint32_t size : 24;  /* of the longest body */
    uint32_t window : 8; /* the sender's credits at the start */
};

/* A side's `atomic_term` changes whenever it moves its atomics, and its low bits name their rail.
 */
enum { OPENIB_TERM_RAIL = OPENIB_RAILS_MAX - 1, OPENIB_TERM_MASK = 31 };

/* What a side tells its peer about its end of a connection. */
struct openib_terms {
    uint32_t id; /* goes into each frame, to name the connection */
    uint32_t atomic_term;
    struct openib_queue_terms queues[OPENIB_QUEUES_MAX];
};

/* For one of `count` queues. */
bool openib_queue_terms_are_valid(struct openib_queue_terms terms, unsigned index, unsigned count);

/* Whether one counter that wraps is ahead of another. */
static inline bool openib_is_after(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

/* On iWARP, a registered byte that the peer's markers read. */
struct openib_scratch {
    uint64_t address; /* 0 if there is none */
    uint32_t rkey;
    uint32_t unused;
};

/* How fit a GID is to be a RoCE port's address: 0 if it is empty, and more if it can be routed. */
unsigned openib_gid_merit(struct in6_addr gid, enum openib_link link);

struct openib_text {
    char text[96];
};

/* "RoCE v2 GID 10.0.0.1", for messages. */
struct openib_text openib_port_text(const struct openib_port *port);

#endif
