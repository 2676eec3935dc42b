#include "mca/btl/openib/endpoint.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "mca/btl/openib/manager.h"

weft_status openib_create(struct btl_module *base, struct btl_endpoint **created)
{
    struct openib_module *module = openib_module_of(base);
    struct openib_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return WEFT_ERR_NO_MEMORY;
    endpoint->module = module;
    struct opal_list *const lists[] = {
        &endpoint->early,    &endpoint->replay, &endpoint->adopted, &endpoint->attached,
        &endpoint->waiting,  &endpoint->queued, &endpoint->running, &endpoint->failed,
        &endpoint->degraded, &endpoint->news,   &endpoint->to_dial, &endpoint->connections};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);
    opal_lock(&module->lock);
    opal_list_append(&module->all, &endpoint->all);
    opal_unlock(&module->lock);
    *created = &endpoint->base;
    return WEFT_OK;
}

void openib_learn_address(struct openib_endpoint *endpoint, const struct openib_address *address)
{
    opal_lock(&endpoint->module->lock);
    if (!atomic_load(&endpoint->knows_address))
        endpoint->peer_address = *address;
    /* A manager that was to dial again may have lacked only this. */
    if (!atomic_exchange(&endpoint->knows_address, true) && endpoint->has_broken)
        openib_dial_after_locked(endpoint, 0);
    opal_unlock(&endpoint->module->lock);
}

static void dial(struct opal_task *task)
{
    struct openib_endpoint *endpoint = opal_container_of(task, struct openib_endpoint, dial);
    endpoint->module->manager->dial(endpoint);
}

weft_status openib_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                           const void *address, size_t length)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_address peer;
    if (!openib_address_parse(address, length, &peer) ||
        !openib_candidates(&endpoint->module->address, &peer))
        return WEFT_ERR_UNREACHABLE;
    openib_learn_address(endpoint, &peer);
    endpoint->peer_key = *peer_key;
    endpoint->dial.run = dial;
    opal_service_post(&endpoint->dial);
    return WEFT_OK;
}

struct openib_copy *openib_keep_copy(struct openib_endpoint *endpoint, struct opal_list *list,
                                     uint32_t sequence, struct btl_envelope envelope,
                                     const void *body)
{
    struct opal_list *before = list->prev;
    while (before != list && openib_is_after(openib_copy_at(before)->sequence, sequence))
        before = before->prev;
    if (before != list && openib_copy_at(before)->sequence == sequence)
        return NULL;
    struct openib_copy *copy = malloc(sizeof *copy + btl_length(envelope));
    if (!copy) {
        openib_fail(endpoint, WEFT_ERR_NO_MEMORY, "no memory to keep a frame");
        return NULL;
    }
    *copy = (struct openib_copy){.sequence = sequence, .envelope = envelope};
    opal_copy(copy->body, body, btl_length(envelope));
    opal_list_prepend(before, &copy->link);
    return copy;
}

void openib_tell_engine_locked(struct openib_endpoint *endpoint)
{
    struct openib_module *module = endpoint->module;
    if (opal_list_is_empty(&endpoint->news))
        opal_list_append(&module->news, &endpoint->news);
    atomic_store(&module->has_news, true);
    openib_alert(module);
    /* The program may be computing, with frames that are to be sent again. */
    if (module->base.owner->nudged && opal_is_service_thread() && endpoint->generation > 0)
        module->base.owner->nudged(module->base.owner);
}

void openib_dial_after_locked(struct openib_endpoint *endpoint, uint32_t generation)
{
    if (!endpoint->is_up || endpoint->is_ending)
        return;
    endpoint->dial_after = (uint32_t)opal_max(endpoint->dial_after, generation);
    if (opal_list_is_empty(&endpoint->to_dial))
        opal_list_append(&endpoint->module->to_dial, &endpoint->to_dial);
    eventfd_write(endpoint->module->errand_fd, 1);
}

bool openib_is_ending(struct openib_endpoint *endpoint)
{
    opal_lock(&endpoint->module->lock);
    const bool is_ending = endpoint->is_ending;
    opal_unlock(&endpoint->module->lock);
    return is_ending;
}

static void fail_locked(struct openib_endpoint *endpoint, weft_status status,
                        const struct opal_reason *reason)
{
    const bool is_lost = status == WEFT_ERR_UNREACHABLE || status == WEFT_ERR_PEER_FAILED;
    endpoint->is_ending = true;
    openib_stop_all_locked(endpoint);
    if (!endpoint->is_up) {
        /* Nothing has been lost yet, so another BTL may still reach the peer. */
        btl_announce_failure(&endpoint->base, is_lost ? WEFT_ERR_UNREACHABLE : status, "%s",
                             reason->text);
        return;
    }
    /* Why the connection broke says more than why no other was made. */
    if (!is_lost || !endpoint->has_broken)
        endpoint->reason = *reason;
    atomic_store(&endpoint->failure, is_lost ? WEFT_ERR_PEER_FAILED : status);
    openib_tell_engine_locked(endpoint);
}

void openib_fail(struct openib_endpoint *endpoint, weft_status status, const char *format, ...)
{
    struct opal_reason reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    opal_lock(&endpoint->module->lock);
    if (!endpoint->is_ending)
        fail_locked(endpoint, status, &reason);
    opal_unlock(&endpoint->module->lock);
}

static void release_connections(struct openib_module *module)
{
    for (;;) {
        opal_lock(&module->lock);
        struct opal_list *link = opal_list_pop(&module->to_release);
        opal_unlock(&module->lock);
        if (!link)
            return;
        openib_connection_destroy(opal_container_of(link, struct openib_connection, in_module));
    }
}

/* One dial at a time, since there may be thousands, and the answers to the first must be read. */
void openib_run_errands(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct openib_module *module = argument;
    eventfd_read(fd, &(eventfd_t){0});
    release_connections(module);
    opal_lock(&module->lock);
    struct opal_list *link = opal_list_pop(&module->to_dial);
    struct openib_endpoint *endpoint =
        link ? opal_container_of(link, struct openib_endpoint, to_dial) : NULL;
    const bool is_due =
        endpoint && !endpoint->is_ending && endpoint->generation <= endpoint->dial_after;
    if (!opal_list_is_empty(&module->to_dial))
        eventfd_write(fd, 1);
    opal_unlock(&module->lock);
    if (is_due)
        module->manager->redial(endpoint);
}

void openib_destroy(struct btl_endpoint *base)
{
    struct openib_endpoint *endpoint = openib_endpoint_of(base);
    struct openib_module *module = endpoint->module;
    assert(!endpoint->is_attached);
    release_connections(module);
    opal_list_for_each (link, &endpoint->connections)
        openib_connection_destroy(opal_container_of(link, struct openib_connection, in_endpoint));
    if (endpoint->handshake)
        module->manager->forget(endpoint);
    opal_list_remove(&endpoint->degraded);
    opal_stop_query_end(endpoint->stop_query);
    opal_lock(&module->lock);
    opal_list_remove(&endpoint->all);
    opal_list_remove(&endpoint->news);
    opal_list_remove(&endpoint->to_dial);
    opal_unlock(&module->lock);
    free(endpoint);
}
