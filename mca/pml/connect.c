/* From a peer's name to an attached endpoint: its address, the choice of BTL, and what the service
 * thread announces. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "mca/pml/connect.h"
#include "mca/pml/send.h"

struct fetch {
    struct opal_list link;
    struct pml_engine *engine;
    uint64_t peer_id;
    weft_status status;
    size_t length;
    uint8_t address[PML_ADDRESS_MAX];
};

struct pml_peer *pml_peer_of_rank_slowly(struct pml_engine *engine, uint32_t rank)
{
    struct pml_peer *peer;
    if (pml_peer_get(engine, (struct opal_name){engine->owner.self.world, rank, 0}, &peer) !=
        WEFT_OK)
        opal_job_abort(1, "out of memory while setting up a peer");
    return peer;
}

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
    pml_peer_fail(peer, WEFT_ERR_UNREACHABLE,
                  "no transport reaches it (open here: %s; there: %s). A rank needs self to reach "
                  "itself, and tcp or openib to reach another host: check the parameter btl, and "
                  "run weft_info --check",
                  ours, theirs);
}

/* The first of our BTLs that the peer has too and that reaches it, which is also the peer's pick.
 */
static void dial(struct pml_peer *peer, const void *bytes, size_t length)
{
    struct pml_address address;
    weft_status status = pml_address_decode(bytes, length, &address);
    if (status != WEFT_OK) {
        pml_peer_fail(peer, status, "its address is damaged, or from another release of Weft");
        return;
    }
    for (size_t t = 0; t < peer->engine->transport_count; t++) {
        struct btl_module *module = peer->engine->transports[t].module;
        for (const struct pml_btl_address *entry = address.entries;
             entry < address.entries + address.count; entry++) {
            if (strncmp(entry->btl, module->component->name, PML_BTL_NAME_MAX - 1) != 0 ||
                !module->ops->reaches(module, entry->address, entry->length))
                continue;
            struct btl_endpoint *endpoint;
            status = btl_endpoint_get(module, peer->proc.name, peer->flags, &endpoint);
            if (status == WEFT_OK)
                status =
                    module->ops->connect(endpoint, &address.key, entry->address, entry->length);
            if (status != WEFT_OK)
                pml_peer_fail(peer, status, "%s cannot connect: %s", entry->btl,
                              weft_status_text(status));
            return;
        }
    }
    fail_as_unreachable(peer, &address);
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
    if (peer->address) {
        dial(peer, peer->address, peer->address_length);
    } else if (opal_name_compare(peer->proc.name, engine->owner.self) == 0) {
        dial(peer, engine->address, engine->address_length);
    } else {
        struct fetch *fetch = malloc(sizeof *fetch);
        if (!fetch) {
            pml_peer_fail(peer, WEFT_ERR_NO_MEMORY, "out of memory");
            return;
        }
        fetch->engine = engine;
        fetch->peer_id = peer->id;
        engine->fetches++;
        opal_job_fetch(peer->proc.name.rank, engine->address_key, pml_settings.address_timeout,
                       note_fetched, fetch);
    }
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
        dial(peer, fetch->address, fetch->length);
    else if (peer && peer->is_connecting)
        pml_peer_fail(peer, WEFT_ERR_UNREACHABLE, "the launcher did not give its address (%s)",
                      weft_status_text(fetch->status));
    free(fetch);
    return true;
}

/* Only transports with live peers are polled. */
static void count_attached(struct pml_engine *engine, const struct btl_module *module, int change)
{
    engine->polled_count = 0;
    engine->polls_shared_memory = false;
    for (size_t i = 0; i < engine->transport_count; i++) {
        struct pml_transport *transport = &engine->transports[i];
        if (transport->module == module) {
            transport->attached += (unsigned)change;
            /* Only `arm` quiets the descriptor, and a transport without peers is not armed. */
            struct epoll_event event = {.events = transport->attached > 0 ? EPOLLIN : 0};
            if (module->wait_fd >= 0 && transport->attached <= 1)
                epoll_ctl(engine->epoll_fd, EPOLL_CTL_MOD, module->wait_fd, &event);
        }
        if (transport->attached > 0) {
            engine->polled[engine->polled_count++] = transport;
            engine->polls_shared_memory |= transport->module->shares_memory;
        }
    }
}

static void attach(struct pml_peer *peer, struct btl_endpoint *endpoint)
{
    struct pml_engine *engine = peer->engine;
    const struct btl_module *module = endpoint->module;
    pml_peer_stop_connecting(peer);
    peer->endpoint = endpoint;
    peer->send = endpoint->send;
    peer->flags = endpoint->flags;
    peer->transport = module->component->name;
    peer->totals = engine->is_mpi ? pml_totals_of(peer->transport) : &engine->own_totals;
    count_attached(engine, module, 1);
    if (module->ops->attach)
        module->ops->attach(endpoint);
    opal_trace(mca_verbosity("btl"), 10, "connected to rank %u over %s",
               (unsigned)peer->proc.name.rank, peer->transport);
    if (!peer->is_dialled)
        engine->front_end->on_event(peer, PML_PEER_ACCEPTED);
    pml_on_writable(endpoint);
}

void pml_peer_detach(struct pml_peer *peer)
{
    count_attached(peer->engine, peer->endpoint->module, -1);
    peer->endpoint = NULL;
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
        if (notice.is_up && !peer->endpoint && pml_life_is_live(peer->life))
            attach(peer, notice.endpoint);
        if (notice.failure != WEFT_OK)
            pml_peer_fail(peer, notice.failure, "%s", notice.reason);
    }
    while (take_fetched(engine))
        work++;
    return work;
}
