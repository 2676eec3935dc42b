/* How rdmacm answers a request. */
#include "mca/btl/openib/rdmacm.h"

static struct rdmacm_handshake *find_handshake(struct openib_module *module, struct opal_name peer)
{
    struct btl_endpoint *base = btl_endpoint_find(&module->base, peer);
    return base ? openib_endpoint_of(base)->handshake : NULL;
}

static bool continues(const struct rdmacm_handshake *handshake, const struct openib_rail *rail,
                      const struct rdmacm_message *message)
{
    const struct openib_connection *connection = handshake ? handshake->connection : NULL;
    return connection && handshake->stage == RDMACM_ACCEPTING &&
           handshake->nonce == message->nonce && handshake->begun == message->qp &&
           connection->generation == message->generation &&
           connection->qp_count == message->qp_count &&
           connection->queue_count == message->queue_count &&
           (message->qp >= message->queue_count || rail == connection->qps->rail);
}

/* For the first QP of a request from a peer that we know. Gives RDMACM_ACCEPT, or the reject. */
static enum rdmacm_kind arbitrate(struct rdmacm_handshake *handshake,
                                  const struct rdmacm_message *message)
{
    struct openib_endpoint *endpoint = handshake->endpoint;
    const enum rdmacm_stage stage = handshake->stage;
    /* The peer has been up on whichever connection we have started. */
    if (message->generation > endpoint->generation) {
        if (handshake->connection)
            openib_connection_up(handshake->connection);
        rdmacm_start_over(handshake, RDMACM_WAITING);
        if (!endpoint->is_up)
            return RDMACM_REFUSED;
        rdmacm_set_stage(handshake, RDMACM_WAITING);
        rdmacm_wait_for_dialler(handshake);
        openib_note_improvements(endpoint, 0);
        endpoint->generation = message->generation;
        return RDMACM_ACCEPT;
    }
    const bool is_dialling = stage == RDMACM_DIALLING || stage == RDMACM_PAUSED;
    if ((stage == RDMACM_ACCEPTING && message->generation == endpoint->generation &&
         !openib_is_after(message->nonce, handshake->nonce)) ||
        (message->generation == 0 && message->dialler.link != 0 &&
         (is_dialling || stage == RDMACM_CONNECTED)))
        return RDMACM_REFUSED;
    const bool we_win =
        opal_name_compare(handshake->module->base.owner->self, message->dialler) > 0;
    if (message->generation < endpoint->generation || stage == RDMACM_CONNECTED ||
        (stage == RDMACM_DIALLING && we_win) || !rdmacm_start_over(handshake, RDMACM_WAITING))
        return RDMACM_CROSSED;
    rdmacm_wait_for_dialler(handshake);
    return RDMACM_ACCEPT;
}

/* Gives RDMACM_ACCEPT with the request's handshake, or the reject. */
static enum rdmacm_kind admit(struct openib_rail *rail, struct rdmacm_message *message,
                              struct rdmacm_handshake **found)
{
    struct openib_module *module = rail->module;
    const struct rdmacm_listener *listener = module->listener;
    struct rdmacm_handshake *handshake = *found;
    if (atomic_load(&rail->is_dead))
        return RDMACM_NO_PATH;
    if ((handshake ? openib_is_ending(handshake->endpoint) : message->generation > 0) ||
        message->queue_count > module->queues.count)
        return RDMACM_REFUSED;
    if (message->kind == RDMACM_PROBE)
        return RDMACM_HEARD;
    if (message->qp > 0)
        return continues(handshake, rail, message) ? RDMACM_ACCEPT : RDMACM_REFUSED;
    if (listener->counts[RDMACM_ACCEPTING] >= RDMACM_AT_ONCE)
        return RDMACM_BUSY;
    if (handshake)
        return arbitrate(handshake, message);
    if (message->dialler.link != 0 && !openib_cookie_spend(&module->cookies, message->cookie)) {
        message->cookie = openib_cookie_issue(&module->cookies);
        return RDMACM_COOKIE;
    }
    struct openib_endpoint *endpoint = openib_accept_peer(module, message->dialler, message->flags);
    *found = endpoint ? rdmacm_begin(endpoint, &module->base.owner->key) : NULL;
    return *found ? RDMACM_ACCEPT : RDMACM_REFUSED;
}

static weft_status begin_connection(struct rdmacm_handshake *handshake,
                                    const struct openib_rail *rail,
                                    const struct rdmacm_message *message)
{
    rdmacm_set_stage(handshake, RDMACM_ACCEPTING);
    handshake->nonce = message->nonce;
    if (message->generation == 0)
        handshake->key = handshake->module->base.owner->key;
    const weft_status status = openib_connection_create(
        handshake->endpoint, message->queue_count, message->qp_count - message->queue_count + 1U,
        &handshake->connection, &handshake->fault);
    if (status == WEFT_OK)
        handshake->connection->awaits_hello = openib_is_iwarp(rail);
    return status;
}

/* The id is the connection's from here on. */
static weft_status accept_qp(struct rdmacm_handshake *handshake, struct openib_rail *rail,
                             const struct rdmacm_event *event)
{
    struct openib_qp *qp = &handshake->connection->qps[handshake->begun++];
    struct opal_sockaddr peer = {sizeof peer.storage, event->id->route.addr.dst_storage};
    (void)snprintf(qp->peer_text.text, sizeof qp->peer_text.text, "%s",
                   opal_sockaddr_text(&peer).text);
    qp->rail = rail;
    qp->peer_rail = event->offer.message.rail;
    qp->id = event->id;
    qp->id->context = qp;
    rdmacm_wait_for_dialler(handshake);

    const uint8_t depth = (uint8_t)opal_min(rail->port.address.read_depth, event->read_depth);
    weft_status status = rdmacm_create_qp(handshake, qp);
    if (status == WEFT_OK)
        status = rdmacm_start_qp(handshake, qp, depth);
    if (status != WEFT_OK)
        return status;
    struct rdmacm_offer offer = {.message = event->offer.message};
    offer.message.kind = RDMACM_ACCEPT;
    struct rdma_conn_param param = rdmacm_describe(handshake, qp, depth, &offer);
    rdmacm_take_terms(qp, &event->offer);
    return rdma_accept(qp->id, &param) == 0 ? WEFT_OK
                                            : rdmacm_unreachable(handshake, strerror(errno));
}

static void reject(struct rdma_cm_id *id, struct rdmacm_message *message, enum rdmacm_kind kind,
                   const struct opal_key *key)
{
    message->kind = kind & 0xf;
    rdmacm_seal(message, key);
    rdma_reject(id, message, sizeof *message);
}

void rdmacm_take_request(struct openib_rail *rail, const struct rdmacm_event *event)
{
    struct openib_module *module = rail->module;
    struct rdmacm_message message = event->offer.message;
    struct rdmacm_handshake *handshake = find_handshake(module, message.dialler);
    const bool is_first = message.generation == 0 && message.kind == RDMACM_REQUEST;
    const struct opal_key key = handshake && !is_first ? handshake->key : module->base.owner->key;
    if (!rdmacm_parse(&event->offer, event->length, &key, &message) ||
        (message.kind != RDMACM_REQUEST && message.kind != RDMACM_PROBE)) {
        rdma_reject(event->id, NULL, 0);
        rdma_destroy_id(event->id);
        return;
    }
    openib_note_heard(rail, message.dialler);
    const enum rdmacm_kind verdict = admit(rail, &message, &handshake);
    if (verdict != RDMACM_ACCEPT) {
        reject(event->id, &message, verdict, &key);
        rdma_destroy_id(event->id);
        return;
    }
    weft_status status = message.qp == 0 ? begin_connection(handshake, rail, &message) : WEFT_OK;
    const bool keeps_id = status == WEFT_OK;
    if (keeps_id && (status = accept_qp(handshake, rail, event)) == WEFT_OK)
        return;
    const bool may_go_on = status == WEFT_ERR_UNREACHABLE && keeps_id;
    reject(event->id, &message, may_go_on ? RDMACM_NO_PATH : RDMACM_REFUSED, &key);
    if (!keeps_id)
        rdma_destroy_id(event->id);
    if (may_go_on)
        rdmacm_start_over(handshake, RDMACM_WAITING);
    else
        rdmacm_give_up(handshake, status);
}
