/* This host's RDMA ports: which can be used, how each is addressed, and which are best. */
#ifndef MCA_BTL_OPENIB_PORTS_H
#define MCA_BTL_OPENIB_PORTS_H

#include <infiniband/verbs.h>

#include "mca/btl/openib/address.h"
#include "opal/topology/topology.h"

enum { OPENIB_PORTS_MAX = 64 };

struct openib_local_port {
    char name[IBV_SYSFS_NAME_MAX + 8]; /* "mlx5_0:1" */
    /* WEFT_ERR_NOT_FOUND if the user left it out; `fault` explains any other error. */
    weft_status status;
    struct opal_reason fault;

    struct ibv_context *context; /* one per port, so that each has its own events */
    struct ibv_device_attr limits;
    uint32_t max_message;
    uint8_t number, gid_index;
    uint16_t pkey_index;
    bool needs_grh; /* as virtual InfiniBand ports do */
    unsigned speed; /* Mbit/s */
    enum opal_nearness nearness;
    struct openib_port address; /* without `listener` */
    enum openib_manager_id manager;
    bool is_chosen;
};

/* Starts zeroed. */
struct openib_survey {
    size_t count;
    struct openib_local_port ports[OPENIB_PORTS_MAX];
};

/* Looks at every port and chooses the rails. WEFT_ERR_NOT_FOUND if there is no device to use, and
 * another error if there is one that cannot be. In either case, end with openib_survey_close. */
weft_status openib_survey_open(struct openib_survey *survey, struct opal_reason *reason);

/* Closes each context that the caller has not taken and set to NULL. */
void openib_survey_close(struct openib_survey *survey);

/* Sorts the ports, best first, and sets `is_chosen` for up to `most` of them, and for spare
 * ones of the same kind as far as an address has room. Free of I/O. */
void openib_survey_choose(struct openib_survey *survey, size_t most, bool user_named_them);

/* The index in a P_Key table of the best entry for a partition, or for any if that is 0; -1 if
 * there is none. Two limited members cannot talk, so the first full membership comes before all
 * else. */
int openib_choose_pkey(const uint16_t *table, size_t length, unsigned partition);

/* On RoCE, an address that is removed and added again may get another index. This finds it. */
void openib_follow_gid(struct openib_local_port *port);

/* The limit on locked memory, after raising it as far as allowed; SIZE_MAX if there is none. */
size_t openib_memlock_limit(void);

/* How to raise that limit. */
extern const char openib_memlock_advice[];

#endif
