/* How udcm makes the queue pairs of a connection, and points them at the peer's. */
#include "mca/btl/openib/path.h"
#include "mca/btl/openib/udcm.h"

enum { PSN_MASK = 0xffffff };

static weft_status create_qp(struct udcm_handshake *handshake, struct openib_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = qp->rail->port.pkey_index,
                               .port_num = qp->rail->port.number};
    const weft_status status = openib_qp_create(qp, &handshake->fault);
    if (status != WEFT_OK)
        return status;
    /* A random start keeps out the packets of an earlier QP with the same number. */
    opal_random(&handshake->outgoing.qps[qp->index].psn, sizeof(uint32_t));
    handshake->outgoing.qps[qp->index].psn &= PSN_MASK;
    handshake->outgoing.qps[qp->index].number = qp->number;
    return openib_qp_modify(qp, &attr,
                            IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                            &handshake->fault);
}

weft_status udcm_create_qps(struct udcm_handshake *handshake)
{
    struct udcm_datagram *outgoing = &handshake->outgoing;
    weft_status status =
        openib_connection_create(handshake->endpoint, openib_queue_count(handshake->endpoint),
                                 outgoing->route.count, &handshake->connection, &handshake->fault);
    if (status != WEFT_OK)
        return status;
    struct openib_connection *connection = handshake->connection;
    openib_connection_plan(connection, &handshake->peer, outgoing->route);
    for (unsigned i = 0; status == WEFT_OK && i < connection->qp_count; i++)
        status = create_qp(handshake, &connection->qps[i]);
    if (status == WEFT_OK)
        status = openib_connection_take_atomics(connection, &handshake->fault);
    outgoing->terms = connection->terms;
    outgoing->is_fenced = connection->is_fenced;
    return status;
}

static weft_status start_qp(struct udcm_handshake *handshake, struct openib_qp *qp,
                            const struct udcm_datagram *offer)
{
    const struct openib_port *own = &qp->rail->port.address;
    const struct openib_port *peer = &handshake->peer.ports[qp->peer_rail];
    const uint8_t reads = (uint8_t)opal_min(own->read_depth, peer->read_depth);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                               .path_mtu = opal_min(own->mtu, peer->mtu),
                               .dest_qp_num = offer->qps[qp->index].number,
                               .rq_psn = offer->qps[qp->index].psn,
                               .sq_psn = handshake->outgoing.qps[qp->index].psn,
                               .max_dest_rd_atomic = reads,
                               .max_rd_atomic = reads,
                               .ah_attr = openib_path_to(qp->rail, peer)};
    const weft_status status =
        openib_qp_modify(qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                         &handshake->fault);
    if (status != WEFT_OK)
        return status;
    attr.qp_state = IBV_QPS_RTS;
    return openib_qp_modify(qp, &attr,
                            IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
                            &handshake->fault);
}

weft_status udcm_start_qps(struct udcm_handshake *handshake, const struct udcm_datagram *offer)
{
    struct openib_connection *connection = handshake->connection;
    weft_status status = WEFT_OK;
    for (unsigned i = 0; status == WEFT_OK && i < connection->qp_count; i++)
        status = start_qp(handshake, &connection->qps[i], offer);
    /* A rail has died since the probes. The next generation will do without it. */
    if (status == WEFT_ERR_UNREACHABLE && offer->route.count > 1) {
        connection->has_failed_by_itself = true;
        openib_break(connection, "%s", handshake->fault.text);
    } else if (status != WEFT_OK) {
        return status;
    }
    connection->peer_terms = offer->terms;
    if (connection->generation == 0)
        handshake->endpoint->base.flags |= offer->flags & BTL_LISTENER_IS_FULL;
    openib_connection_started(connection, offer->is_fenced);
    return WEFT_OK;
}
