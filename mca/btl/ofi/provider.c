#include "mca/btl/ofi/provider.h"

#include <glob.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "mca/btl/ofi/settings.h"
#include "mca/btl/ofi/wire.h"
#include "opal/topology/topology.h"

enum { NAME_SIZE = 64, DEVICES_MAX = 64 };

/* Those that are used unasked, best first, and what shows their devices without libfabric. */
static const struct {
    const char *provider, *devices;
} hardware[] = {{"cxi", "/sys/class/cxi/cxi*"},
                {"efa", "/sys/bus/pci/drivers/efa/*:*"},
                {"opx", "/sys/class/infiniband/hfi1_*"},
                {"psm2", "/sys/class/infiniband/hfi1_*"}};

static const char over_ip[] = "tcp,net,udp,sockets";

/* What to ask a provider for, best first. */
static const uint32_t wishes[] = {BTL_CAN_READ | BTL_ONE_SIDED | BTL_CAN_ATOMIC,
                                  BTL_CAN_READ | BTL_ONE_SIDED, BTL_CAN_READ, 0};

static struct opal_items items_of(const char *list)
{
    return (struct opal_items){list, list + strlen(list)};
}

/* "tcp" also names "tcp;ofi_rxm". */
static bool is_listed(const char *list, const char *name)
{
    struct opal_items items = items_of(list);
    const char *item;
    size_t length;
    while (opal_items_next(&items, &item, &length))
        if (strncasecmp(item, name, length) == 0 && (!name[length] || name[length] == ';'))
            return true;
    return false;
}

static const char *from_environment(bool excluded)
{
    const char *list = getenv("FI_PROVIDER");
    return list && (*list == '^') == excluded ? list + excluded : "";
}

static const char *named_providers(void)
{
    return *ofi_settings.provider_include ? ofi_settings.provider_include : from_environment(false);
}

static bool is_excluded(const char *name)
{
    return is_listed(ofi_settings.provider_exclude, name) ||
           is_listed(from_environment(true), name);
}

static void list_hardware_providers(char list[NAME_SIZE])
{
    size_t used = 0;
    *list = '\0';
    for (size_t i = 0; i < opal_count_of(hardware); i++) {
        glob_t found;
        if (is_excluded(hardware[i].provider) || glob(hardware[i].devices, 0, NULL, &found) != 0)
            continue;
        globfree(&found);
        used += (size_t)snprintf(list + used, NAME_SIZE - used, "%s%s", used ? "," : "",
                                 hardware[i].provider);
    }
}

/* NULL if the provider has nothing of the kind. */
static struct fi_info *ask_for(const char *name, uint32_t wish, bool multi_receive)
{
    struct fi_info *hints = ofi_library.dupinfo(NULL), *infos = NULL;
    if (!hints)
        return NULL;
    /* Over IP, the interface decides how far an endpoint reaches. */
    const uint64_t reach = is_listed(over_ip, name) ? 0 : FI_LOCAL_COMM | FI_REMOTE_COMM;
    hints->caps = FI_MSG | reach | (multi_receive ? FI_MULTI_RECV : 0) |
                  (wish & BTL_CAN_READ ? FI_RMA : 0) | (wish & BTL_CAN_ATOMIC ? FI_ATOMIC : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = wish & BTL_ONE_SIDED ? FI_DELIVERY_COMPLETE : 0;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    /* Some releases of opx take only one insertion into a table. */
    hints->domain_attr->av_type = is_listed("opx", name) ? FI_AV_MAP : FI_AV_TABLE;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = strdup(name);
    if (ofi_library.getinfo(ofi_library.api_version, NULL, NULL, 0, hints, &infos) != 0)
        infos = NULL;
    ofi_library.freeinfo(hints);
    return infos;
}

/* What a provider accepts and does not do. rxm passes FI_DELIVERY_COMPLETE on, but only a provider
 * over TCP honours it. rxd's fetching atomics crash or hang. */
static uint32_t faults_of(const char *name)
{
    if (strcasestr(name, ";ofi_rxm") && !is_listed(over_ip, name))
        return BTL_ONE_SIDED;
    return strcasestr(name, ";ofi_rxd") ? BTL_CAN_ATOMIC : 0;
}

static const char *device_of(const struct fi_info *info)
{
    const struct fi_device_attr *device = info->nic ? info->nic->device_attr : NULL;
    return device && device->name ? device->name : info->domain_attr->name;
}

static enum opal_nearness nearness_of(const struct fi_info *info)
{
    char folder[2 * NAME_SIZE];
    snprintf(folder, sizeof folder, "/sys/class/cxi/%s", device_of(info));
    if (access(folder, F_OK) != 0)
        snprintf(folder, sizeof folder, "/sys/class/infiniband/%s", device_of(info));
    return opal_topology_nearness(folder);
}

/* What the choice of an fi_info depends on. */
struct search {
    const struct btl_owner *owner;
    uint32_t ip_format;
    char name[NAME_SIZE];
};

/* An endpoint that has registrations of its own must be the only one. */
static bool follows_control(const struct fi_info *info)
{
    return is_listed(over_ip, info->fabric_attr->prov_name) &&
           !(info->domain_attr->mr_mode & FI_MR_ENDPOINT);
}

static bool suits(const struct search *search, const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name, *devices = ofi_settings.device_include;
    if (strcasecmp(search->name, name) != 0 || info->ep_attr->max_msg_size < OFI_MESSAGE_MIN)
        return false;
    if (follows_control(info))
        return info->addr_format == search->ip_format && info->src_addr;
    return !*devices || is_listed(devices, device_of(info)) ||
           is_listed(devices, info->domain_attr->name);
}

/* The ranks of a host take turns at the nearest devices that lead into one fabric. */
static const struct fi_info *choose_device(const struct search *search, const struct fi_info *infos)
{
    const struct fi_info *nearest[DEVICES_MAX];
    size_t count = 0;
    enum opal_nearness best = OPAL_FAR;
    for (const struct fi_info *info = infos; info; info = info->next) {
        if (!suits(search, info))
            continue;
        if (follows_control(info))
            return info;
        const enum opal_nearness nearness = nearness_of(info);
        if (nearness < best) {
            best = nearness;
            count = 0;
        }
        bool is_new = nearness == best && count < DEVICES_MAX;
        for (size_t i = 0; i < count; i++)
            is_new &= strcmp(device_of(nearest[i]), device_of(info)) != 0 &&
                      strcmp(nearest[i]->fabric_attr->name, info->fabric_attr->name) == 0;
        if (is_new)
            nearest[count++] = info;
    }
    return count == 0 ? NULL : nearest[search->owner ? search->owner->local_rank % count : 0];
}

/* A provider's own reliable datagrams are best, then those that rxm makes of its connections, and
 * last those that rxd makes of its datagrams. */
static bool complete_name(struct search *search)
{
    static const char *const utilities[] = {"", ";ofi_rxm", ";ofi_rxd"};
    struct fi_info *infos = ask_for(search->name, 0, false);
    const size_t length = strlen(search->name);
    bool is_found = false;
    for (size_t i = 0; !is_found && i < opal_count_of(utilities); i++) {
        snprintf(search->name + length, sizeof search->name - length, "%s", utilities[i]);
        is_found = choose_device(search, infos);
    }
    ofi_library.freeinfo(infos);
    return is_found;
}

/* Takes the most that the provider offers. */
static bool find(struct search *search, struct ofi_provider *provider)
{
    if (!complete_name(search))
        return false;
    for (size_t i = 0; !provider->info && i < 2 * opal_count_of(wishes); i++) {
        const uint32_t wish = wishes[i / 2];
        const bool multi_receive = i % 2 == 0;
        if ((multi_receive && ofi_settings.receive_buffer_size == 0) ||
            (wish & faults_of(search->name)))
            continue;
        struct fi_info *infos = ask_for(search->name, wish, multi_receive);
        const struct fi_info *info = choose_device(search, infos);
        if (info) {
            provider->info = ofi_library.dupinfo(info);
            provider->capabilities = wish;
            provider->has_multi_receive = multi_receive;
            provider->follows_control = follows_control(info);
        }
        ofi_library.freeinfo(infos);
    }
    return provider->info;
}

/* One address vector holds one version of IP: 4, unless only 6 leads off the host. */
static uint32_t ip_format_of(const struct opal_interfaces *interfaces)
{
    bool has[2][2] = {{false}}; /* by whether it is loopback, and whether it is IPv4 */
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct opal_ip *ip = &interfaces->all[i].ip;
        has[opal_ip_is_loopback(ip)][opal_ip_is_v4(ip)] |= interfaces->all[i].is_chosen;
    }
    return has[0][1] || (!has[0][0] && has[1][1]) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

static weft_status choose_interfaces(struct opal_interfaces *interfaces, struct opal_reason *reason)
{
    weft_status status = opal_interfaces_read(interfaces, reason);
    if (status == WEFT_OK)
        status = opal_interfaces_choose(interfaces, &ofi_settings.interfaces, reason);
    return status == WEFT_ERR_NOT_FOUND ? WEFT_ERR_INVALID : status;
}

static weft_status explain_none(const char *list, struct opal_reason *reason)
{
    const char *filter = getenv("FI_PROVIDER"), *devices = ofi_settings.device_include;
    const uint32_t version = ofi_library.version();
    return opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                     "libfabric %u.%u has no reliable datagram endpoint of the provider %s on "
                     "%s%s%s%s%s; see weft_info --check, or set --mca btl ^ofi",
                     FI_MAJOR(version), FI_MINOR(version), list, opal_hostname(),
                     filter ? ", with FI_PROVIDER=" : "", filter ? filter : "",
                     *devices ? ", with btl_ofi_device_include=" : "", devices);
}

static weft_status choose_among(const char *list, const struct btl_owner *owner,
                                struct ofi_provider *provider, struct opal_reason *reason)
{
    weft_status status = ofi_library_load(owner, reason);
    if (status == WEFT_OK)
        status = choose_interfaces(&provider->interfaces, reason);
    if (status != WEFT_OK)
        return status;
    struct search search = {owner, ip_format_of(&provider->interfaces), ""};
    struct opal_items items = items_of(list);
    const char *item;
    size_t length;
    do {
        if (!opal_items_next(&items, &item, &length))
            return explain_none(list, reason);
        snprintf(search.name, sizeof search.name, "%.*s", (int)length, item);
    } while (!find(&search, provider));

    for (size_t i = 0; provider->follows_control && i < provider->interfaces.count; i++) {
        struct opal_interface *interface = &provider->interfaces.all[i];
        interface->is_chosen &=
            opal_ip_is_v4(&interface->ip) == (search.ip_format == FI_SOCKADDR_IN);
    }
    return WEFT_OK;
}

static weft_status choose_unsignalled(const char *list, const struct btl_owner *owner,
                                      struct ofi_provider *provider, struct opal_reason *reason)
{
    struct ofi_signals signals;
    ofi_signals_save(&signals);
    const weft_status status = choose_among(list, owner, provider, reason);
    ofi_signals_restore(&signals);
    return status;
}

weft_status ofi_provider_choose(const struct btl_owner *owner, struct ofi_provider *provider,
                                struct opal_reason *reason)
{
    char present[NAME_SIZE];
    const char *list = named_providers();
    if (!*list) {
        list_hardware_providers(present);
        list = present;
    }
    if (*list)
        return choose_unsignalled(list, owner, provider, reason);
    return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                     "%s has no EFA, Slingshot or Omni-Path device to use; "
                     "btl_ofi_provider_include names any other provider, such as tcp",
                     opal_hostname());
}

void ofi_provider_free(struct ofi_provider *provider)
{
    if (provider->info)
        ofi_library.freeinfo(provider->info);
    opal_interfaces_free(&provider->interfaces);
}

struct opal_reason ofi_provider_text(const struct ofi_provider *provider)
{
    struct opal_reason text;
    const uint32_t can = provider->capabilities;
    opal_fail(&text, WEFT_OK, "%s on %s, with %s%s%s%s", ofi_provider_name(provider),
              provider->follows_control ? "any interface" : provider->info->domain_attr->name,
              provider->has_multi_receive ? "multi-receive buffers" : "plain receives",
              can & BTL_CAN_READ ? ", reads" : "", can & BTL_ONE_SIDED ? ", writes" : "",
              can & BTL_CAN_ATOMIC ? ", atomics" : "");
    return text;
}

static const char *why_unused(const char *name)
{
    if (*named_providers())
        return is_listed(named_providers(), name) ? "another is named before it"
                                                  : "it is not named";
    if (is_excluded(name))
        return "it is excluded";
    for (size_t i = 0; i < opal_count_of(hardware); i++)
        if (strcmp(hardware[i].provider, name) == 0)
            return "another comes before it, or its device is not in /sys";
    if (is_listed(over_ip, name))
        return "btl/tcp serves its networks, unless btl_ofi_provider_include names it";
    return is_listed("verbs,psm3", name)
               ? "btl/openib serves its devices, unless btl_ofi_provider_include names it"
               : "btl_ofi_provider_include does not name it";
}

/* Alone, or under a utility provider. */
static bool is_named_in(const char *list, const char *core)
{
    char layered[NAME_SIZE];
    snprintf(layered, sizeof layered, "%s;", core);
    return is_listed(list, core) || strcasestr(list, layered);
}

static void diagnose_provider(FILE *out, const char *name, const struct ofi_provider *chosen)
{
    struct ofi_provider provider = {0};
    if (chosen->info && is_listed(name, ofi_provider_name(chosen)))
        fprintf(out, "%s: used: %s\n", name, ofi_provider_text(chosen).text);
    else if (is_listed(from_environment(true), name) ||
             (*from_environment(false) && !is_named_in(from_environment(false), name)))
        fprintf(out, "%s: not used: FI_PROVIDER hides it\n", name);
    else if (choose_unsignalled(name, NULL, &provider, NULL) == WEFT_OK)
        fprintf(out, "%s: not used: %s\n", name, why_unused(ofi_provider_name(&provider)));
    else
        fprintf(out,
                "%s: not usable: it has no device here, or no reliable datagrams between hosts\n",
                name);
    ofi_provider_free(&provider);
}

void ofi_diagnose(FILE *out)
{
    struct ofi_provider chosen = {0};
    struct fi_info *infos = NULL;
    struct opal_reason reason;
    if (ofi_library_load(NULL, &reason) != WEFT_OK) {
        fprintf(out, "not usable: %s\n", reason.text);
        return;
    }
    fprintf(out, "libfabric %u.%u\n", FI_MAJOR(ofi_library.version()),
            FI_MINOR(ofi_library.version()));
    if (ofi_provider_choose(NULL, &chosen, &reason) != WEFT_OK)
        fprintf(out, "not used: %s\n", reason.text);
    ofi_library.getinfo(ofi_library.api_version, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &infos);
    /* Utility providers and hooks serve no network by themselves. */
    for (const struct fi_info *info = infos; info; info = info->next)
        if (strncmp(info->fabric_attr->prov_name, "of", 2) != 0)
            diagnose_provider(out, info->fabric_attr->prov_name, &chosen);
    ofi_library.freeinfo(infos);
    ofi_provider_free(&chosen);
}
