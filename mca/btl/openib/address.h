/* What a module publishes about its ports, and tells a peer as they connect. Pure; any thread. */
#ifndef MCA_BTL_OPENIB_ADDRESS_H
#define MCA_BTL_OPENIB_ADDRESS_H

#include "opal/net/contact.h"

enum { OPENIB_WIRE_VERSION = 2, OPENIB_RAILS_MAX = 4 };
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
    uint8_t unused;
    struct openib_port ports[OPENIB_RAILS_MAX];
};
_Static_assert(sizeof(struct openib_address) == 196, "wire format");

bool openib_address_parse(const void *bytes, size_t length, struct openib_address *address);

/* What a side tells its peer about the frames that it takes. */
struct openib_terms {
    uint32_t id; /* goes into each frame, to name the endpoint */
    uint32_t frame_limit;
    uint32_t window; /* the sender's credits at the start */
};

bool openib_terms_are_valid(struct openib_terms terms);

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
