/* A libfabric.so.1 that stands in front of the real one, and poses as the provider that OFI_LAYER
 * names. The real tcp;ofi_rxm carries the bytes. Whatever that provider's hardware would not take
 * aborts the program. */
#ifndef TEST_OFI_LAYER_H
#define TEST_OFI_LAYER_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/list.h"

/* How a multi-receive buffer is released. */
enum release {
    NO_MULTI_RECEIVE,
    WITH_LAST_TO_FINISH,
    WITH_LAST_CUT, /* while earlier slices may still be filling */
    ON_ITS_OWN     /* an entry with only the flag, before or after the last slices */
};

struct rules {
    const char *title, *provider, *devices;
    uint64_t mode, caps;
    int mr_mode;
    size_t inject_size, message_size, key_size;
    size_t registration_limit; /* of one region for local use */
    size_t slice_alignment;
    enum release release;
    bool has_descriptor, reorders_messages, has_strangers;
};

extern const struct rules *rules;

enum { INBOX_RECEIVES = 32, REAL_MESSAGE_MAX = 1 << 18 };

enum counter {
    READS,
    WRITES,
    ATOMICS,
    REFUSALS,
    REORDERINGS,
    RELEASES,
    EARLY_RELEASES,
    STALLS,
    NAMES, /* in the address vector now */
    COUNTERS
};

/* A domain, with its one queue and one endpoint. Their tables of operations are replaced by these,
 * which is also how a call finds its way here. */
struct layer {
    struct fid_domain *domain;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct fi_ops domain_base, cq_base, ep_base;
    struct fi_ops_domain domain_ops;
    struct fi_ops_av av_ops;
    struct fi_ops_mr mr_ops;
    struct fi_ops_cq cq_ops;
    struct fi_ops_ep ep_ops;
    struct fi_ops_msg msg_ops;
    struct fi_ops_rma rma_ops;
    struct fi_ops_atomic atomic_ops;
    struct {
        struct fi_ops *domain_base, *cq_base, *ep_base;
        struct fi_ops_domain *domain;
        struct fi_ops_av *av;
        struct fi_ops_mr *mr;
        struct fi_ops_cq *cq;
        struct fi_ops_msg *msg;
        struct fi_ops_rma *rma;
        struct fi_ops_atomic *atomic;
    } real;

    atomic_bool is_entered;
    uint64_t random;
    size_t min_multi_receive;
    struct opal_list regions;
    struct opal_list operations;  /* all that the program has posted, and not yet seen complete */
    struct opal_list receives;    /* those of them that take messages */
    struct opal_list inbox;       /* messages that have no buffer yet */
    struct opal_list completions; /* that the program has yet to read */
    struct opal_list stalled;     /* first slices that OFI_LAYER_STALLS keeps filling */
    unsigned stall_limit, stall_count, idle_polls;
    char *real_receives;
    unsigned long counts[COUNTERS];
};

#define REQUIRE(condition, complaint) ((condition) ? (void)0 : complain(complaint))
_Noreturn void complain(const char *complaint);
void *allocate(size_t size);

/* Around each call: FI_THREAD_DOMAIN allows one thread at a time. `leave` returns its result. */
struct layer *enter(struct layer *layer);
ssize_t leave(struct layer *layer, ssize_t result);

/* Checks a local buffer against its descriptor. */
void check_local(const struct layer *layer, const void *base, size_t length, const void *descriptor,
                 uint64_t access);

/* queues.c */
void take_over_queue(struct layer *layer);
void take_over_transfers(struct layer *layer);
void start_receiving(struct layer *layer);
void drop_operations(struct layer *layer);
bool has_news(const struct layer *layer);

#endif
