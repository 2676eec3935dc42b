/* A rail's unreliable datagram (UD) queue pair, on which udcm talks. Service thread. */
#ifndef MCA_BTL_OPENIB_UD_H
#define MCA_BTL_OPENIB_UD_H

#include "mca/btl/openib/module.h"

enum { OPENIB_UD_SENDS = 64, OPENIB_UD_TIMEOUTS = 4 };

struct openib_ud {
    struct openib_rail *rail;
    size_t size; /* of every datagram, without its padding */
    /* `bytes` lasts for the call. */
    void (*deliver)(struct openib_rail *rail, const void *bytes, size_t length);

    /* The rest starts as zero, and only ud.c changes it. */
    uint32_t streak; /* datagrams that were read since none was last found waiting */
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq, *receive_cq;
    struct ibv_qp *qp;
    struct event *event;
    struct openib_buffers buffers; /* the first OPENIB_UD_SENDS are for sending */
    struct openib_buffers padding; /* zeros to send, and a place where all padding lands */
    struct ibv_ah *handles[OPENIB_UD_SENDS]; /* each lasts until its send completes */
    uint32_t sent, completed, send_depth;
    bool needs_reset;
    struct {
        struct in6_addr gid;
        uint64_t counts_until_ns;
    } timeouts[OPENIB_UD_TIMEOUTS]; /* the latest neighbours that did not answer ARP */
    unsigned timeout_count;
};

/* openib_ud_close follows, also after a failure. */
weft_status openib_ud_open(struct openib_ud *ud, struct opal_reason *reason);
void openib_ud_close(struct openib_ud *ud);

/* What cannot be sent counts as lost. A probe is padded to the path's MTU, since a switch that is
 * set to smaller frames than the ports would pass a short datagram and drop the data. */
void openib_ud_send(struct openib_ud *ud, const struct openib_port *to, const void *bytes,
                    bool is_probe);

#endif
