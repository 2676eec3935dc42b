/* Flushes, and the flush that a close is. A flush's `length` counts the earlier sends that it still
 * waits for, and its `frame` is PML_CLOSE if it closes. */
#include "mca/pml/flush.h"
#include "mca/pml/connect.h"
#include "mca/pml/send.h"

void pml_flush(struct pml_request *flush, struct pml_peer *peer, bool closes)
{
    pml_request_bind(flush, peer);
    flush->is_send = false;
    flush->frame = closes ? PML_CLOSE : 0;
    flush->sequence = ++peer->engine->sequence;
    flush->length = peer->sends_in_flight;
    if (peer->life == PML_FAILED_DRAINED || peer->life == PML_CLOSED) {
        pml_complete(peer->engine, flush, peer->failure);
        return;
    }
    pml_request_move(flush, PML_WAITING, &peer->flushes);
    pml_stand_in_note_work(peer->engine);
    pml_peer_connect(peer);
    pml_flush_advance(peer);
}

void pml_flush_note_send_done(struct pml_peer *peer, const struct pml_request *send)
{
    opal_list_for_each (link, &peer->flushes) {
        struct pml_request *flush = opal_container_of(link, struct pml_request, link);
        if (send->sequence < flush->sequence)
            flush->length--;
    }
}

static bool has_left_for_good(const struct pml_peer *peer)
{
    const struct btl_ops *ops = peer->endpoint->module->ops;
    return !ops->flush || ops->flush(peer->endpoint) == WEFT_OK;
}

void pml_flush_advance(struct pml_peer *peer)
{
    while (!opal_list_is_empty(&peer->flushes) && peer->endpoint && pml_life_is_live(peer->life)) {
        struct pml_request *flush = opal_container_of(peer->flushes.next, struct pml_request, link);
        const bool closes = flush->frame == PML_CLOSE;
        if (flush->length > 0)
            return;
        if (closes && !peer->has_sent_close) {
            /* From the close frame on a hang-up is no error, so the messages must be safe first. */
            if (!has_left_for_good(peer))
                return;
            peer->has_sent_close = true;
            pml_send_control(peer, PML_CLOSE, 0);
            continue;
        }
        if (closes && !(opal_list_is_empty(&peer->replies) && opal_list_is_empty(&peer->staged)))
            return;
        if (!has_left_for_good(peer))
            return;
        pml_complete(peer->engine, flush, WEFT_OK);
        if (closes)
            pml_peer_apply(peer, PML_ON_FLUSHED);
    }
}
