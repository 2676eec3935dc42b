/* Locks, and atomics on one element, by the target's adapter.
 *
 * Neither ever waits for a holder. One that finds the lock or the gate taken steps back and goes by
 * message, and so joins the CPUs' queue at the target. Since lock and gate keep adapter and CPUs
 * apart, each origin may choose either way for each access. */
#include "mca/osc/rdma/rdma.h"
#include "mca/pml/fault/fault.h"

#define WORD(field) offsetof(struct rdma_words, field)

/* The first words of a lock or a gate, as an adapter's atomic brings them. */
struct sight {
    uint64_t by_adapter, by_cpu;
    uint64_t proxies; /* of a lock */
};

_Static_assert(offsetof(struct osc_rwlock, state) == offsetof(struct sight, by_cpu) &&
                   offsetof(struct osc_rwlock, proxies) == offsetof(struct sight, proxies) &&
                   offsetof(struct rdma_gate, by_cpu) == offsetof(struct sight, by_cpu),
               "one read brings them");

static bool has_connected(void *argument)
{
    const struct rdma_peer *peer = argument;
    return !pml_is_connecting(peer->window->base.team, peer->rank);
}

/* Connecting takes no call from the target, as a message would. */
bool rdma_reaches_by_adapter(struct rdma_peer *peer, enum btl_capabilities capability)
{
    const struct pml_team *team = peer->window->base.team;
    return pml_can_access(team, peer->rank, capability) ||
           (!has_connected(peer) && rdma_wait_on(peer, has_connected) == WEFT_OK &&
            pml_can_access(team, peer->rank, capability));
}

static bool can_do_atomics(struct rdma_peer *peer)
{
    return peer->description.words && rdma_settings.uses_adapter_atomics &&
           rdma_reaches_by_adapter(peer, BTL_CAN_ATOMIC);
}

/* `word` is where the lock or the gate lies among the peer's words. */
static void start_adding(struct pml_request *request, const struct rdma_peer *peer, size_t word,
                         uint64_t amount, struct sight *sight)
{
    const struct record_description *description = &peer->description;
    const struct pml_remote remote = {peer->window->base.team, peer->rank,
                                      description->words + word, &description->words_key};
    pml_atomic(request, &remote, BTL_FETCH_ADD, (struct btl_atomic){.operand = amount}, sight,
               word == WORD(lock) ? sizeof *sight : sizeof(struct rdma_gate));
}

/* If an addition is in doubt, nobody knows any more who is inside, and others could wait for ever.
 */
static weft_status outcome_of_adding(struct rdma_peer *peer, weft_status status)
{
    if (status != WEFT_ERR_TIMEOUT)
        return status;
    opal_log_once("osc-lock-in-doubt",
                  "a window is revoked, because a broken connection has left one of its locks in "
                  "doubt. --mca osc_rdma_adapter_atomics 0 avoids that");
    pml_team_revoke(peer->window->base.team);
    return PML_ERR_REVOKED;
}

static weft_status enter(struct rdma_peer *peer, size_t word, enum osc_lock kind,
                         struct sight *sight)
{
    struct pml_request request = {.callback = NULL};
    start_adding(&request, peer, word, osc_adapter_share(kind), sight);
    return outcome_of_adding(peer, pml_wait(peer->window->worker, &request));
}

struct departure {
    struct pml_request request;
    struct rdma_peer *peer;
    struct sight sight;
};

static void departed(struct pml_request *request)
{
    struct departure *departure = opal_container_of(request, struct departure, request);
    struct rdma_peer *peer = departure->peer;
    /* The words of a target that has freed its failed window are out of reach. */
    if (request->status != WEFT_OK && request->status != WEFT_ERR_UNSUPPORTED)
        peer->window->error = outcome_of_adding(peer, request->status);
    else if (request->status == WEFT_OK && departure->sight.proxies)
        rdma_tell_of_unlock(peer);
    peer->window->requests--;
    gauge_drop(&peer->departures);
    free(departure);
}

static void leave(struct rdma_peer *peer, size_t word, enum osc_lock kind)
{
    struct departure *departure = rdma_require(malloc(sizeof *departure));
    *departure = (struct departure){.request.callback = departed, .peer = peer};
    peer->window->requests++;
    peer->departures.count++;
    start_adding(&departure->request, peer, word, -osc_adapter_share(kind), &departure->sight);
}

weft_status rdma_lock_by_adapter(struct rdma_peer *peer, enum osc_lock kind)
{
    if (!can_do_atomics(peer))
        return WEFT_ERR_UNSUPPORTED;
    struct sight sight;
    const weft_status status = enter(peer, WORD(lock), kind, &sight);
    if (status != WEFT_OK ||
        (osc_adapters_admit(sight.by_adapter, kind) && osc_cpus_admit(sight.by_cpu, kind)))
        return status;
    leave(peer, WORD(lock), kind);
    return WEFT_ERR_UNSUPPORTED;
}

void rdma_unlock_by_adapter(struct rdma_peer *peer, enum osc_lock kind)
{
    leave(peer, WORD(lock), kind);
}

static bool is_adapters_own(const struct osc_access *access, uint64_t address)
{
    return access->target.bytes == sizeof(uint64_t) && address % sizeof(uint64_t) == 0 &&
           (access->action == OSC_COMPARE_SWAP || osc_access_adds_integer(access));
}

static weft_status apply_own(const struct pml_remote *element, const struct osc_access *access)
{
    struct pml_request request = {.callback = NULL};
    struct btl_atomic atomic = {0};
    const bool swaps = access->action == OSC_COMPARE_SWAP;
    memcpy(&atomic.operand, access->operand.base, sizeof atomic.operand);
    if (swaps)
        memcpy(&atomic.expected, access->expected, sizeof atomic.expected);
    pml_atomic(&request, element, swaps ? BTL_COMPARE_SWAP : BTL_FETCH_ADD, atomic,
               access->result.base, sizeof(uint64_t));
    return pml_wait(element->team->worker, &request);
}

/* Any type and operation, for an origin that is alone inside the gate. */
static weft_status apply_here(const struct pml_remote *element, const struct osc_access *access)
{
    struct pml_request request = {.callback = NULL};
    char old[OSC_ELEMENT_MAX], value[OSC_ELEMENT_MAX];
    const size_t bytes = access->target.bytes;
    pml_get(&request, element, old, bytes);
    const weft_status status = pml_wait(element->team->worker, &request);
    if (status != WEFT_OK)
        return status;
    struct osc_access local = *access;
    local.target.base = memcpy(value, old, bytes);
    osc_apply(&local);
    if (memcmp(value, old, bytes) == 0)
        return WEFT_OK;
    pml_put(&request, element, value, bytes);
    return pml_wait(element->team->worker, &request);
}

/* An update that fetches nothing is better off in a frame, which it shares with others. */
static bool suits_adapter(const struct osc_access *access)
{
    return access->epoch == OSC_PASSIVE && osc_access_is_contiguous(access) &&
           (access->action == OSC_COMPARE_SWAP ||
            (access->action == OSC_FETCH &&
             access->target.bytes == opal_datatype_of(access->primitive)->size));
}

weft_status rdma_atomic_by_adapter(struct rdma_peer *peer, const struct osc_access *access)
{
    const struct record_description *part = &peer->description;
    uint64_t address;
    if (!part->has_key || !suits_adapter(access) ||
        !record_address(part, access->displacement, (intptr_t)access->target.base,
                        access->target.bytes, &address) ||
        !can_do_atomics(peer) || rdma_has_records_under_way(peer))
        return WEFT_ERR_UNSUPPORTED;
    const struct pml_remote element = {peer->window->base.team, peer->rank, address, &part->key};
    const bool is_own = is_adapters_own(access, address);
    const enum osc_lock kind = is_own ? OSC_LOCK_SHARED : OSC_LOCK_EXCLUSIVE;
    struct sight sight;
    weft_status status = enter(peer, WORD(gate), kind, &sight);
    if (status != WEFT_OK)
        return status;
    if (sight.by_cpu || !osc_adapters_admit(sight.by_adapter, kind))
        status = WEFT_ERR_UNSUPPORTED;
    else
        status = is_own ? apply_own(&element, access) : apply_here(&element, access);
    leave(peer, WORD(gate), kind);
    return status;
}
