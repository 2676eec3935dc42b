/* The endpoint table, and the queue from the service thread to the engine.
 *
 * Endpoints and procs are freed only on the service thread while the engine waits for it. So
 * neither of the two can hold a stale pointer, and nothing needs a reference count. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "mca/btl/base/base.h"
#include "opal/service.h"

weft_status btl_owner_init(struct btl_owner *owner)
{
    weft_status status = opal_bell_create(&owner->bell, owner->crowded);
    if (status != WEFT_OK)
        return status;
    status = opal_proc_table_init(&owner->procs);
    if (status != WEFT_OK) {
        opal_bell_destroy(&owner->bell);
        return status;
    }
    opal_mutex_init(&owner->notices_lock);
    opal_list_init(&owner->notices);
    return WEFT_OK;
}

void btl_owner_destroy(struct btl_owner *owner)
{
    opal_mutex_destroy(&owner->notices_lock);
    opal_proc_table_destroy(&owner->procs);
    opal_bell_destroy(&owner->bell);
}

weft_status btl_module_open(struct btl_owner *owner, const struct mca_component *component,
                            struct btl_module **module, struct opal_reason *reason)
{
    const struct btl_ops *ops = component->ops;
    const weft_status status = ops->open(owner, module, reason);
    if (status != WEFT_OK)
        return status;
    (*module)->ops = ops;
    (*module)->component = component;
    (*module)->owner = owner;
    (*module)->order = owner->module_count++;
    return WEFT_OK;
}

static struct btl_endpoint *endpoint_of(struct opal_proc *proc)
{
    return atomic_load_explicit(&proc->endpoint, memory_order_acquire); /* see create_locked */
}

void btl_alert_engine(struct btl_owner *owner)
{
    atomic_store(&owner->has_notices, true);
    opal_bell_ring_if_armed(&owner->bell);
}

static void post_locked(struct btl_endpoint *endpoint)
{
    struct btl_owner *owner = endpoint->module->owner;
    if (opal_list_is_empty(&endpoint->notice))
        opal_list_append(&owner->notices, &endpoint->notice);
    btl_alert_engine(owner);
}

/* Makes sure that the endpoint never comes up; false if it is too late for that. */
static bool give_up(struct btl_endpoint *endpoint)
{
    struct btl_owner *owner = endpoint->module->owner;
    opal_lock(&owner->notices_lock);
    const bool is_up = endpoint->is_up;
    if (!is_up && !endpoint->has_failed) {
        endpoint->has_failed = true;
        endpoint->failure = WEFT_ERR_UNREACHABLE;
        post_locked(endpoint);
    }
    opal_unlock(&owner->notices_lock);
    return !is_up;
}

static weft_status create_locked(struct btl_module *module, struct opal_proc *proc, uint32_t flags,
                                 struct btl_endpoint **endpoint)
{
    struct btl_endpoint *previous = endpoint_of(proc);
    if (previous && (previous->module->order > module->order || !give_up(previous)))
        return WEFT_ERR_INVALID;
    const weft_status status = module->ops->create(module, endpoint);
    if (status != WEFT_OK)
        return status;
    (*endpoint)->module = module;
    (*endpoint)->proc = proc;
    (*endpoint)->flags = flags;
    (*endpoint)->previous = previous;
    opal_list_init(&(*endpoint)->notice);
    atomic_fetch_add_explicit(&module->endpoint_count, 1, memory_order_relaxed);
    atomic_store_explicit(&proc->endpoint, *endpoint, memory_order_release);
    return WEFT_OK;
}

static weft_status get(struct btl_module *module, struct opal_name peer, uint32_t flags,
                       struct btl_endpoint **endpoint)
{
    struct btl_owner *owner = module->owner;
    if (atomic_load(&owner->is_closing))
        return WEFT_ERR_NOT_CONNECTED;
    if (peer.link == 0 && !owner->trusts_peers)
        return WEFT_ERR_INVALID;
    struct opal_proc *proc;
    weft_status status = opal_proc_get(&owner->procs, peer, &proc);
    if (status != WEFT_OK)
        return status;

    if (atomic_load(&proc->is_banned))
        return WEFT_ERR_NOT_CONNECTED;
    opal_lock(&proc->lock);
    struct btl_endpoint *found = endpoint_of(proc);
    if (!found || found->module != module)
        status = create_locked(module, proc, flags, &found);
    opal_unlock(&proc->lock);
    if (status == WEFT_OK)
        *endpoint = found;
    return status;
}

weft_status btl_endpoint_get(struct btl_module *module, struct opal_name peer, uint32_t flags,
                             struct btl_endpoint **endpoint)
{
    const weft_status status = get(module, peer, flags, endpoint);
    /* A caller sees only a hang-up, and there is no endpoint here to fail. */
    if (status == WEFT_ERR_NO_MEMORY)
        opal_log_once("peer-memory", "out of memory: a new peer is turned away");
    return status;
}

struct btl_endpoint *btl_endpoint_find(struct btl_module *module, struct opal_name peer)
{
    struct opal_proc *proc = opal_proc_find(&module->owner->procs, peer);
    struct btl_endpoint *endpoint = proc ? endpoint_of(proc) : NULL;
    while (endpoint && endpoint->module != module)
        endpoint = endpoint->previous;
    return endpoint;
}

void btl_announce_up(struct btl_endpoint *endpoint)
{
    struct btl_owner *owner = endpoint->module->owner;
    opal_lock(&owner->notices_lock);
    if (!endpoint->is_up && !endpoint->has_failed) {
        endpoint->is_up = true;
        post_locked(endpoint);
    }
    opal_unlock(&owner->notices_lock);
}

void btl_announce_failure(struct btl_endpoint *endpoint, weft_status status, const char *format,
                          ...)
{
    char reason[OPAL_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    struct btl_owner *owner = endpoint->module->owner;
    opal_lock(&owner->notices_lock);
    if (!endpoint->has_failed) {
        endpoint->has_failed = true;
        endpoint->failure = status;
        endpoint->failure_reason = strdup(reason);
        post_locked(endpoint);
    }
    opal_unlock(&owner->notices_lock);
}

bool btl_take_notice(struct btl_owner *owner, struct btl_notice *notice)
{
    opal_lock(&owner->notices_lock);
    struct opal_list *link = opal_list_pop(&owner->notices);
    if (link) {
        struct btl_endpoint *endpoint = opal_container_of(link, struct btl_endpoint, notice);
        *notice = (struct btl_notice){endpoint, endpoint->is_up, endpoint->failure,
                                      endpoint->failure_reason};
    }
    opal_unlock(&owner->notices_lock);
    return link != NULL;
}

/* `newer` is the endpoint whose `previous` this one is, or NULL. */
static void destroy_endpoint(struct btl_endpoint *endpoint, struct btl_endpoint *newer)
{
    struct btl_module *module = endpoint->module;
    struct opal_proc *proc = endpoint->proc;
    struct btl_endpoint *previous = endpoint->previous;
    opal_lock(&module->owner->notices_lock);
    opal_list_remove(&endpoint->notice);
    endpoint->has_failed = true; /* so that tearing it down announces nothing */
    opal_unlock(&module->owner->notices_lock);
    free(endpoint->failure_reason);
    endpoint->failure_reason = NULL;
    module->ops->destroy(endpoint);
    if (newer)
        newer->previous = previous;
    else
        atomic_store_explicit(&proc->endpoint, previous, memory_order_relaxed);
    atomic_fetch_sub_explicit(&module->endpoint_count, 1, memory_order_relaxed);
}

struct removal {
    struct btl_owner *owner;
    struct opal_proc *proc;
};

static void destroy_endpoints(void *proc)
{
    while (endpoint_of(proc))
        destroy_endpoint(endpoint_of(proc), NULL);
}

void btl_proc_ban(struct opal_proc *proc, bool is_unattached)
{
    atomic_store(&proc->is_banned, true);
    if (is_unattached)
        opal_service_call(destroy_endpoints, proc);
}

static void destroy_proc(void *argument)
{
    const struct removal *removal = argument;
    destroy_endpoints(removal->proc);
    opal_proc_remove(&removal->owner->procs, removal->proc);
}

void btl_proc_destroy(struct btl_owner *owner, struct opal_proc *proc)
{
    opal_service_call(destroy_proc, &(struct removal){owner, proc});
}

/* On the service thread, so that the peer's call on its next BTL cannot come in between. */
static void destroy_proc_if_failed(void *argument)
{
    const struct removal *removal = argument;
    if (endpoint_of(removal->proc)->has_failed)
        destroy_proc(argument);
}

void btl_proc_destroy_if_failed(struct btl_owner *owner, struct opal_proc *proc)
{
    opal_service_call(destroy_proc_if_failed, &(struct removal){owner, proc});
}

static void destroy_previous(void *argument)
{
    struct btl_endpoint *endpoint = argument;
    while (endpoint->previous)
        destroy_endpoint(endpoint->previous, endpoint);
}

void btl_destroy_previous(struct btl_endpoint *endpoint)
{
    opal_service_call(destroy_previous, endpoint);
}

static void close_module(void *argument)
{
    struct btl_module *module = argument;
    opal_list_for_each (link, &module->owner->procs.all) {
        struct btl_endpoint *newer = NULL;
        struct btl_endpoint *endpoint = endpoint_of(opal_container_of(link, struct opal_proc, all));
        for (; endpoint && endpoint->module != module; endpoint = endpoint->previous)
            newer = endpoint;
        if (endpoint)
            destroy_endpoint(endpoint, newer);
    }
    module->ops->close(module);
}

void btl_module_close(struct btl_module *module)
{
    opal_service_call(close_module, module);
}
