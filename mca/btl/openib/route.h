/* Which ports of two modules may reach each other, and which of them a connection uses. Addresses
 * tell only what is worth trying: two fabrics can have one prefix, and a cable can be cut. Pure;
 * any thread. */
#ifndef MCA_BTL_OPENIB_ROUTE_H
#define MCA_BTL_OPENIB_ROUTE_H

#include "mca/btl/openib/address.h"

/* A set of pairs of one port of ours and one of the peer's. */
typedef uint16_t openib_pairs;

static inline openib_pairs openib_pair(unsigned ours, unsigned theirs)
{
    return (openib_pairs)(1U << (ours * OPENIB_RAILS_MAX + theirs));
}

/* The pairs of ports that a connection joins. The first carries the frames. */
struct openib_route {
    uint8_t count;
    uint8_t ours[OPENIB_RAILS_MAX], theirs[OPENIB_RAILS_MAX]; /* 0 beyond the count */
};

bool openib_ports_share_network(const struct openib_port *a, const struct openib_port *b);

/* The pairs on one network, or if there are none, those that a router may join. */
openib_pairs openib_candidates(const struct openib_address *ours,
                               const struct openib_address *theirs);

/* The best route over the candidates among `usable`; its count is 0 if there is none. From the same
 * pairs, the peer gets the mirror image. */
struct openib_route openib_route_over(const struct openib_address *ours,
                                      const struct openib_address *theirs, openib_pairs usable);

/* The route to take if every candidate works. */
static inline struct openib_route openib_best_route(const struct openib_address *ours,
                                                    const struct openib_address *theirs)
{
    return openib_route_over(ours, theirs, UINT16_MAX);
}

/* Whether the route has fewer rails than the best one, or had to take a spare port. */
bool openib_route_falls_short(const struct openib_address *ours,
                              const struct openib_address *theirs, struct openib_route route);

/* The pairs each of which would make the route a better one. */
openib_pairs openib_improvements(const struct openib_address *ours,
                                 const struct openib_address *theirs, struct openib_route route);

/* The route as the peer sees it. */
struct openib_route openib_route_mirror(struct openib_route route);

/* The route's pairs; none if it is malformed. */
openib_pairs openib_route_pairs(struct openib_route route);

#endif
