/* What the layer offers, its objects, and their rules for registration. */
#include "test/ofi/layer.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#define EVERYTHING (FI_MSG | FI_MULTI_RECV | FI_RMA | FI_ATOMIC | FI_LOCAL_COMM | FI_REMOTE_COMM)
#define EFA_MR_MODE (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

static const struct rules all_rules[] = {
    {"cxi", "cxi", "cxi0,cxi1,cxi2", 0, EVERYTHING, FI_MR_ENDPOINT | FI_MR_ALLOCATED, 192, 1 << 30,
     4, SIZE_MAX, 1, ON_ITS_OWN, .has_descriptor = true, .has_strangers = true},
    {"efa", "efa", "efa_0-rdm", 0, EVERYTHING, EFA_MR_MODE, 4000, 1 << 30, 8, SIZE_MAX, 1,
     WITH_LAST_CUT, .reorders_messages = true},
    {"efa-direct", "efa", "efa_0-rdm", FI_CONTEXT2, EVERYTHING & ~(FI_MULTI_RECV | FI_ATOMIC),
     EFA_MR_MODE, 0, 8192, 8, 500000, 1, NO_MULTI_RECEIVE, .has_descriptor = true,
     .reorders_messages = true},
    {"opx", "opx", "hfi1_0", FI_CONTEXT2, EVERYTHING, 0, 8160, 1 << 30, 2, SIZE_MAX, 8,
     WITH_LAST_TO_FINISH, .has_descriptor = false}};

const struct rules *rules;

static struct {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    struct fi_info *info;
    struct fi_ops_fabric *fabric_ops;
} real;

struct region {
    struct fid_mr mr;
    struct opal_list link;
    struct layer *layer;
    struct fid_mr *real;
    const char *base;
    size_t length;
    uint64_t access;
    bool is_bound, is_enabled;
};

void complain(const char *complaint)
{
    fprintf(stderr, "layer: broken rule: %s\n", complaint);
    abort();
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    REQUIRE(memory, "no memory");
    return memory;
}

struct layer *enter(struct layer *layer)
{
    REQUIRE(!atomic_exchange(&layer->is_entered, true), "two threads are in one domain");
    return layer;
}

ssize_t leave(struct layer *layer, ssize_t result)
{
    atomic_store(&layer->is_entered, false);
    return result;
}

static void on_signal(int signal)
{
    _exit(100 + signal);
}

__attribute__((constructor)) static void load(void)
{
    const char *title = getenv("OFI_LAYER"), *path = getenv("OFI_LAYER_REAL");
    for (size_t i = 0; title && i < opal_count_of(all_rules); i++)
        if (strcmp(all_rules[i].title, title) == 0)
            rules = &all_rules[i];
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND) : NULL;
    REQUIRE(rules && library, "OFI_LAYER names the rules, and OFI_LAYER_REAL the real library");
    real.version = dlsym(library, "fi_version");
    real.getinfo = dlsym(library, "fi_getinfo");
    real.dupinfo = dlsym(library, "fi_dupinfo");
    real.freeinfo = dlsym(library, "fi_freeinfo");
    real.fabric = dlsym(library, "fi_fabric");
    real.strerror = dlsym(library, "fi_strerror");
    signal(SIGSEGV, on_signal); /* as some providers' libraries do, whatever the environment says */
}

/* Registration */

static struct region *region_of(struct fid *fid)
{
    return opal_container_of(fid, struct region, mr.fid);
}

static int close_region(struct fid *fid)
{
    struct region *region = region_of(fid);
    struct layer *layer = enter(region->layer);
    const int result = fi_close(&region->real->fid);
    opal_list_remove(&region->link);
    free(region);
    return (int)leave(layer, result);
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags)
{
    REQUIRE((rules->mr_mode & FI_MR_ENDPOINT) && to == &region_of(fid)->layer->ep->fid && !flags,
            "a region is bound unasked, or not to the endpoint");
    region_of(fid)->is_bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    struct region *region = region_of(fid);
    REQUIRE(command == FI_ENABLE && !argument && region->is_bound, "a region is enabled unbound");
    region->is_enabled = true;
    region->mr.key = fi_mr_key(region->real);
    return 0;
}

/* The real provider has offsets and the caller's keys. A key of the layer's own holds the region's
 * address, for the origin to subtract. */
static int register_region(struct fid *fid, const void *base, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                           void *context)
{
    static struct fi_ops ops = {sizeof ops, .close = close_region, .bind = bind_region,
                                .control = enable_region};
    static atomic_uint_least64_t serial;
    struct layer *layer = enter(opal_container_of(
        opal_container_of(fid, struct fid_domain, fid)->mr, struct layer, mr_ops));
    REQUIRE(rules->key_size == sizeof key || key >> 8 * rules->key_size == 0, "a key is too long");
    REQUIRE(offset == 0 && flags == 0 && length > 0, "a registration has odd arguments");
    if (length > rules->registration_limit && !(access & FI_REMOTE_READ))
        return (int)leave(layer, -FI_ENOMEM);
    struct region *region = allocate(sizeof *region);
    *region = (struct region){.mr = {.fid = {FI_CLASS_MR, context, &ops}, .mem_desc = region},
                              .layer = layer,
                              .base = base,
                              .length = length,
                              .access = access,
                              .is_enabled = !(rules->mr_mode & FI_MR_ENDPOINT)};
    if (rules->mr_mode & FI_MR_PROV_KEY)
        key = ++serial << 48 | (uintptr_t)base;
    const int error =
        layer->real.mr->reg(fid, base, length, access, 0, key, 0, &region->real, NULL);
    if (error) {
        free(region);
        return (int)leave(layer, error);
    }
    region->mr.key = region->is_enabled ? key : FI_KEY_NOTAVAIL;
    opal_list_append(&layer->regions, &region->link);
    *mr = &region->mr;
    return (int)leave(layer, 0);
}

void check_local(const struct layer *layer, const void *base, size_t length, const void *descriptor,
                 uint64_t access)
{
    if (!descriptor && !(rules->mr_mode & FI_MR_LOCAL))
        return;
    opal_list_for_each (link, &layer->regions) {
        const struct region *region = opal_container_of(link, struct region, link);
        if (region == descriptor && region->is_enabled && (region->access & access) &&
            region->base <= (const char *)base &&
            (const char *)base + length <= region->base + region->length)
            return;
    }
    complain("a local buffer is not registered for its use");
}

/* The endpoint */

static struct layer *layer_of_ep(struct fid *fid)
{
    return opal_container_of(fid->ops, struct layer, ep_base);
}

static int close_ep(struct fid *fid)
{
    struct layer *layer = enter(layer_of_ep(fid));
    if ((rules->mr_mode & FI_MR_ENDPOINT) && !opal_list_is_empty(&layer->regions))
        return (int)leave(layer, -FI_EBUSY);
    const int result = layer->real.ep_base->close(fid);
    layer->ep = NULL;
    drop_operations(layer);
    return (int)leave(layer, result);
}

static int control_ep(struct fid *fid, int command, void *argument)
{
    const int result = layer_of_ep(fid)->real.ep_base->control(fid, command, argument);
    if (result == 0 && command == FI_ENABLE)
        start_receiving(layer_of_ep(fid));
    return result;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t length)
{
    REQUIRE(level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV && length == sizeof(size_t) &&
                rules->release != NO_MULTI_RECEIVE,
            "an unknown option is set");
    layer_of_ep(fid)->min_multi_receive = *(const size_t *)value;
    return 0;
}

static int open_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                   void *context)
{
    struct layer *layer = opal_container_of(domain->ops, struct layer, domain_ops);
    REQUIRE(!layer->ep && info->domain_attr->mr_mode == rules->mr_mode, "a second or odd endpoint");
    const int error = layer->real.domain->endpoint(domain, real.info, ep, context);
    if (error)
        return error;
    layer->ep = *ep;
    layer->ep_base = *(layer->real.ep_base = layer->ep->fid.ops);
    layer->ep_base.close = close_ep;
    layer->ep_base.control = control_ep;
    layer->ep->fid.ops = &layer->ep_base;
    layer->ep_ops = (struct fi_ops_ep){sizeof layer->ep_ops, .setopt = set_option};
    layer->ep->ops = &layer->ep_ops;
    take_over_transfers(layer);
    return 0;
}

/* The address vector */

static int insert_names(struct fid_av *av, const void *names, size_t count, fi_addr_t *addresses,
                        uint64_t flags, void *context)
{
    struct layer *layer = enter(opal_container_of(av->ops, struct layer, av_ops));
    layer->counts[NAMES] += count;
    return (int)leave(layer, layer->real.av->insert(av, names, count, addresses, flags, context));
}

static int remove_names(struct fid_av *av, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    struct layer *layer = enter(opal_container_of(av->ops, struct layer, av_ops));
    layer->counts[NAMES] -= count;
    return (int)leave(layer, layer->real.av->remove(av, addresses, count, flags));
}

static int open_vector(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **av,
                       void *context)
{
    struct layer *layer = opal_container_of(domain->ops, struct layer, domain_ops);
    const int error = layer->real.domain->av_open(domain, attributes, av, context);
    if (!error) {
        layer->av_ops = *(layer->real.av = (*av)->ops);
        layer->av_ops.insert = insert_names;
        layer->av_ops.remove = remove_names;
        (*av)->ops = &layer->av_ops;
    }
    return error;
}

/* The domain and the fabric */

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
                      void *context)
{
    struct layer *layer = opal_container_of(domain->ops, struct layer, domain_ops);
    REQUIRE(!layer->cq && attributes->format == FI_CQ_FORMAT_DATA, "a second or odd queue");
    if (attributes->wait_obj != FI_WAIT_NONE && !rules->has_descriptor)
        return -FI_ENOSYS;
    const int error = layer->real.domain->cq_open(domain, attributes, cq, context);
    if (!error) {
        layer->cq = *cq;
        take_over_queue(layer);
    }
    return error;
}

static int close_domain(struct fid *fid)
{
    struct layer *layer = opal_container_of(fid->ops, struct layer, domain_base);
    REQUIRE(opal_list_is_empty(&layer->regions) && !layer->ep && !layer->cq,
            "a domain is closed before its objects");
    /* rxm refuses if it was closed in mid-message, as it then keeps a registration of its own. */
    (void)layer->real.domain_base->close(fid);
    const unsigned long *counts = layer->counts;
    if (getenv("OFI_LAYER_REPORTS"))
        fprintf(stderr,
                "layer: %lu reads, %lu writes, %lu atomics, %lu refusals, %lu reorderings, "
                "%lu releases, %lu early, %lu stalls, %lu names\n",
                counts[READS], counts[WRITES], counts[ATOMICS], counts[REFUSALS],
                counts[REORDERINGS], counts[RELEASES], counts[EARLY_RELEASES], counts[STALLS],
                counts[NAMES]);
    free(layer);
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    REQUIRE(strcmp(info->fabric_attr->prov_name, rules->provider) == 0, "another provider's info");
    const int error = real.fabric_ops->domain(fabric, real.info, domain, context);
    if (error)
        return error;
    struct layer *layer = allocate(sizeof *layer);
    struct opal_list *const lists[] = {&layer->regions, &layer->operations,  &layer->receives,
                                       &layer->inbox,   &layer->completions, &layer->stalled};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);
    layer->random = (uint64_t)getpid();
    const char *stalls = getenv("OFI_LAYER_STALLS");
    layer->stall_limit = stalls ? (unsigned)strtoul(stalls, NULL, 10) : 0;
    layer->domain = *domain;
    layer->domain_base = *(layer->real.domain_base = layer->domain->fid.ops);
    layer->domain_base.close = close_domain;
    layer->domain->fid.ops = &layer->domain_base;
    layer->domain_ops = *(layer->real.domain = layer->domain->ops);
    layer->domain_ops.av_open = open_vector;
    layer->domain_ops.cq_open = open_queue;
    layer->domain_ops.endpoint = open_ep;
    layer->domain->ops = &layer->domain_ops;
    layer->real.mr = layer->domain->mr;
    layer->mr_ops = (struct fi_ops_mr){sizeof layer->mr_ops, .reg = register_region};
    layer->domain->mr = &layer->mr_ops;
    return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    REQUIRE(count == 1 && rules->has_descriptor, "a wait without a descriptor");
    struct layer *layer = enter(
        opal_container_of(opal_container_of(*fids, struct fid_cq, fid)->ops, struct layer, cq_ops));
    return (int)leave(layer,
                      has_news(layer) ? -FI_EAGAIN : real.fabric_ops->trywait(fabric, fids, count));
}

OPAL_API int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    static struct fi_ops_fabric ops;
    const char *ranks = getenv("OMPI_COMM_WORLD_SIZE");
    REQUIRE(strcmp(attr->prov_name, "opx") != 0 || !ranks || strcmp(ranks, "1") == 0 ||
                getenv("FI_OPX_UUID"),
            "a job has no UUID");
    const int error = real.fabric(real.info->fabric_attr, fabric, context);
    if (!error) {
        ops = *(real.fabric_ops = (*fabric)->ops);
        ops.domain = open_domain;
        ops.trywait = try_wait;
        (*fabric)->ops = &ops;
    }
    return error;
}

static void replace(char **text, const char *by, size_t length)
{
    free(*text);
    *text = strndup(by, length);
}

/* On the first interface that leads off the host, if there is one. */
static void find_real_info(uint32_t version)
{
    struct fi_info *hints = real.dupinfo(NULL), *infos;
    hints->caps = FI_MSG | FI_RMA | FI_ATOMIC;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup("tcp;ofi_rxm");
    REQUIRE(real.getinfo(version, NULL, NULL, 0, hints, &infos) == 0, "no real tcp;ofi_rxm");
    const struct fi_info *info = infos;
    while (info->next && strcmp(info->domain_attr->name, "lo") == 0)
        info = info->next;
    real.info = real.dupinfo(info);
    real.freeinfo(infos);
    real.freeinfo(hints);
}

static bool accepts(const struct fi_info *hints)
{
    return !(hints->caps & ~rules->caps) && !(rules->mode & ~hints->mode) &&
           !(rules->mr_mode & ~hints->domain_attr->mr_mode) &&
           !(rules->reorders_messages && hints->tx_attr->msg_order) &&
           (strcmp(rules->provider, "opx") != 0 || hints->domain_attr->av_type == FI_AV_MAP) &&
           hints->ep_attr->type == FI_EP_RDM &&
           strcmp(hints->fabric_attr->prov_name, rules->provider) == 0;
}

OPAL_API int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    REQUIRE(!node && !service, "an address is resolved");
    if (hints && !accepts(hints))
        return -FI_ENODATA;
    if (!real.info)
        find_real_info(version);
    for (const char *device = rules->devices; *device; device += *device == ',') {
        struct fi_info *made = *info = real.dupinfo(real.info);
        replace(&made->fabric_attr->prov_name, rules->provider, strlen(rules->provider));
        replace(&made->domain_attr->name, device, strcspn(device, ","));
        made->caps = hints ? hints->caps : rules->caps;
        made->mode = rules->mode;
        made->domain_attr->mr_mode = rules->mr_mode;
        made->domain_attr->mr_key_size = rules->key_size;
        made->tx_attr->inject_size = rules->inject_size;
        made->ep_attr->max_msg_size = rules->message_size;
        info = &made->next;
        device += strcspn(device, flags & FI_PROV_ATTR_ONLY ? "" : ",");
    }
    return 0;
}

OPAL_API uint32_t fi_version(void)
{
    return real.version();
}

OPAL_API struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return real.dupinfo(info);
}

OPAL_API void fi_freeinfo(struct fi_info *info)
{
    real.freeinfo(info);
}

OPAL_API const char *fi_strerror(int errnum)
{
    return real.strerror(errnum);
}
