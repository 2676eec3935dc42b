/* The component's parameters, constant once it is loaded. */
#ifndef MCA_BTL_OPENIB_SETTINGS_H
#define MCA_BTL_OPENIB_SETTINGS_H

#include "mca/base/mca.h"

struct openib_settings {
    const char *if_include, *if_exclude, *ipaddr_include;
    const char *cpc_include;
    const char *receive_queues;
    int max_rails;
    int gid_index;
    int mtu; /* an enum ibv_mtu, or 0 */
    int pkey, service_level, traffic_class;
    int timeout, retry_count;
    int udcm_timeout, udcm_max_retry;
    int leave_pinned, want_fork_support;
    int use_eager_rdma, max_eager_rdma, eager_rdma_threshold;
    int max_connections;
    double idle_time;
    bool path_record_service_level, relaxed_ordering;
    size_t eager_limit, read_threshold, piece_size, cache_limit;
};

extern struct openib_settings openib_settings;
extern const struct mca_param openib_params[];

/* Whether a list such as "mlx5_0,mlx5_1:2" names the port. */
bool openib_is_listed(const char *list, const char *device, unsigned port);

/* Whether btl_openib_cpc_include allows a connection manager. */
bool openib_allows_manager(const char *name);

#endif
