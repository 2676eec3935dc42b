/* Which rings a pass polls. One that has long been quiet is left out, so idle peers cost nothing.
 * Its writer then knocks after each frame: it sets a bit in a word that every pass reads.
 *
 * Neither side makes a barrier for that. The reader asks for knocks a whole sweep before it relies
 * on them, which is far longer than any store is under way. As no memory model promises that, it
 * still looks at a few quiet rings in each sweep, and at all of them before anyone sleeps. */
#include "mca/btl/sm/sm.h"

enum { ALWAYS_WATCHED = 4, PASSES_PER_SWEEP = 4096 };

static struct sm_endpoint *endpoint_at(struct opal_list *link)
{
    return opal_container_of(link, struct sm_endpoint, in_polled);
}

static void ask_for_knocks(struct sm_endpoint *endpoint, bool is_wanted)
{
    endpoint->knocks = is_wanted;
    atomic_store(&endpoint->in.ring->knock, (uint64_t)is_wanted << endpoint->door);
}

static void move(struct sm_endpoint *endpoint, struct opal_list *list)
{
    opal_list_remove(&endpoint->in_polled);
    opal_list_append(list, &endpoint->in_polled);
}

void sm_watch(struct sm_endpoint *endpoint)
{
    if (endpoint->is_watched)
        return;
    endpoint->is_watched = true;
    ask_for_knocks(endpoint, false);
    move(endpoint, &sm_module_of(endpoint->base.module)->watched);
}

void sm_watch_start(struct sm_endpoint *endpoint)
{
    struct sm_module *module = sm_module_of(endpoint->base.module);
    endpoint->door = (uint8_t)(module->attachments++ % SM_DOORS);
    module->is_choosy |= module->attachments > ALWAYS_WATCHED;
    sm_watch(endpoint);
}

static void open_doors(struct sm_module *module, uint64_t doors)
{
    for (; doors; doors &= doors - 1) {
        opal_list_for_each (link, &module->doors[__builtin_ctzll(doors)]) {
            struct btl_envelope envelope;
            if (sm_peek(&endpoint_at(link)->in, &envelope))
                sm_watch(endpoint_at(link));
        }
    }
}

static void sweep(struct sm_module *module)
{
    opal_list_for_each (link, &module->watched) {
        struct sm_endpoint *endpoint = endpoint_at(link);
        struct btl_envelope envelope;
        const bool is_quiet =
            endpoint->in.slots == endpoint->swept_at && !sm_peek(&endpoint->in, &envelope);
        endpoint->swept_at = endpoint->in.slots;
        if (is_quiet != endpoint->knocks) {
            ask_for_knocks(endpoint, is_quiet);
        } else if (is_quiet) {
            endpoint->is_watched = false;
            move(endpoint, &module->doors[endpoint->door]);
        }
    }
    open_doors(module, UINT64_C(1) << module->passes / PASSES_PER_SWEEP % SM_DOORS);
}

void sm_choose_rings(struct sm_module *module)
{
    const struct btl_owner *owner = module->base.owner;
    if (opal_unlikely(++module->passes % PASSES_PER_SWEEP == 0))
        sweep(module);
    if (opal_unlikely(atomic_load_explicit(owner->bell.knocks, memory_order_relaxed)))
        open_doors(module, atomic_exchange(owner->bell.knocks, 0));
    if (opal_unlikely(owner->is_standing_in))
        open_doors(module, UINT64_MAX);
}

bool sm_arm(struct btl_module *base)
{
    if (sm_module_of(base)->is_choosy)
        open_doors(sm_module_of(base), UINT64_MAX);
    return true;
}
