/* From a peer's name to an attached endpoint: its address, the choice of BTL, and what the service
 * thread announces. */
#include <stdlib.h>

#include "mca/pml/connect.h"
#include "mca/pml/joined.h"
#include "mca/pml/progress.h"
#include "mca/pml/send.h"

struct fetch {
    struct opal_list link;
    struct pml_engine *engine;
    uint64_t peer_id;
    weft_status status;
    size_t length;
    uint8_t address[PML_ADDRESS_MAX];
};

static void fail_as_unreachable(struct pml_peer *peer, const struct pml_address *address)
{
    char ours[PML_BTLS_MAX * PML_BTL_NAME_MAX] = "";
    char theirs[sizeof ours] = "";
    const struct pml_engine *engine = peer->engine;
    for (size_t i = 0, at = 0; i < engine->transport_count && at < sizeof ours; i++)
        at += (size_t)snprintf(ours + at, sizeof ours - at, "%s%s", i ? "," : "",
                               engine->transports[i].module->component->name);
    for (size_t i = 0, at = 0; i < address->count; i++)
        at += (size_t)snprintf(theirs + at, sizeof theirs - at, "%s%s", i ? "," : "",
                               address->entries[i].btl);
    pml_peer_fail(
        peer, WEFT_ERR_UNREACHABLE,
        "no transport reaches it (open here: %s; there: %s). A rank needs self to reach "
        "itself, and tcp, openib or ofi to reach another host: check the parameter btl, and "
        "run weft_info --check",
        ours, theirs);
}

/* The peer's address for that BTL, if the BTL reaches it; the peer finds the same. */
static const struct pml_btl_address *address_for(const struct btl_module *module,
                                                 const struct pml_address *address)
{
    for (size_t i = 0; i < address->count; i++) {
        const struct pml_btl_address *entry = &address->entries[i];
        if (strncmp(entry->btl, module->component->name, PML_BTL_NAME_MAX - 1) == 0 &&
            module->ops->reaches(module, entry->address, entry->length))
            return entry;
    }
    return NULL;
}

bool pml_shares_host_with(const struct pml_engine *engine, const struct pml_address *address)
{
    for (size_t i = 0; i < engine->transport_count; i++)
        if (engine->transports[i].reach == MCA_REACH_HOST &&
            address_for(engine->transports[i].module, address))
            return true;
    return false;
}

/* Dials the first BTL that reaches the peer and has not failed to. */
static void dial(struct pml_peer *peer)
{
    struct pml_engine *engine = peer->engine;
    struct pml_address address;
    weft_status status = pml_address_decode(peer->address, peer->address_length, &address);
    if (status != WEFT_OK) {
        pml_peer_fail(peer, status, "its address is damaged, or from another release of Weft");
        return;
    }
    for (; peer->first_transport < engine->transport_count; peer->first_transport++) {
        struct btl_module *module = engine->transports[peer->first_transport].module;
        const struct pml_btl_address *entry = address_for(module, &address);
        struct btl_endpoint *endpoint;
        if (!entry)
            continue;
        status = btl_endpoint_get(module, peer->proc.name, peer->flags, &endpoint);
        if (status == WEFT_ERR_INVALID)
            continue; /* the peer has called on a later one */
        if (status == WEFT_OK)
            status = module->ops->connect(endpoint, &address.key, entry->address, entry->length);
        if (status != WEFT_OK)
            pml_peer_fail(peer, status, "%s cannot connect: %s", entry->btl,
                          weft_status_text(status));
        else if (module->ops->properties & BTL_CONNECTIONLESS)
            pml_take_notices(engine);
        return;
    }
    if (peer->failed_attempts)
        pml_peer_fail(peer, peer->attempt_failure, "%s", peer->failed_attempts);
    else
        fail_as_unreachable(peer, &address);
}

static void dial_address(struct pml_peer *peer, const void *address, size_t length)
{
    peer->address = malloc(length);
    if (!peer->address) {
        pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
        return;
    }
    memcpy(peer->address, address, length);
    peer->address_length = length;
    dial(peer);
}

void pml_peer_dial(struct pml_peer *peer, const struct pml_address *address)
{
    uint8_t bytes[PML_ADDRESS_MAX];
    dial_address(peer, bytes, pml_address_encode(address, bytes));
}

static void note_attempt(struct pml_peer *peer, const struct btl_notice *notice)
{
    char *earlier = peer->failed_attempts;
    if (asprintf(&peer->failed_attempts, "%s%s%s", earlier ? earlier : "",
                 earlier ? ". After that: " : "", notice->reason) < 0)
        peer->failed_attempts = NULL;
    free(earlier);
    peer->attempt_failure = notice->failure;
}

/* A BTL could not reach the peer, and no frame has crossed. Whichever side has something to send
 * dials the next BTL, and the other side follows: see btl_endpoint_get. */
static void fall_back(struct pml_peer *peer, const struct btl_notice *notice)
{
    const unsigned order = notice->endpoint->module->order;
    if (notice->reason)
        note_attempt(peer, notice);
    if (order < peer->first_transport)
        return;
    peer->first_transport = order + 1;
    if (peer->is_connecting && peer->address)
        dial(peer);
    else if (!peer->is_dialled && peer->proc.name.link != 0)
        pml_peer_defer(peer, PML_DO_FORGET_CALLER);
}

/* Another thread. */
static void note_fetched(void *context, weft_status status, const void *data, size_t length)
{
    struct fetch *fetch = context;
    struct btl_owner *owner = &fetch->engine->owner;
    fetch->status = status == WEFT_OK && length > PML_ADDRESS_MAX ? WEFT_ERR_PROTOCOL : status;
    fetch->length = fetch->status == WEFT_OK ? length : 0;
    opal_copy(fetch->address, data, fetch->length);
    opal_lock(&owner->notices_lock);
    opal_list_append(&fetch->engine->fetched, &fetch->link);
    btl_alert_engine(owner);
    opal_unlock(&owner->notices_lock);
}

void pml_peer_connect(struct pml_peer *peer)
{
    struct pml_engine *engine = peer->engine;
    if (peer->endpoint || peer->is_dialled || !pml_life_is_live(peer->life))
        return;
    peer->is_dialled = peer->is_connecting = true;
    engine->connecting++;
    pml_stand_in_note_urgent_work(engine);
    if (engine->front_end->locate && engine->front_end->locate(peer))
        return;
    if (peer->address) {
        dial(peer);
    } else if (opal_name_compare(peer->proc.name, engine->owner.self) == 0) {
        dial_address(peer, engine->address, engine->address_length);
    } else if (peer->proc.name.world != engine->owner.self.world) {
        const struct pml_contact *contact = pml_joined_contact(engine, peer->proc.name);
        if (contact)
            dial_address(peer, contact->address, pml_contact_address_length(contact));
        else
            pml_peer_fail(peer, WEFT_ERR_UNREACHABLE, "no communicator connects us to it any more");
    } else {
        struct fetch *fetch = malloc(sizeof *fetch);
        if (!fetch) {
            pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
            return;
        }
        fetch->engine = engine;
        fetch->peer_id = peer->id;
        engine->fetches++;
        pml_wireup_fetch(engine, peer->proc.name, note_fetched, fetch);
    }
}

/* Only over shared memory: a network's dial can fail because the peer is stopped in a debugger. */
void pml_connect_to_sender(struct pml_engine *engine, const struct pml_request *receive)
{
    if (receive->context % PML_CHANNELS != PML_CHANNEL_USER || receive->mask >> 32 == 0 ||
        !engine->wireup.is_fenced || !engine->worker.shares_memory)
        return;
    const struct pml_team *team = pml_team_of(&engine->worker, receive->context);
    if (!team)
        return;
    const struct opal_name id = pml_group_member(team->targets, pml_source_of(receive->word));
    if (!pml_peer_find(engine, id) && id.world == engine->owner.self.world && opal_is_local(id))
        pml_peer_connect(pml_peer_add(engine, id));
}

void pml_peer_stop_connecting(struct pml_peer *peer)
{
    peer->engine->connecting -= peer->is_connecting;
    peer->is_connecting = false;
}

static bool take_fetched(struct pml_engine *engine)
{
    opal_lock(&engine->owner.notices_lock);
    struct opal_list *link = opal_list_pop(&engine->fetched);
    opal_unlock(&engine->owner.notices_lock);
    if (!link)
        return false;
    struct fetch *fetch = opal_container_of(link, struct fetch, link);
    struct pml_peer *peer = pml_id_find(&engine->peer_ids, fetch->peer_id);
    engine->fetches--;
    if (peer && peer->is_connecting && fetch->status == WEFT_OK)
        dial_address(peer, fetch->address, fetch->length);
    else if (peer && peer->is_connecting && fetch->status == WEFT_ERR_NOT_FOUND)
        pml_peer_fail(peer, WEFT_ERR_UNREACHABLE, "it has exited without starting MPI");
    else if (peer && peer->is_connecting)
        pml_peer_fail(peer, WEFT_ERR_UNREACHABLE, "the launcher did not give its address (%s)",
                      weft_status_text(fetch->status));
    free(fetch);
    return true;
}

static void end_attempts(struct pml_peer *peer)
{
    if (peer->failed_attempts)
        opal_log_once("btl-fallback",
                      "using btl/%s, which may be slower, for rank %u and any others like it: %s",
                      peer->transport, (unsigned)peer->proc.name.rank, peer->failed_attempts);
    free(peer->failed_attempts);
    free(peer->address);
    peer->failed_attempts = peer->address = NULL;
    if (peer->endpoint->previous)
        pml_peer_defer(peer, PML_DO_DROP_ATTEMPTS);
}

static void attach(struct pml_peer *peer, struct btl_endpoint *endpoint)
{
    struct pml_engine *engine = peer->engine;
    const struct btl_module *module = endpoint->module;
    pml_peer_stop_connecting(peer);
    peer->endpoint = endpoint;
    peer->send = endpoint->send;
    peer->send_now = endpoint->send_now ? endpoint->send_now : endpoint->send;
    peer->flags = endpoint->flags;
    peer->transport = module->component->name;
    peer->totals = engine->is_mpi && module->ops->sent ? module->ops->sent : &engine->uncounted;
    pml_credit_attach(peer);
    end_attempts(peer);
    pml_transport_attach(engine, module);
    if (module->ops->attach)
        module->ops->attach(endpoint);
    opal_trace(mca_verbosity("btl"), 10, "connected to rank %u over %s",
               (unsigned)peer->proc.name.rank, peer->transport);
    if (engine->observer)
        engine->observer(&(struct pml_event){PML_EVENT_CONNECTED, .peer = peer->proc.name});
    if (!peer->is_dialled)
        engine->front_end->on_event(peer, PML_PEER_ACCEPTED);
    pml_on_writable(endpoint);
}

void pml_peer_detach(struct pml_peer *peer)
{
    pml_transport_detach(peer->engine, peer->endpoint->module);
    peer->endpoint = NULL;
}

static void take_notice(struct pml_peer *peer, const struct btl_notice *notice)
{
    const weft_status failure = notice->failure;
    if (!pml_life_is_live(peer->life))
        return;
    if (notice->is_up && !peer->endpoint)
        attach(peer, notice->endpoint);
    if (!notice->is_up && (failure == WEFT_ERR_UNREACHABLE || failure == WEFT_ERR_TIMEOUT))
        fall_back(peer, notice);
    else if (failure != WEFT_OK)
        pml_peer_fail(peer, failure, "%s",
                      notice->reason ? notice->reason : weft_status_text(failure));
}

unsigned pml_take_notices(struct pml_engine *engine)
{
    unsigned work = 0;
    atomic_store(&engine->owner.has_notices, false);
    for (struct btl_notice notice; btl_take_notice(&engine->owner, &notice); work++) {
        struct pml_peer *peer;
        if (pml_peer_get(engine, notice.endpoint->proc->name, &peer) != WEFT_OK) {
            if (engine->is_mpi) /* the peer would wait for ever */
                opal_job_abort(1, "out of memory while setting up a peer");
            opal_log_once("peer-memory", "out of memory: a new peer gets no answer");
            continue;
        }
        take_notice(peer, &notice);
    }
    while (take_fetched(engine))
        work++;
    if (atomic_exchange(&engine->faults.wants_turn, false)) {
        pml_faults_request_turn(engine);
        work++;
    }
    return work;
}
