/* The remote ports that have lately not answered a rail. A rank that meets a thousand peers behind
 * a dead port cannot wait out the connect timeout for each, so it gives those only a moment. They
 * are still tried, and one answer clears the suspicion. Pure; one thread at a time. */
#ifndef MCA_BTL_OPENIB_SILENCE_H
#define MCA_BTL_OPENIB_SILENCE_H

#include "mca/btl/openib/address.h"

enum { OPENIB_SILENT_PORTS = 64, OPENIB_SILENCE_SECONDS = 60 };

/* Ready when zeroed. Times are in nanoseconds. */
struct openib_silence {
    uint64_t all_until; /* nobody has answered since a port was silent, so the fault may be ours */
    unsigned count;
    struct {
        struct in6_addr gid;
        uint64_t until;
    } ports[OPENIB_SILENT_PORTS];
};

static inline void openib_note_silence(struct openib_silence *silence,
                                       const struct openib_port *port, uint64_t now)
{
    const unsigned oldest = silence->count++ % OPENIB_SILENT_PORTS;
    silence->ports[oldest].gid = port->gid;
    silence->ports[oldest].until = silence->all_until =
        now + OPENIB_SILENCE_SECONDS * UINT64_C(1000000000);
}

static inline void openib_note_answer(struct openib_silence *silence,
                                      const struct openib_port *port)
{
    silence->all_until = 0;
    for (size_t i = 0; i < opal_min(silence->count, OPENIB_SILENT_PORTS); i++)
        if (IN6_ARE_ADDR_EQUAL(&silence->ports[i].gid, &port->gid))
            silence->ports[i].until = 0;
}

static inline bool openib_expects_silence(const struct openib_silence *silence,
                                          const struct openib_port *port, uint64_t now)
{
    for (size_t i = 0; i < opal_min(silence->count, OPENIB_SILENT_PORTS); i++)
        if (now < silence->ports[i].until && IN6_ARE_ADDR_EQUAL(&silence->ports[i].gid, &port->gid))
            return true;
    return now < silence->all_until;
}

#endif
