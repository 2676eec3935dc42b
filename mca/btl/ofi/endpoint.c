#include "mca/btl/ofi/endpoint.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/btl/ofi/control.h"
#include "mca/btl/ofi/fabric.h"
#include "mca/btl/ofi/names.h"
#include "mca/btl/ofi/progress.h"
#include "mca/btl/ofi/receive.h"
#include "mca/btl/ofi/send.h"
#include "mca/btl/ofi/settings.h"
#include "mca/btl/ofi/transfer.h"
#include "opal/clock.h"

enum { CLOSING_NS = 1000 * 1000 * 1000 };

weft_status ofi_create(struct btl_module *module, struct btl_endpoint **endpoint)
{
    (void)module;
    struct ofi_endpoint *made = calloc(1, sizeof *made);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    made->control.fd = -1;
    made->base.send = ofi_send;
    made->base.eager_limit = ofi_settings.eager_limit;
    made->base.read_threshold = ofi_settings.read_threshold;
    struct opal_list *const lists[] = {&made->due,   &made->watched, &made->slots,   &made->kept,
                                       &made->early, &made->queued,  &made->running, &made->ended};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);
    *endpoint = &made->base;
    return WEFT_OK;
}

bool ofi_assign_token(struct ofi_endpoint *endpoint)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    const size_t entry = sizeof(struct ofi_endpoint *);
    size_t index = module->first_free;
    while (index < module->table_size && module->table[index])
        index++;
    if (index == module->table_size) {
        const size_t size = opal_max(16, 2 * index);
        struct ofi_endpoint **table =
            size <= 1U << OFI_INDEX_BITS ? realloc((void *)module->table, size * entry) : NULL;
        if (!table)
            return false;
        memset((void *)(table + index), 0, (size - index) * entry);
        module->table = table;
        module->table_size = size;
    }
    opal_random(&endpoint->token, sizeof endpoint->token);
    endpoint->token = endpoint->token << OFI_INDEX_BITS | index;
    module->table[index] = endpoint;
    module->first_free = index + 1;
    return true;
}

void ofi_make_due(struct ofi_endpoint *endpoint)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    if (!endpoint->is_attached)
        return;
    if (opal_list_is_empty(&endpoint->due))
        opal_list_append(&module->due, &endpoint->due);
    opal_bell_notify(&module->base.owner->bell);
}

void ofi_attach(struct btl_endpoint *base)
{
    struct ofi_module *module = ofi_module_of(base->module);
    ofi_lock(module);
    ofi_endpoint_of(base)->is_attached = true;
    ofi_advance(ofi_endpoint_of(base));
    ofi_unlock(module);
}

void ofi_fail(struct ofi_endpoint *endpoint, weft_status status, const char *format, ...)
{
    if (endpoint->state > OFI_UP)
        return;
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    char cause[OPAL_REASON_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (asprintf(&endpoint->failure_reason, "btl/ofi over %s to %s: %s",
                 ofi_provider_name(&module->provider), endpoint->control.peer.text, cause) < 0)
        endpoint->failure_reason = NULL;
    endpoint->failure = status;
    endpoint->is_refused = false;
    if (endpoint->state == OFI_UP) { /* the peer sees a hang-up only after we have told the cause */
        endpoint->state = OFI_FAILING;
        ofi_make_due(endpoint);
    } else {
        endpoint->state = OFI_FAILED;
        ofi_control_hang_up(endpoint);
        btl_announce_failure(&endpoint->base, WEFT_ERR_UNREACHABLE, "%s",
                             endpoint->failure_reason ? endpoint->failure_reason : cause);
    }
}

/* Nothing tells when a provider will accept again, so each pass and each turn tries. */
void ofi_note_refusal(struct ofi_endpoint *endpoint, ssize_t error)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    if (error != -FI_EAGAIN) {
        ofi_fail(endpoint, error == -FI_ENOMEM ? WEFT_ERR_NO_MEMORY : WEFT_ERR_PEER_FAILED,
                 "cannot send: %s", ofi_library.strerror((int)-error));
        return;
    }
    endpoint->is_refused = true;
    if (endpoint->is_attached && opal_list_is_empty(&endpoint->due))
        opal_list_append(&module->due, &endpoint->due);
    ofi_watch(endpoint);
    ofi_plan_turn(module, OFI_NEEDS_SERVICE);
}

static void push(struct ofi_endpoint *endpoint)
{
    if (endpoint->state == OFI_PROBING)
        ofi_control_advance(endpoint);
    endpoint->is_refused = false;
    ofi_post_messages(endpoint);
    ofi_post_pieces(endpoint);
    ofi_control_advance(endpoint);
}

static bool may_close(const struct ofi_endpoint *endpoint)
{
    return endpoint->state == OFI_CLOSING && endpoint->piece_count == 0;
}

void ofi_advance(struct ofi_endpoint *endpoint)
{
    push(endpoint);
    if (!opal_list_is_empty(&endpoint->kept) || !opal_list_is_empty(&endpoint->ended) ||
        ofi_has_become_writable(endpoint) || endpoint->state == OFI_FAILING || may_close(endpoint))
        ofi_make_due(endpoint);
}

/* The last resort against a piece that never ends, and that could still write to the program's
 * memory. Every peer goes with it, so a worker that must outlive a peer starts no pieces. */
static void halt(struct ofi_module *module)
{
    ofi_close_ports(module);
    for (size_t i = 0; i < module->table_size; i++) {
        struct ofi_endpoint *endpoint = module->table[i];
        if (!endpoint)
            continue;
        ofi_fail(endpoint, WEFT_ERR_PEER_FAILED,
                 "our endpoint was closed, to end a transfer with another peer that had failed");
        ofi_drop_pieces(endpoint);
        ofi_advance(endpoint);
    }
}

enum ofi_need ofi_review(struct ofi_endpoint *endpoint, uint64_t now)
{
    if (endpoint->state != OFI_CLOSING || endpoint->piece_count == 0)
        return ofi_control_review(endpoint, now);
    if (now >= endpoint->closes_by)
        halt(ofi_module_of(endpoint->base.module));
    return OFI_NEEDS_SERVICE;
}

static void finish_closing(struct ofi_endpoint *endpoint)
{
    endpoint->state = OFI_CLOSED;
    endpoint->is_attached = false;
    opal_list_remove(&endpoint->due);
    ofi_cancel_transfers(endpoint, endpoint->failure ? endpoint->failure : WEFT_ERR_CANCELED);
    endpoint->base.module->owner->up.closed(&endpoint->base);
}

unsigned ofi_attend(struct ofi_endpoint *endpoint)
{
    struct btl_endpoint *base = &endpoint->base;
    const bool is_failing = endpoint->state == OFI_FAILING;
    if (is_failing)
        ofi_drain(ofi_module_of(base->module));
    unsigned work = ofi_deliver_kept(endpoint) + ofi_report_transfers(endpoint);
    if (is_failing) {
        endpoint->state = OFI_FAILED;
        btl_announce_failure(base, endpoint->failure, "%s",
                             endpoint->failure_reason ? endpoint->failure_reason : "out of memory");
        return 1;
    }
    if (may_close(endpoint)) {
        finish_closing(endpoint);
        return 1;
    }
    const uint32_t sent = endpoint->sent;
    push(endpoint);
    if (ofi_has_become_writable(endpoint)) {
        endpoint->owes_writable = endpoint->is_flushing = false;
        base->module->owner->up.writable(base);
        work++;
    }
    return work + (endpoint->sent != sent);
}

static void stop(struct ofi_endpoint *endpoint)
{
    endpoint->state = OFI_CLOSING;
    endpoint->is_refused = false;
    ofi_control_hang_up(endpoint);
    ofi_drop_messages(endpoint);
    ofi_drop_copies(endpoint);
}

void ofi_disconnect(struct btl_endpoint *base)
{
    struct ofi_module *module = ofi_module_of(base->module);
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    ofi_lock(module);
    stop(endpoint);
    if (may_close(endpoint)) {
        finish_closing(endpoint);
    } else {
        const bool is_last_use = atomic_load(&module->base.owner->is_closing);
        endpoint->closes_by = opal_now_ns() + (is_last_use ? 0 : CLOSING_NS);
        ofi_watch(endpoint);
    }
    ofi_unlock(module);
}

void ofi_destroy(struct btl_endpoint *base)
{
    struct ofi_module *module = ofi_module_of(base->module);
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    ofi_lock(module);
    stop(endpoint);
    opal_list_remove(&endpoint->due);
    opal_list_remove(&endpoint->watched);
    ofi_release_name(module, endpoint->name);
    if (ofi_find(module, endpoint->token) == endpoint) {
        const size_t index = endpoint->token & ((1U << OFI_INDEX_BITS) - 1);
        module->table[index] = NULL;
        module->first_free = opal_min(module->first_free, index);
    }
    ofi_unlock(module);
    opal_connector_forget(module->tcp.connector, base->proc->name);
    if (endpoint->control.fd >= 0)
        close(endpoint->control.fd);
    free(endpoint->failure_reason);
    free(endpoint);
}
