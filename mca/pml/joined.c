#include "mca/pml/joined.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "mca/pml/connect.h"
#include "mca/pml/progress.h"

/* Enough for a peer's hang-up to get from its BTL to the end of the peer. */
enum { REAPING_PASSES = 8 };

struct world {
    struct opal_list link;
    uint64_t id;
    size_t holds;
    void *processes; /* a tree, by rank */
    uint32_t local_count;
};

struct process {
    uint32_t rank; /* first, as the tree's key */
    bool is_local;
    struct pml_contact *contact;
};

static struct world *find_world(struct pml_engine *engine, uint64_t id)
{
    opal_list_for_each (link, &engine->joined) {
        struct world *world = opal_container_of(link, struct world, link);
        if (world->id == id)
            return world;
    }
    return NULL;
}

size_t pml_joined_worlds(const struct pml_engine *engine, uint64_t worlds[], size_t room)
{
    size_t count = 0;
    opal_list_for_each (link, &engine->joined) {
        const struct world *world = opal_container_of(link, struct world, link);
        if (count++ < room)
            worlds[count - 1] = world->id;
    }
    return count;
}

static int compare_ranks(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static struct process *find_process(struct pml_engine *engine, struct opal_name id)
{
    const struct world *world = find_world(engine, id.world);
    struct process *const *node = world ? tfind(&id.rank, &world->processes, compare_ranks) : NULL;
    return node ? *node : NULL;
}

/* Every member of a team must come to the same view of it, so there is no way to go on. */
static void *must(void *allocation)
{
    if (!allocation)
        opal_job_abort(1, "out of memory while joining another job");
    return allocation;
}

static void hold_world(struct pml_worker *worker, uint64_t id)
{
    struct pml_engine *engine = pml_engine_of(worker);
    if (id == engine->owner.self.world)
        return;
    struct world *world = find_world(engine, id);
    if (!world) {
        world = must(calloc(1, sizeof *world));
        world->id = id;
        opal_list_prepend(&engine->joined, &world->link);
    }
    world->holds++;
}

static void free_process(void *process)
{
    free(((struct process *)process)->contact);
    free(process);
}

static void free_world(struct world *world)
{
    opal_list_remove(&world->link);
    tdestroy(world->processes, free_process);
    free(world);
}

static void count_neighbors(struct pml_engine *engine)
{
    const struct opal_job *job = engine->worker.job;
    uint32_t joined = 0;
    opal_list_for_each (link, &engine->joined)
        joined += opal_container_of(link, struct world, link)->local_count;
    pml_set_crowding(engine,
                     job->crowded || (joined > 0 && opal_guess_crowding(job->local_size + joined)));
}

void pml_release_world(struct pml_worker *worker, uint64_t world)
{
    struct pml_engine *engine = pml_engine_of(worker);
    struct world *held = find_world(engine, world);
    if (!held || --held->holds > 0)
        return;
    free_world(held);
    count_neighbors(engine);
    engine->front_end->on_release(engine, world);
}

void pml_hold_worlds(struct pml_worker *worker, const struct pml_group *group)
{
    for (int i = 0; i < group->span_count; i++)
        hold_world(worker, group->spans[i].world);
}

void pml_release_worlds(struct pml_worker *worker, const struct pml_group *group)
{
    for (int i = 0; i < group->span_count; i++)
        pml_release_world(worker, group->spans[i].world);
}

bool pml_is_released(struct pml_worker *worker, uint64_t world)
{
    struct pml_engine *engine = pml_engine_of(worker);
    return world != engine->owner.self.world && !find_world(engine, world);
}

void pml_joined_destroy(struct pml_engine *engine)
{
    opal_list_for_each (link, &engine->joined)
        free_world(opal_container_of(link, struct world, link));
}

double pml_connect_timeout(void)
{
    return pml_settings.connect_timeout;
}

void pml_describe_self(struct pml_worker *worker, enum mca_reach reach, struct pml_contact *contact)
{
    struct pml_engine *engine = pml_engine_of(worker);
    /* A BTL that fails has said why, and others may yet reach the peers. */
    if (reach > worker->reach)
        pml_open_transports(engine, reach);
    contact->size = (uint32_t)(offsetof(struct pml_contact, address) + engine->address_length);
    strncpy(contact->host, opal_hostname(), sizeof contact->host - 1);
    contact->host[sizeof contact->host - 1] = '\0';
    memcpy(contact->address, engine->address, engine->address_length);
}

/* A script's next program has the process id of its last, whose connection must be gone first. */
static void reap_exited_peers(struct pml_engine *engine)
{
    pml_poll_all_next(engine);
    for (int pass = 0; pass < REAPING_PASSES && pml_poll(engine) > 0; pass++)
        continue;
}

static void note_process(struct pml_engine *engine, const struct pml_contact *contact,
                         const struct pml_address *address)
{
    struct world *world = find_world(engine, address->name.world);
    struct process *process = find_process(engine, address->name);
    if (!process) {
        process = must(calloc(1, sizeof *process));
        process->rank = address->name.rank;
        process->is_local = pml_shares_host_with(engine, address);
        must(tsearch(process, &world->processes, compare_ranks));
        world->local_count += process->is_local;
        if (process->is_local && !engine->yields)
            count_neighbors(engine);
    }
    /* An address only grows, but another thread may bring an older one. */
    if (process->contact && process->contact->size > contact->size)
        return;
    free(process->contact);
    process->contact = memcpy(must(malloc(contact->size)), contact, contact->size);
    process->contact->host[sizeof contact->host - 1] = '\0';
}

weft_status pml_join(struct pml_worker *worker, const struct pml_contact *contact,
                     struct opal_name *id)
{
    struct pml_engine *engine = pml_engine_of(worker);
    struct pml_address address;
    if (contact->size < offsetof(struct pml_contact, address) || contact->size > sizeof *contact)
        return WEFT_ERR_PROTOCOL;
    const weft_status status =
        pml_address_decode(contact->address, pml_contact_address_length(contact), &address);
    if (status != WEFT_OK || address.name.link != 0)
        return WEFT_ERR_PROTOCOL;
    *id = address.name;
    if (id->world == engine->owner.self.world)
        return WEFT_OK;
    if (pml_is_released(worker, id->world))
        reap_exited_peers(engine);
    hold_world(worker, id->world);
    note_process(engine, contact, &address);
    return WEFT_OK;
}

bool pml_is_local(struct pml_worker *worker, struct opal_name id)
{
    struct pml_engine *engine = pml_engine_of(worker);
    if (id.world == engine->owner.self.world)
        return opal_is_local(id);
    const struct process *process = find_process(engine, id);
    return process && process->is_local;
}

const struct pml_contact *pml_joined_contact(struct pml_engine *engine, struct opal_name id)
{
    const struct process *process = find_process(engine, id);
    return process ? process->contact : NULL;
}
