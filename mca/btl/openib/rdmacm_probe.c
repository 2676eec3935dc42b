/* How rdmacm finds out that a pair of ports works again, without disturbing the connection. */
#include "mca/btl/openib/rdmacm.h"

enum { PAIRS = OPENIB_RAILS_MAX * OPENIB_RAILS_MAX };

static struct openib_rail *rail_of(const struct rdmacm_probe *probe)
{
    return &probe->endpoint->module->rails[probe->pair / OPENIB_RAILS_MAX];
}

static const struct openib_port *peer_port(const struct rdmacm_probe *probe)
{
    return &probe->endpoint->peer_address.ports[probe->pair % OPENIB_RAILS_MAX];
}

void rdmacm_end_probe(struct rdmacm_probe *probe)
{
    if (probe->id)
        rdma_destroy_id(probe->id);
    probe->id = NULL;
    probe->endpoint = NULL;
}

void rdmacm_probe(struct openib_endpoint *endpoint)
{
    struct rdmacm_probe *probe = &((struct rdmacm_listener *)endpoint->module->listener)->probe;
    rdmacm_end_probe(probe);
    probe->endpoint = endpoint;
    do
        probe->pair = (probe->pair + 1) % PAIRS;
    while (!(endpoint->improvements >> probe->pair & 1));
    if (atomic_load(&rail_of(probe)->is_dead) ||
        !rdmacm_resolve(rail_of(probe), peer_port(probe), NULL, &probe->id))
        rdmacm_end_probe(probe);
}

static bool send_request(const struct rdmacm_probe *probe)
{
    const struct rdmacm_handshake *handshake = probe->endpoint->handshake;
    struct rdmacm_message message = {.dialler = handshake->module->base.owner->self,
                                     .nonce = handshake->nonce,
                                     .kind = RDMACM_PROBE,
                                     .queue_count = 1,
                                     .qp_count = 1};
    message.dialler.link = probe->endpoint->base.proc->name.link;
    rdmacm_seal(&message, &handshake->key);
    /* No QP has this number, and none is needed. */
    struct rdma_conn_param param = {
        .private_data = &message, .private_data_len = sizeof message, .qp_num = 0xfffffe};
    return rdma_connect(probe->id, &param) == 0;
}

void rdmacm_step_probe(struct rdmacm_probe *probe, const struct rdmacm_event *event)
{
    struct openib_endpoint *endpoint = probe->endpoint;
    if ((event->type == RDMA_CM_EVENT_ADDR_RESOLVED &&
         rdma_resolve_route(probe->id, RDMACM_RESOLVE_MS) == 0) ||
        (event->type == RDMA_CM_EVENT_ROUTE_RESOLVED && send_request(probe)))
        return;
    struct rdmacm_message message;
    const bool was_heard = event->type == RDMA_CM_EVENT_REJECTED &&
                           rdmacm_read_answer(endpoint->handshake, event, &message) &&
                           message.kind == RDMACM_HEARD;
    if (was_heard)
        openib_note_answer(&rail_of(probe)->silence, peer_port(probe));
    rdmacm_end_probe(probe);
    if (was_heard)
        openib_take_answer(endpoint, (openib_pairs)(1U << probe->pair));
}
