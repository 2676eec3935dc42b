#include "mca/btl/openib/path.h"

#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "mca/btl/openib/settings.h"

enum { HOP_LIMIT = 64, QUERY_MS = 1000, LIDS = 1 << 16, IS_KNOWN = 0x80 };

static struct sockaddr_ib socket_of(const struct openib_port *port, uint16_t pkey)
{
    struct sockaddr_ib address = {.sib_family = AF_IB,
                                  .sib_pkey = htobe16(pkey),
                                  .sib_sid = htobe64(RDMA_IB_IP_PS_TCP),
                                  .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK)};
    memcpy(&address.sib_addr, &port->gid, sizeof address.sib_addr);
    return address;
}

/* The kernel asks the subnet manager, which takes neither IP addresses nor privileges. An id
 * without a channel blocks until the answer is there. */
static uint8_t ask_for_level(const struct openib_rail *rail, const struct openib_port *peer)
{
    struct sockaddr_ib from = socket_of(&rail->port.address, rail->port.address.pkey);
    struct sockaddr_ib to = socket_of(peer, rail->port.address.pkey);
    struct rdma_cm_id *id = NULL;
    uint8_t level = (uint8_t)openib_settings.service_level;
    if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0 &&
        rdma_resolve_addr(id, (struct sockaddr *)&from, (struct sockaddr *)&to, QUERY_MS) == 0 &&
        rdma_resolve_route(id, QUERY_MS) == 0 && id->route.num_paths > 0)
        level = id->route.path_rec->sl;
    else
        opal_log_once("openib-path-record",
                      "%s gets no path record for %s, and takes service level %u; check the subnet "
                      "manager, and load the module rdma_ucm",
                      rail->port.name, openib_port_text(peer).text, level);
    if (id)
        rdma_destroy_id(id);
    return level;
}

/* Each LID is asked about once. */
static uint8_t service_level(struct openib_rail *rail, const struct openib_port *peer)
{
    if (!openib_settings.path_record_service_level || peer->link != OPENIB_INFINIBAND)
        return (uint8_t)openib_settings.service_level;
    if (!rail->service_levels && !(rail->service_levels = calloc(LIDS, 1)))
        return ask_for_level(rail, peer);
    uint8_t *known = &rail->service_levels[peer->lid];
    if (!*known)
        *known = ask_for_level(rail, peer) | IS_KNOWN;
    return *known & ~IS_KNOWN;
}

struct ibv_ah_attr openib_path_to(struct openib_rail *rail, const struct openib_port *peer)
{
    struct ibv_ah_attr path = {.dlid = peer->lid,
                               .sl = service_level(rail, peer),
                               .port_num = rail->port.number,
                               .is_global = peer->link != OPENIB_INFINIBAND || rail->port.needs_grh,
                               .grh = {.sgid_index = rail->port.gid_index,
                                       .hop_limit = HOP_LIMIT,
                                       .traffic_class = (uint8_t)openib_settings.traffic_class}};
    memcpy(path.grh.dgid.raw, &peer->gid, sizeof path.grh.dgid.raw);
    return path;
}
