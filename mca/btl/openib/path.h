/* The way from a rail to a peer's port, for datagrams and RC alike. Service thread. */
#ifndef MCA_BTL_OPENIB_PATH_H
#define MCA_BTL_OPENIB_PATH_H

#include "mca/btl/openib/rail.h"

struct ibv_ah_attr openib_path_to(struct openib_rail *rail, const struct openib_port *peer);

#endif
