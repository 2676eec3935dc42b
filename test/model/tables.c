/* Races a first send, add_procs and inbound requests on the real proc and endpoint tables. All must
 * get the same whole endpoint, made and counted once. */
#include <sched.h>
#include <stdlib.h>

#include "mca/btl/base/base.h"
#include "opal/service.h"

enum { PEERS = 300, ROUNDS = 20, FIRST_SEND = 0, ADD_PROCS, INBOUND, RACERS };

static struct btl_owner owner;
static struct btl_module module;
static atomic_uint procs_built, endpoints_made;
static struct btl_endpoint *found[RACERS][PEERS];
static pthread_barrier_t barrier;

static void require(bool is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "race: %s\n", what);
        _Exit(1);
    }
}

/* Both yield in the middle, which is where a rival must not get in. */
static void build(struct opal_proc_table *table, struct opal_proc *proc)
{
    (void)table, (void)proc;
    sched_yield();
    procs_built++;
}

static weft_status create(struct btl_module *maker, struct btl_endpoint **endpoint)
{
    (void)maker;
    sched_yield();
    *endpoint = calloc(1, sizeof **endpoint);
    if (!*endpoint)
        return WEFT_ERR_NO_MEMORY;
    (*endpoint)->frame_limit = BTL_FRAME_MIN;
    endpoints_made++;
    return WEFT_OK;
}

static void destroy(struct btl_endpoint *endpoint)
{
    free(endpoint);
}

static void close_module(struct btl_module *closed)
{
    require(closed->endpoint_count == 0, "an endpoint is still counted");
}

static void race(int racer)
{
    pthread_barrier_wait(&barrier);
    for (uint32_t rank = 0; rank < PEERS; rank++) {
        const struct opal_name name = {owner.self.world + rank % 3, rank, rank % 2};
        struct opal_proc *proc = racer == FIRST_SEND ? opal_proc_find(&owner.procs, name) : NULL;
        struct btl_endpoint *endpoint =
            proc ? atomic_load_explicit(&proc->endpoint, memory_order_acquire) : NULL;
        if (!endpoint)
            require(btl_endpoint_get(&module, name, 0, &endpoint) == WEFT_OK, "no endpoint");
        require(endpoint->frame_limit == BTL_FRAME_MIN && endpoint->module == &module &&
                    opal_name_equal(endpoint->proc->name, name),
                "an endpoint was half built");
        if (racer == INBOUND)
            btl_announce_up(endpoint);
        found[racer][rank] = endpoint;
    }
    pthread_barrier_wait(&barrier);
}

static void *add_procs(void *unused)
{
    race(ADD_PROCS);
    return unused;
}

static void take_requests(struct opal_task *task)
{
    (void)task;
    race(INBOUND);
}

static void run_round(void)
{
    static const struct btl_ops ops = {.create = create, .destroy = destroy, .close = close_module};
    owner = (struct btl_owner){.self = {1, 0, 0},
                               .trusts_peers = true,
                               .procs = {.proc_size = sizeof(struct opal_proc), .build = build}};
    module = (struct btl_module){.ops = &ops, .owner = &owner};
    procs_built = endpoints_made = 0;
    require(btl_owner_init(&owner) == WEFT_OK, "no owner");

    pthread_t thread;
    struct opal_task task = {.run = take_requests};
    require(pthread_create(&thread, NULL, add_procs, NULL) == 0, "no thread");
    opal_service_post(&task);
    race(FIRST_SEND);
    pthread_join(thread, NULL);

    require(procs_built == PEERS && owner.procs.count == PEERS, "a proc was made twice");
    require(endpoints_made == PEERS && module.endpoint_count == PEERS, "a peer was counted twice");
    require(memcmp(found[FIRST_SEND], found[ADD_PROCS], sizeof *found) == 0 &&
                memcmp(found[FIRST_SEND], found[INBOUND], sizeof *found) == 0,
            "callers got different endpoints");
    size_t notices = 0;
    for (struct btl_notice notice; btl_take_notice(&owner, &notice);)
        notices += notice.is_up;
    require(notices == PEERS, "an announcement was lost");
    btl_module_close(&module);
    btl_owner_destroy(&owner);
}

int main(void)
{
    require(opal_service_retain() == WEFT_OK, "no service thread");
    pthread_barrier_init(&barrier, NULL, RACERS);
    for (int round = 0; round < ROUNDS; round++)
        run_round();
    opal_service_release();
    printf("%d peers, each made once\n", PEERS * ROUNDS);
    return 0;
}
