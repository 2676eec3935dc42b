/* btl/sm's parameters, and a module's start and end. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mca/btl/sm/sm.h"
#include "opal/job/job.h"
#include "opal/net/connector.h"
#include "opal/system.h"

enum { RING_SIZE_MIN = 4 * BTL_FRAME_MIN, CROWD_RING_SIZE = 16 * 1024, PEERS_OUTSIDE_JOB = 4 };

struct sm_settings sm_settings;

static const char *const single_copy_choices[] = {"cma", "none", "emulated", NULL};

static const char *const store_choices[] = {"auto", "cached", "streaming", NULL};

static const struct mca_param params[] = {
    {"btl_sm_eager_limit", MCA_SIZE, 4, &sm_settings.eager_limit, "64k",
     "Messages up to this size leave without waiting for their receive.", .max = BTL_EAGER_MAX},
    {"btl_sm_max_send_size", MCA_SIZE, 5, &sm_settings.frame_limit, "16k",
     "Longer messages go in pieces of this size, so that both sides copy at once.",
     .min = BTL_FRAME_MIN, .max = SM_LAP - 1},
    {"btl_sm_single_copy_mechanism", MCA_ENUM, 3, &sm_settings.single_copy, "cma",
     "With cma, long messages are copied straight between the processes where that is permitted. "
     "The other two copy through shared memory.",
     .choices = single_copy_choices},
    {"btl_sm_single_copy_threshold", MCA_SIZE, 4, &sm_settings.single_copy_threshold, "64k",
     .help = "Messages above the eager limit use single copy from this size on."},
    {"btl_sm_double_copy_limit", MCA_SIZE, 4, &sm_settings.double_copy_limit, "0",
     .help = "If set, up to this size a message still goes through shared memory if its sender is "
             "waiting in the library and has a CPU to itself. Otherwise such messages go the way "
             "that is found to be quicker."},
    {"btl_sm_stores", MCA_ENUM, 5, &sm_settings.stores, "auto",
     "How bodies of 1k or more are written to a ring. With auto they bypass the caches while the "
     "reader is found to be as far away as memory.",
     .choices = store_choices},
    {"btl_sm_ring_size", MCA_SIZE, 5, &sm_settings.ring_size, "1m",
     "Bytes for message bodies in each ring, rounded down to a power of two.", .min = RING_SIZE_MIN,
     .max = 1 << 28},
    {"btl_sm_ring_slots", MCA_INT, 5, &sm_settings.ring_slots, "256",
     "Frames that each ring holds, rounded down to a power of two.", .min = 4, .max = 1 << 20},
    {"btl_sm_memory_budget", MCA_SIZE, 5, &sm_settings.memory_budget, "1m",
     .help = "Rings shrink, though not below 16k, until one to each other rank of the host fits in "
             "this."},
    {"btl_sm_wide_ring_size", MCA_SIZE, 5, &sm_settings.wide_ring_size, "2m",
     "A ring that carries long messages grows to this, rounded down to a power of two. It should "
     "be larger than a core's own cache. By default no ring grows on a crowded host.",
     .max = 1 << 28},
    {"btl_sm_wide_rings", MCA_INT, 5, &sm_settings.wide_rings, "2",
     "How many of the rings that a rank writes may grow.", .max = 1 << 16},
    {0},
};

static uint32_t power_of_two_below(size_t size)
{
    return UINT32_C(1) << (63 - __builtin_clzll(size));
}

/* The ranks of the own world give only an estimate: a ring serves any peer. */
static struct sm_geometry choose_geometry(const struct btl_owner *owner)
{
    const uint32_t peers = owner->local_size > 1 ? owner->local_size - 1 : PEERS_OUTSIDE_JOB;
    const size_t share = opal_max(sm_settings.memory_budget / peers, CROWD_RING_SIZE);
    struct sm_geometry size = {.slot_count = power_of_two_below((size_t)sm_settings.ring_slots),
                               .data_size =
                                   power_of_two_below(opal_min(sm_settings.ring_size, share))};
    if (!owner->crowded)
        size.cell_count = (uint32_t)opal_min(size.data_size / 2 / SM_CELL_BYTES, SM_CELLS_MAX);
    /* Ranks that share a CPU share its cache too, and gain nothing. */
    const bool may_grow = !owner->crowded || mca_param_is_set("btl_sm_wide_ring_size");
    if (may_grow && sm_settings.wide_ring_size / 2 >= size.data_size)
        size.wide_size = power_of_two_below(sm_settings.wide_ring_size);
    return size;
}

/* Equal where both the abstract sockets and the host's name are the same. */
static uint64_t host_id(void)
{
    struct {
        char boot[40];
        char name[80];
        uint64_t network;
    } host = {"", "", 0};
    opal_read_small_file(host.boot, sizeof host.boot, "/proc/sys/kernel/random/boot_id");
    struct stat network;
    if (stat("/proc/self/ns/net", &network) == 0)
        host.network = network.st_ino;
    snprintf(host.name, sizeof host.name, "%s", opal_hostname());
    return opal_digest(&host, sizeof host);
}

static weft_status sm_open(struct btl_owner *owner, struct btl_module **opened,
                           struct opal_reason *reason)
{
    struct sm_module *module = calloc(1, sizeof *module);
    if (!module)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    opal_list_init(&module->watched);
    for (size_t door = 0; door < SM_DOORS; door++)
        opal_list_init(&module->doors[door]);
    opal_list_init(&module->busy);
    module->base.owner = owner;
    module->geometry = choose_geometry(owner);
    module->address.owner = owner->self;
    module->address.host = host_id();
    opal_random(module->address.socket_name, sizeof module->address.socket_name);
    module->base.allows_single_copy = sm_settings.single_copy == SM_SINGLE_COPY_CMA;
    module->base.wait_fd = -1;
    module->base.address_length = sizeof module->address;
    memcpy(module->base.address, &module->address, sizeof module->address);

    const weft_status status = opal_service_try(sm_listen, module, reason);
    if (status != WEFT_OK) {
        free(module);
        return status;
    }
    *opened = &module->base;
    return WEFT_OK;
}

static void sm_close(struct btl_module *module)
{
    opal_connector_destroy(sm_module_of(module)->connector);
    free(sm_module_of(module)->staging);
    free(sm_module_of(module));
}

/* Within a world the launcher says who shares a host, since each rank may have a container with a
 * name of its own. */
static bool sm_reaches(const struct btl_module *module, const void *address, size_t length)
{
    const struct sm_address *own = &sm_module_of(module)->address;
    struct sm_address other;
    if (length != sizeof other || memcmp(address, own, sizeof other) == 0)
        return false;
    memcpy(&other, address, sizeof other);
    return other.owner.world == own->owner.world ? opal_is_local(other.owner)
                                                 : other.host == own->host;
}

static weft_status sm_create(struct btl_module *module, struct btl_endpoint **created)
{
    (void)module;
    struct sm_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return WEFT_ERR_NO_MEMORY;
    opal_list_init(&endpoint->in_polled);
    opal_list_init(&endpoint->in_busy);
    opal_list_init(&endpoint->reads);
    endpoint->socket = -1;
    *created = &endpoint->base;
    return WEFT_OK;
}

/* A child that reads its parent is in the position of one rank reading another. */
static bool is_single_copy_permitted(void)
{
    static const uint64_t sample = 0x5745465453414d50;
    const pid_t parent = getpid();
    sm_cma_admit_relatives(parent);
    const pid_t child = fork();
    if (child == 0)
        _exit(!sm_cma_probe(parent, (uintptr_t)&sample, sample));
    int status = 1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void diagnose(FILE *out)
{
    struct opal_segment segment = {0};
    if (opal_segment_create(&segment, OPAL_CACHE_LINE) == WEFT_OK)
        fprintf(out, "shared memory: available\n");
    else
        fprintf(out, "shared memory: memfd_create fails. Allow it, or use --mca btl ^sm.\n");
    opal_segment_destroy(&segment);
    if (sm_settings.single_copy != SM_SINGLE_COPY_CMA)
        fprintf(out, "single copy: turned off by btl_sm_single_copy_mechanism\n");
    else if (is_single_copy_permitted())
        fprintf(out, "single copy: permitted\n");
    else
        fprintf(out, "single copy: forbidden, so long messages are copied twice. Set "
                     "kernel.yama.ptrace_scope to 0 or 1, or give the container CAP_SYS_PTRACE.\n");
}

static struct btl_totals sent;

static const struct btl_ops ops = {
    .sent = &sent,
    .open = sm_open,
    .close = sm_close,
    .reaches = sm_reaches,
    .create = sm_create,
    .connect = sm_connect,
    .attach = sm_attach,
    .reserve = sm_reserve,
    .commit = sm_commit,
    .transfer = sm_transfer,
    .describe = sm_describe,
    .nudge = sm_nudge,
    .progress = sm_progress,
    .arm = sm_arm,
    .disconnect = sm_disconnect,
    .destroy = sm_destroy,
};

static const struct mca_counter counters[] = {
    {"pml_sm_messages_sent", &sent.messages, "Messages sent over btl/sm."},
    {"pml_sm_bytes_sent", &sent.bytes, "Bytes sent over btl/sm."},
    {0}};

MCA_DECLARE_REACH(MCA_REACH_HOST);
MCA_COMPONENT(btl, sm, .priority = 80, .params = params, .counters = counters, .ops = &ops,
              .diagnose = diagnose);
