/* A component from outside Weft's tree: coll/chain passes each broadcast from rank to rank, and
 * leaves the other collectives to coll/tuned. */
#include <stdatomic.h>
#include <stdlib.h>

#include "mca/base/mca.h"
#include "mca/coll/coll.h"

/* Blocking collectives end in order, so they all share this tag. */
enum { BLOCKING_TAG = 0 };

static int max_ranks;

static const struct mca_param params[] = {
    {"coll_chain_max_ranks", MCA_INT, 4, &max_ranks, "8",
     .help = "Larger communicators are left to other components", .min = 2, .max = 1024},
    {0}};

static _Atomic uint64_t broadcasts;

static const struct mca_counter counters[] = {
    {"coll_chain_broadcasts", &broadcasts, "Broadcasts that went along a chain"}, {0}};

static weft_status broadcast(struct coll_module *module, const struct coll_args *args)
{
    const struct pml_team *team = module->team;
    const int next = (team->rank + 1) % team->size;
    const int previous = (team->rank + team->size - 1) % team->size;
    const struct pml_route from = {team, PML_CHANNEL_COLL, previous, BLOCKING_TAG};
    const struct pml_route to = {team, PML_CHANNEL_COLL, next, BLOCKING_TAG};
    atomic_fetch_add_explicit(&broadcasts, 1, memory_order_relaxed);

    struct pml_result result;
    weft_status received = WEFT_OK, sent = WEFT_OK;
    if (team->rank != args->root)
        received = pml_recv(&from, &args->recv.first, &result);
    /* Even after an error, or the rest of the chain would wait for ever. */
    if (next != args->root)
        sent = pml_send(&to, &args->recv.first, PML_STANDARD);
    return received != WEFT_OK ? received : sent;
}

static void destroy(struct coll_module *module)
{
    free(module);
}

/* All members must give the same answer, also when one runs out of memory. */
static struct coll_module *attach(struct pml_team *team)
{
    if (team->size > max_ranks)
        return NULL;
    struct coll_module *module = malloc(sizeof *module);
    bool all_have_one = module != NULL;
    if (coll_allreduce_and(team, &all_have_one) != WEFT_OK || !all_have_one || !module) {
        free(module);
        return NULL;
    }
    *module = (struct coll_module){.run[COLL_BCAST] = broadcast, .destroy = destroy};
    return module;
}

static void report(void)
{
    opal_trace(mca_verbosity("coll"), 1, "coll/chain ran %ju broadcasts",
               (uintmax_t)atomic_load_explicit(&broadcasts, memory_order_relaxed));
}

static const struct coll_ops ops = {.attach = attach, .close = report};

MCA_COMPONENT(coll, chain, .priority = 60, .params = params, .counters = counters, .ops = &ops);
