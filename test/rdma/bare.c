#include "test/rdma/bare.h"

#include "opal/service.h"

const struct btl_ops *ops;
uint8_t pattern[LONG_FRAME + 256];

static const struct mca_component *component;
static struct worker workers[WORKERS_MAX];
static size_t worker_count;

static struct end *end_of(const struct btl_endpoint *endpoint)
{
    struct worker *worker = opal_container_of(endpoint->module->owner, struct worker, owner);
    return &worker->ends[endpoint->proc->name.link - 1];
}

static bool deliver(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body)
{
    struct end *end = end_of(endpoint);
    REQUIRE(end->failure == WEFT_OK && envelope.word == end->received++);
    REQUIRE(memcmp(body, pattern + envelope.word % 256, btl_length(envelope)) == 0);
    return envelope.word % 3;
}

static void writable(struct btl_endpoint *endpoint)
{
    (void)endpoint;
}

static void closed(struct btl_endpoint *endpoint)
{
    end_of(endpoint)->endpoint = NULL;
}

static void take_notices(struct btl_module *module)
{
    for (struct btl_notice notice; btl_take_notice(module->owner, &notice);) {
        struct end *end = end_of(notice.endpoint);
        end->failure = notice.failure;
        if (notice.failure != WEFT_OK)
            fprintf(stderr, "link %u failed: %s\n", notice.endpoint->proc->name.link,
                    notice.reason);
        if (notice.is_up && !end->endpoint)
            ops->attach(end->endpoint = notice.endpoint);
    }
}

static void build_proc(struct opal_proc_table *table, struct opal_proc *proc)
{
    (void)table, (void)proc;
}

/* Lets a burst be collected. The turns come often enough. */
static void poll_soon(struct btl_owner *owner)
{
    (void)owner;
}

static void load(void)
{
    struct mca_selection selection;
    setenv("WEFT_MCA_btl", "openib", 1);
    REQUIRE(mca_init() == WEFT_OK && mca_select("btl", &selection) == WEFT_OK);
    REQUIRE(opal_service_retain() == WEFT_OK);
    component = selection.components[0];
    ops = component->ops;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = pattern_at(i, 0);
}

struct worker *start_worker(bool trusts_peers, double connect_timeout)
{
    if (!component)
        load();
    struct worker *worker = &workers[worker_count++];
    *worker = (struct worker){
        .owner = {.self = {(uint64_t)getpid(), (uint32_t)worker_count, 0},
                  .trusts_peers = trusts_peers,
                  .connect_timeout = connect_timeout,
                  .peer_timeout = 5,
                  .up = {deliver, NULL, writable, closed, take_notices},
                  .poll_soon = poll_soon,
                  .procs = {.proc_size = sizeof(struct opal_proc), .build = build_proc}}};
    opal_random(&worker->owner.key, sizeof worker->owner.key);
    REQUIRE(btl_owner_init(&worker->owner) == WEFT_OK);
    struct opal_reason reason;
    if (btl_module_open(&worker->owner, component, &worker->module, &reason) != WEFT_OK)
        unmet(__FILE__, __LINE__, reason.text);
    return worker;
}

void stop_workers(void)
{
    for (struct worker *worker = workers; worker < workers + worker_count; worker++)
        for (struct end *end = worker->ends; end < worker->ends + LINKS_MAX; end++)
            if (end->endpoint)
                ops->disconnect(end->endpoint);
    for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
        for (struct end *end = worker->ends; end < worker->ends + LINKS_MAX; end++)
            while (end->endpoint)
                ops->progress(worker->module);
        btl_module_close(worker->module);
        btl_owner_destroy(&worker->owner);
    }
    worker_count = 0;
}

struct contact contact_of(const struct worker *worker)
{
    struct contact contact = {
        worker->owner.self, worker->owner.key, worker->module->address_length, {0}};
    memcpy(contact.address, worker->module->address, contact.length);
    return contact;
}

void start_dialling(struct worker *from, const struct contact *to, unsigned link)
{
    struct btl_endpoint *endpoint;
    const struct opal_name name = {to->name.world, to->name.rank, link + 1};
    REQUIRE(btl_endpoint_get(from->module, name, 0, &endpoint) == WEFT_OK);
    REQUIRE(ops->connect(endpoint, &to->key, to->address, to->length) == WEFT_OK);
}

void join(struct worker *from, struct worker *to, unsigned link)
{
    const struct contact contact = contact_of(to);
    start_dialling(from, &contact, link);
    TURNS_UNTIL (from->ends[link].endpoint && to->ends[link].endpoint)
        ;
}

void take_turns(void)
{
    unsigned work = 0;
    for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
        if (worker->is_away)
            continue;
        take_notices(worker->module);
        work += ops->progress(worker->module);
    }
    if (work == 0)
        usleep(500);
}

bool try_to_send(struct end *end, size_t length)
{
    REQUIRE(end->failure == WEFT_OK);
    const struct btl_envelope envelope = {btl_head(1, length), 0, end->sent};
    const uint8_t *body = pattern + end->sent % 256;
    void *room = NULL;
    weft_status status = end->sent % 5 ? end->endpoint->send(end->endpoint, envelope, body)
                                       : ops->reserve(end->endpoint, length, &room);
    if (room) {
        memcpy(room, body, length);
        status = ops->commit(end->endpoint, envelope);
        REQUIRE(status != WEFT_BUSY);
    }
    REQUIRE(status >= WEFT_OK);
    end->sent += status != WEFT_BUSY;
    return status != WEFT_BUSY;
}

static void note_done(struct btl_transfer *transfer, weft_status status)
{
    struct operation *operation = opal_container_of(transfer, struct operation, transfer);
    REQUIRE(!operation->is_done);
    operation->is_done = true;
    operation->status = status;
}

void start_operation(struct operation *operation, const struct end *end,
                     struct btl_transfer transfer)
{
    *operation = (struct operation){.transfer = transfer};
    operation->transfer.done = note_done;
    ops->transfer(end->endpoint, &operation->transfer);
    REQUIRE(!operation->is_done);
}

weft_status await_operation(const struct operation *operation)
{
    TURNS_UNTIL (operation->is_done)
        ;
    return operation->status;
}

uint64_t counter(const char *name)
{
    const struct mca_counter *found = component->counters;
    while (strcmp(found->name + strlen("btl_openib_"), name) != 0)
        REQUIRE((++found)->name);
    return *found->value;
}

void command(const char *name, int argument)
{
    char text[32];
    snprintf(text, sizeof text, "strict:%s", name);
    REQUIRE(access(text, argument) == 0);
}
