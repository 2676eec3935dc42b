#include "mca/btl/openib/udcm_protocol.h"

#include <string.h>

void udcm_seal(struct udcm_datagram *datagram, const struct opal_key *key)
{
    datagram->mac = opal_mac_of(key, datagram, offsetof(struct udcm_datagram, mac));
}

bool udcm_is_sealed(const struct udcm_datagram *datagram, const struct opal_key *key)
{
    return opal_mac_matches(&datagram->mac, key, datagram, offsetof(struct udcm_datagram, mac));
}

bool udcm_has_valid_terms(const struct udcm_datagram *datagram, unsigned queue_count)
{
    bool is_valid = datagram->terms.id != 0;
    for (unsigned i = 0; i < queue_count; i++)
        is_valid &= openib_queue_terms_are_valid(datagram->terms.queues[i], i, queue_count);
    return is_valid;
}

bool udcm_parse(const void *bytes, size_t length, struct opal_name self,
                struct udcm_datagram *datagram)
{
    if (length != sizeof *datagram)
        return false;
    memcpy(datagram, bytes, length);
    struct openib_address address;
    if (datagram->kind >= UDCM_KINDS || datagram->is_dialling > 1 ||
        opal_name_compare(datagram->to, self) != 0 || datagram->to.link != datagram->from.link ||
        !openib_address_parse(&datagram->address, sizeof address, &address) ||
        !openib_route_pairs(datagram->route) || datagram->via >= datagram->route.count)
        return false;
    /* The echo shows that a datagram is fresh, but the first ones have none to give. */
    const bool may_open = (datagram->kind == UDCM_PROBE || datagram->kind == UDCM_CONNECT) &&
                          datagram->generation == 0;
    const bool may_lack_endpoint =
        datagram->kind == UDCM_PROBE_REPLY || datagram->kind == UDCM_REJECT;
    return (datagram->echo != 0 || (may_open && datagram->is_dialling)) &&
           (datagram->epoch != 0 || may_lack_endpoint);
}

bool udcm_is_current(const struct udcm_datagram *datagram, uint64_t epoch, uint64_t peer_epoch)
{
    return (datagram->echo == 0 || datagram->echo == epoch) &&
           (peer_epoch == 0 || datagram->epoch == 0 || datagram->epoch == peer_epoch);
}

static unsigned advance(struct udcm_machine *machine, enum udcm_state state, unsigned sends)
{
    machine->state = state;
    machine->unanswered = (machine->unanswered & ~udcm_send(UDCM_PROBE)) | sends;
    machine->resends = 0;
    return sends;
}

static unsigned offer(struct udcm_machine *machine)
{
    return UDCM_DO_CREATE | advance(machine, UDCM_OFFERED, udcm_send(UDCM_CONNECT));
}

static unsigned come_up(struct udcm_machine *machine)
{
    machine->state = UDCM_CONNECTED;
    machine->unanswered = 0;
    return UDCM_DO_UP;
}

static unsigned promise_if_ready(const struct udcm_machine *machine)
{
    return udcm_has_promised(machine) ? udcm_send(UDCM_ACK_COMPLETE) : 0;
}

static unsigned take_connect(struct udcm_machine *machine)
{
    unsigned actions = udcm_send(UDCM_ACK_CONNECT);
    if (machine->state >= UDCM_PREPARED)
        return actions | udcm_send(UDCM_ALREADY);
    if (machine->state != UDCM_OFFERED)
        actions |= offer(machine);
    actions |= UDCM_DO_START | advance(machine, UDCM_PREPARED, udcm_send(UDCM_COMPLETE));
    return actions | promise_if_ready(machine);
}

static unsigned give_up(struct udcm_machine *machine)
{
    const bool has_offered = machine->state >= UDCM_OFFERED;
    machine->state = UDCM_FAILED;
    machine->unanswered = 0;
    return UDCM_DO_FAIL | (has_offered ? udcm_send(UDCM_REJECT) : 0);
}

static unsigned take_timer(struct udcm_machine *machine)
{
    if (!udcm_needs_timer(machine))
        return 0;
    if (machine->resends++ < machine->resend_limit)
        return machine->unanswered;
    return udcm_has_promised(machine) ? come_up(machine) : give_up(machine);
}

unsigned udcm_step(struct udcm_machine *machine, unsigned event)
{
    const enum udcm_state state = machine->state;
    if (state == UDCM_FAILED)
        return event == UDCM_CONNECT || event == UDCM_COMPLETE ? udcm_send(UDCM_REJECT) : 0;
    switch (event) {
    case UDCM_ON_DIAL:
        return state == UDCM_IDLE ? advance(machine, UDCM_PROBING, udcm_send(UDCM_PROBE)) : 0;
    case UDCM_ON_ROUTE:
        return state == UDCM_PROBING ? offer(machine) : 0;
    case UDCM_ON_YIELD:
        if (state != UDCM_OFFERED)
            return 0;
        machine->unanswered = 0; /* an offer is not repeated once its QPs are gone */
        return advance(machine, UDCM_PROBING, 0);
    case UDCM_CONNECT:
        return take_connect(machine);
    case UDCM_COMPLETE:
        if (state < UDCM_OFFERED)
            return 0;
        machine->peer_has_completed = true;
        /* A peer that still repeats itself may be about to give up, so our wait begins anew. */
        if (state == UDCM_PREPARED)
            machine->resends = 0;
        return promise_if_ready(machine);
    case UDCM_ACK_CONNECT:
        /* A peer that has many callers answers late. We wait for as long as it acknowledges. */
        if (state == UDCM_OFFERED)
            machine->resends = 0;
        else
            machine->unanswered &= ~udcm_send(UDCM_CONNECT);
        return 0;
    case UDCM_ACK_COMPLETE:
        return state == UDCM_PREPARED ? come_up(machine) : 0;
    case UDCM_REJECT:
        return state == UDCM_IDLE ? 0 : give_up(machine) & UDCM_DO_FAIL;
    case UDCM_ON_TIMER:
        return take_timer(machine);
    case UDCM_ON_ERROR:
        return give_up(machine);
    default:
        return 0;
    }
}
