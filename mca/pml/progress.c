/* The sources of progress, one pass over them, and getting ready to sleep. */
#include <sys/epoll.h>

#include "mca/pml/connect.h"
#include "mca/pml/inquiry.h"
#include "mca/pml/progress.h"
#include "mca/pml/watch.h"

/* Beside a BTL that polls memory, one whose poll is a system call is visited on every
 * QUIET_STRIDE-th pass only, once it has been quiet for QUIET_AFTER passes. */
enum { QUIET_AFTER = 256, QUIET_STRIDE = 16 };

static struct pml_transport *transport_of(struct pml_source *source)
{
    return opal_container_of(source, struct pml_transport, source);
}

static unsigned poll_transport(struct pml_source *source)
{
    const struct pml_transport *transport = transport_of(source);
    return transport->progress(transport->module);
}

static unsigned poll_costly_transport(struct pml_source *source)
{
    struct pml_transport *transport = transport_of(source);
    const struct pml_engine *engine =
        opal_container_of(transport->module->owner, struct pml_engine, owner);
    if (engine->memory_pollers > 0 && ++transport->idle_passes > QUIET_AFTER &&
        transport->idle_passes % QUIET_STRIDE != 0)
        return 0;
    const unsigned work = transport->progress(transport->module);
    if (work > 0)
        transport->idle_passes = 0;
    return work;
}

static bool arm_transport(struct pml_source *source)
{
    struct pml_transport *transport = transport_of(source);
    const struct btl_ops *ops = transport->module->ops;
    transport->idle_passes = 0;
    return !ops->arm || ops->arm(transport->module);
}

static void note_only_source(struct pml_engine *engine)
{
    struct opal_list *first = engine->sources.next;
    struct pml_source *source = opal_container_of(first, struct pml_source, link);
    const bool is_alone = first != &engine->sources && first->next == &engine->sources;
    engine->only_source = is_alone && source->arm == arm_transport ? transport_of(source) : NULL;
}

static void add_source(struct pml_engine *engine, struct pml_source *source)
{
    opal_list_append(&engine->sources, &source->link);
    note_only_source(engine);
}

static void remove_source(struct pml_engine *engine, struct pml_source *source)
{
    opal_list_remove(&source->link);
    note_only_source(engine);
}

void pml_source_start(struct pml_worker *worker, struct pml_source *source)
{
    add_source(pml_engine_of(worker), source);
    pml_engine_of(worker)->unrung_sources += source->is_unrung;
    pml_work_begin(worker);
}

void pml_source_stop(struct pml_worker *worker, struct pml_source *source)
{
    remove_source(pml_engine_of(worker), source);
    pml_engine_of(worker)->unrung_sources -= source->is_unrung;
    pml_work_end(worker);
}

static bool arm_watch(struct pml_source *source)
{
    const struct pml_watch *watch = opal_container_of(source, struct pml_watch, source);
    return !watch->arm || watch->arm(source);
}

void pml_watch_start(struct pml_worker *worker, struct pml_watch *watch)
{
    watch->source.arm = arm_watch;
    watch->source.is_unrung = true;
    pml_source_start(worker, &watch->source);
}

const struct pml_watch *pml_watch_of(const struct pml_source *source)
{
    return source->arm == arm_watch ? opal_container_of(source, const struct pml_watch, source)
                                    : NULL;
}

void pml_alert(struct pml_worker *worker)
{
    btl_alert_engine(&pml_engine_of(worker)->owner);
}

static void set_polled(struct pml_engine *engine, struct pml_transport *transport, bool is_polled)
{
    const struct btl_module *module = transport->module;
    const bool is_costly = module->ops->properties & BTL_POLL_IS_SYSTEM_CALL;
    /* Only `arm` quiets the descriptor, and a transport without peers is not armed. */
    struct epoll_event event = {.events = is_polled ? EPOLLIN : 0};
    if (module->wait_fd >= 0)
        epoll_ctl(engine->epoll_fd, EPOLL_CTL_MOD, module->wait_fd, &event);
    if (!is_costly && transport->reach != MCA_REACH_PROCESS)
        engine->memory_pollers += is_polled ? 1 : -1;
    transport->source.progress = is_costly ? poll_costly_transport : poll_transport;
    transport->source.arm = arm_transport;
    if (is_polled)
        add_source(engine, &transport->source);
    else
        remove_source(engine, &transport->source);
}

void pml_transport_attach(struct pml_engine *engine, const struct btl_module *module)
{
    if (engine->transports[module->order].attached++ == 0)
        set_polled(engine, &engine->transports[module->order], true);
}

void pml_transport_detach(struct pml_engine *engine, const struct btl_module *module)
{
    if (--engine->transports[module->order].attached == 0)
        set_polled(engine, &engine->transports[module->order], false);
}

unsigned pml_poll(struct pml_engine *engine)
{
    unsigned work = 0;
    if (opal_likely(engine->only_source)) {
        work = engine->only_source->progress(engine->only_source->module);
    } else {
        opal_list_for_each (link, &engine->sources) {
            struct pml_source *source = opal_container_of(link, struct pml_source, link);
            work += source->progress(source);
        }
    }
    if (opal_unlikely(atomic_load_explicit(&engine->owner.has_notices, memory_order_relaxed))) {
        work += pml_take_notices(engine);
        pml_inquiry_answer(engine);
    }
    if (opal_unlikely(!opal_list_is_empty(&engine->deferred)))
        work += pml_run_deferred(engine);
    if (opal_unlikely(!opal_list_is_empty(&engine->nudges.peers)))
        pml_nudge_overdue(engine, work == 0);
    return work;
}

unsigned pml_poll_unrung(struct pml_engine *engine)
{
    unsigned work = 0;
    opal_list_for_each (link, &engine->sources) {
        struct pml_source *source = opal_container_of(link, struct pml_source, link);
        work += source->is_unrung ? source->progress(source) : 0;
    }
    return work;
}

unsigned pml_progress(struct pml_worker *worker)
{
    /* Callbacks can make further ones due without end. */
    enum { CALLBACKS_PER_PASS = 256 };
    struct pml_engine *engine = pml_engine_of(worker);
    unsigned work = pml_poll(engine);
    for (unsigned i = 0; i < CALLBACKS_PER_PASS && pml_run_callback(engine); i++)
        work++;
    return work;
}

bool pml_arm(struct pml_engine *engine)
{
    bool is_idle = true;
    if (engine->front_end->before_sleep)
        engine->front_end->before_sleep(engine);
    if (!engine->owner.is_standing_in)
        pml_nudge_all(engine);
    engine->is_armed = true;
    opal_bell_arm(&engine->owner.bell);
    opal_list_for_each (link, &engine->sources) {
        struct pml_source *source = opal_container_of(link, struct pml_source, link);
        if (source->arm && !source->arm(source))
            is_idle = false;
    }
    if (pml_poll(engine) == 0 && is_idle)
        return true;
    pml_disarm(engine);
    return false;
}

void pml_disarm(struct pml_engine *engine)
{
    engine->is_armed = false;
    opal_bell_disarm(&engine->owner.bell);
    pml_poll_all_next(engine);
}

void pml_poll_all_next(struct pml_engine *engine)
{
    for (size_t i = 0; i < engine->transport_count; i++)
        engine->transports[i].idle_passes = 0;
}
