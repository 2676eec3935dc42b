/* A worker's start and end. */
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "mca/pml/bulk.h"
#include "mca/pml/connect.h"
#include "mca/pml/engine.h"
#include "mca/pml/hand_over.h"
#include "mca/pml/joined.h"
#include "mca/pml/receive.h"
#include "mca/pml/send.h"
#include "mca/pml/wait.h"
#include "mca/pml/wireup.h"
#include "opal/service.h"

/* How long we are idle before we nudge. On a crowded host, a silent peer mostly lacks a CPU. */
enum { PATIENCE_NS = 25 * 1000, CROWDED_PATIENCE_NS = 1000 * 1000 };

static void take_announcements(struct btl_module *module)
{
    pml_take_notices(opal_container_of(module->owner, struct pml_engine, owner));
}

static weft_status watch(const struct pml_engine *engine, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events};
    return fd < 0 || epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ? WEFT_OK
                                                                                 : WEFT_ERR_SYSTEM;
}

/* An earlier BTL has taken the host's devices, which this one may be unable to drive. */
static bool is_preceded(const struct pml_engine *engine, const struct btl_ops *ops)
{
    bool has_network = false;
    for (size_t i = 0; i < engine->transport_count; i++)
        has_network |= engine->transports[i].reach == MCA_REACH_NETWORK;
    return has_network && (ops->properties & BTL_DRIVES_RDMA_DEVICES);
}

static weft_status open_transport(struct pml_engine *engine, const struct mca_component *component,
                                  enum mca_reach reach)
{
    struct opal_reason reason = {""};
    struct btl_module *module;
    weft_status status = btl_module_open(&engine->owner, component, &module, &reason);
    if (status == WEFT_OK) {
        engine->transports[engine->transport_count++] = (struct pml_transport){
            .module = module, .progress = module->ops->progress, .reach = reach};
        engine->worker.shares_memory |= reach == MCA_REACH_HOST;
        engine->worker.allows_single_copy |= module->allows_single_copy;
        status = watch(engine, module->wait_fd, 0); /* until it has a peer */
        if (status != WEFT_OK)
            opal_log("cannot watch btl/%s: %s", component->name, strerror(errno));
        return status;
    }
    const bool is_requested = mca_is_requested("btl", component->name);
    if ((status == WEFT_ERR_NOT_FOUND || is_preceded(engine, component->ops)) && !is_requested) {
        opal_trace(mca_verbosity("btl"), 10, "btl/%s is not used: %s", component->name,
                   reason.text);
        return WEFT_OK;
    }
    opal_log_once(component->name, "btl/%s cannot be used: %s", component->name, reason.text);
    /* Ranks of one host must agree on whether they share memory. */
    const bool is_vital = status != WEFT_ERR_NOT_FOUND && (is_requested || reach == MCA_REACH_HOST);
    return is_vital ? status : WEFT_OK;
}

static void write_address(struct pml_engine *engine)
{
    struct pml_address address = {
        engine->owner.self, engine->owner.key, engine->transport_count, {{"", NULL, 0}}};
    for (size_t i = 0; i < address.count; i++) {
        const struct btl_module *module = engine->transports[i].module;
        strncpy(address.entries[i].btl, module->component->name, PML_BTL_NAME_MAX - 1);
        address.entries[i].address = module->address;
        address.entries[i].length = module->address_length;
    }
    engine->address_length = pml_address_encode(&address, engine->address);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

/* Without a BTL that looks at them, the devices would be passed over in silence. */
static void notice_unused_devices(const struct mca_selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        if (((const struct btl_ops *)selection->components[i]->ops)->properties &
            BTL_DRIVES_RDMA_DEVICES)
            return;
    glob_t devices;
    if (!mca_is_allowed("btl", "openib") || glob("/sys/class/infiniband/*", 0, NULL, &devices) != 0)
        return;
    opal_log_once("openib",
                  "the RDMA device %s is not used, as btl/openib is not installed or cannot be "
                  "loaded. See weft_info --check, or set --mca btl ^openib",
                  strrchr(devices.gl_pathv[0], '/') + 1);
    globfree(&devices);
}

/* How far apart this worker's peers can be, until it joins other worlds. Those of weft.h can be
 * anywhere. */
static enum mca_reach reach_of_peers(const struct pml_engine *engine)
{
    const struct opal_job *job = engine->worker.job;
    if (!engine->is_mpi || job->local_size < job->size)
        return MCA_REACH_NETWORK;
    return job->size > 1 ? MCA_REACH_HOST : MCA_REACH_PROCESS;
}

/* A BTL of greater reach is loaded only if none of the needed reach is allowed. */
static weft_status select_btls(enum mca_reach reach, struct mca_selection *selection)
{
    weft_status status = mca_select_within("btl", reach, selection);
    bool is_served = reach == MCA_REACH_NETWORK;
    for (size_t i = 0; i < selection->count; i++)
        is_served |= selection->reaches[i] == reach;
    if (status == WEFT_OK && !is_served)
        status = mca_select_within("btl", reach = MCA_REACH_NETWORK, selection);
    if (status == WEFT_OK && reach == MCA_REACH_NETWORK)
        notice_unused_devices(selection);
    return status;
}

static bool is_open(const struct pml_engine *engine, const struct mca_component *component)
{
    for (size_t i = 0; i < engine->transport_count; i++)
        if (engine->transports[i].module->component == component)
            return true;
    return false;
}

weft_status pml_open_transports(struct pml_engine *engine, enum mca_reach reach)
{
    struct mca_selection selection;
    engine->worker.reach = reach;
    weft_status status = select_btls(reach, &selection);
    for (size_t i = 0;
         status == WEFT_OK && i < selection.count && engine->transport_count < PML_BTLS_MAX; i++)
        if (!is_open(engine, selection.components[i]))
            status = open_transport(engine, selection.components[i], selection.reaches[i]);
    /* The service thread must see the finished modules before anyone can learn their address. */
    opal_service_call(do_nothing, NULL);
    write_address(engine);
    return status;
}

void pml_set_crowding(struct pml_engine *engine, bool is_crowded)
{
    const enum pml_yield yield = pml_settings.yield_when_idle;
    engine->yields =
        yield == PML_YIELD_AUTO ? is_crowded : yield == PML_YIELD_1 || yield == PML_YIELD_TRUE;
    engine->sleep_after =
        engine->yields ? pml_settings.crowded_sleep_after : pml_settings.sleep_after;
    if (pml_settings.async_progress)
        engine->nudges.patience_ns = engine->yields ? CROWDED_PATIENCE_NS : PATIENCE_NS;
}

static void describe_owner(struct pml_engine *engine)
{
    const struct opal_job *job = engine->worker.job;
    struct btl_owner *owner = &engine->owner;
    if (job)
        owner->self = job->self;
    else
        opal_random(&owner->self.world, sizeof owner->self.world);
    opal_random(&owner->key, sizeof owner->key);
    /* Two workers of one rank have one name, and must not dial a peer on the same link. */
    opal_random(&engine->last_link, sizeof engine->last_link);
    owner->trusts_peers = engine->is_mpi;
    owner->outlives_peers = job && job->tolerates_faults;
    owner->job_size = job ? job->size : 1;
    owner->local_size = job ? job->local_size : 1;
    owner->local_rank = job ? 0 : (uint32_t)owner->self.world;
    while (job && owner->local_rank + 1 < job->local_size &&
           job->local_ranks[owner->local_rank] != job->self.rank)
        owner->local_rank++;
    pml_set_crowding(engine, job && job->crowded);
    owner->crowded = engine->yields;
    owner->connect_timeout = pml_settings.connect_timeout;
    owner->peer_timeout = pml_settings.peer_timeout;
    owner->up = (struct btl_upcalls){pml_on_frame, pml_on_landing, pml_on_writable,
                                     pml_on_disconnected, take_announcements};
    owner->procs.proc_size = sizeof(struct pml_peer);
    owner->procs.build = pml_peer_build;
}

static weft_status fail_to_make(const char *part, weft_status status, const char *advice)
{
    opal_log_once(
        part,
        "cannot make a worker's %s: %s. Check the limits on open files and memory (ulimit -a)%s",
        part, status == WEFT_ERR_SYSTEM ? strerror(errno) : weft_status_text(status), advice);
    return status;
}

static weft_status make_poller(struct pml_engine *engine)
{
    engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (engine->epoll_fd < 0)
        return fail_to_make("poller", WEFT_ERR_SYSTEM, "");
    const weft_status status = watch(engine, engine->owner.bell.fd, EPOLLIN);
    if (status != WEFT_OK) {
        fail_to_make("poller", status, "");
        close(engine->epoll_fd);
    }
    return status;
}

static weft_status make_queues(struct pml_engine *engine)
{
    const weft_status status = pml_matcher_init(&engine->matcher);
    if (status != WEFT_OK || engine->is_mpi)
        return status;
    engine->only_queue = pml_queue_get(&engine->matcher, PML_CONTEXT_NO_TEAM);
    return engine->only_queue ? WEFT_OK : WEFT_ERR_NO_MEMORY;
}

/* On failure it says why, and leaves nothing behind. */
static weft_status make_parts(struct pml_engine *engine)
{
    struct opal_list *const lists[] = {
        &engine->ready,   &engine->deferred,        &engine->peers,        &engine->sources,
        &engine->fetched, &engine->waiting_threads, &engine->nudges.peers, &engine->joined};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);
    engine->bulks.block_size = sizeof(struct pml_bulk);
    engine->worker.bell = &engine->owner.bell;
    pml_index_init(&engine->index);
    pml_faults_init(&engine->faults);
    describe_owner(engine);
    pml_credit_start(engine);

    weft_status status = opal_service_retain();
    if (status != WEFT_OK)
        return status;
    status = btl_owner_init(&engine->owner);
    if (status == WEFT_OK) {
        status = make_queues(engine);
        status = status == WEFT_OK ? make_poller(engine) : fail_to_make("queues", status, "");
        if (status == WEFT_OK)
            return WEFT_OK;
        pml_matcher_destroy(&engine->matcher);
        btl_owner_destroy(&engine->owner);
    } else {
        fail_to_make("shared memory", status, ", and that memfd_create is allowed");
    }
    opal_service_release();
    return status;
}

weft_status pml_engine_start(struct pml_engine *engine, const struct pml_engine_config *config)
{
    opal_bell_prepare_process();
    weft_status status = mca_init();
    const bool has_stand_in = config->wants_stand_in && pml_settings.async_progress;
    pml_lock_init(&engine->worker.lock, config->threads, has_stand_in);
    if (status == WEFT_OK && config->joins_job)
        status = opal_job_join(&(struct opal_job_settings){pml_settings.ignore_foreign_launcher},
                               &engine->worker.job);
    if (status != WEFT_OK)
        return status;
    const struct opal_job *job = engine->worker.job;
    engine->front_end = config->front_end;
    engine->is_mpi = config->is_mpi;

    status = make_parts(engine);
    if (status != WEFT_OK) {
        if (job)
            opal_job_leave();
        return status;
    }
    pml_enter(&engine->worker);
    if (has_stand_in)
        status = pml_stand_in_start(engine);
    if (status == WEFT_OK)
        status = pml_open_transports(engine, reach_of_peers(engine));
    pml_leave(&engine->worker);
    if (status == WEFT_OK && job && !config->is_mpi)
        status = pml_wire_up(engine);
    if (status != WEFT_OK) {
        pml_engine_disconnect(engine);
        pml_engine_destroy(engine);
    }
    return status;
}

static bool is_disconnected(void *argument)
{
    struct pml_engine *engine = argument;
    opal_list_for_each (link, &engine->peers) {
        struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (pml_life_is_held(peer->life))
            pml_peer_apply(peer, PML_ON_FORCE_CLOSE);
        else
            pml_peer_fail(peer, WEFT_ERR_CANCELED, "the worker is being destroyed");
    }
    pml_run_deferred(engine);
    return opal_list_is_empty(&engine->peers) && engine->fetches == 0;
}

static void cancel_receive(struct pml_request *receive, void *worker)
{
    pml_cancel(worker, receive);
}

void pml_engine_disconnect(struct pml_engine *engine)
{
    pml_faults_stop(engine);
    pml_dismiss_stand_in(&engine->worker);
    atomic_store(&engine->owner.is_closing, true);
    pml_enter(&engine->worker);
    pml_wait_for(engine, &(struct pml_wait){.is_met = is_disconnected, .argument = engine});
    pml_match_each_receive(&engine->matcher, cancel_receive, &engine->worker);
    pml_leave(&engine->worker);
}

void pml_engine_destroy(struct pml_engine *engine)
{
    for (size_t i = 0; i < engine->transport_count; i++)
        btl_module_close(engine->transports[i].module);
    pml_faults_destroy(engine);
    pml_joined_destroy(engine);
    opal_pool_drain(&engine->bulks);
    pml_index_destroy(&engine->index);
    pml_ids_destroy(&engine->peer_ids);
    pml_ids_destroy(&engine->request_ids);
    pml_matcher_destroy(&engine->matcher);
    close(engine->epoll_fd);
    btl_owner_destroy(&engine->owner);
    opal_service_release();
    if (engine->worker.job)
        opal_job_leave();
}
