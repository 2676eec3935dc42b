#include "mca/btl/openib/ports.h"

#include <glob.h>
#include <linux/capability.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mca/btl/openib/route.h"
#include "mca/btl/openib/settings.h"
#include "opal/net/interfaces.h"

enum { READ_DEPTH_MAX = 16, PKEYS_MAX = 256, GID_INDEX_MAX = 255 };

const char openib_memlock_advice[] =
    "set memlock to unlimited in /etc/security/limits.conf, or LimitMEMLOCK=infinity for the "
    "service that starts the job (sshd, slurmd), or --ulimit memlock=-1 for a container";

/* Root in a container's user namespace has the capability, but the kernel does not honour it. */
static bool is_exempt_from_memlock(void)
{
    static const ino_t first_user_namespace = 0xeffffffd;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct granted[_LINUX_CAPABILITY_U32S_3] = {{0}};
    struct stat namespace;
    return syscall(SYS_capget, &header, granted) == 0 &&
           (granted[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
           (stat("/proc/self/ns/user", &namespace) != 0 ||
            namespace.st_ino == first_user_namespace);
}

size_t openib_memlock_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return SIZE_MAX;
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (limit.rlim_cur < limit.rlim_max && setrlimit(RLIMIT_MEMLOCK, &raised) == 0)
        limit = raised;
    return limit.rlim_cur == RLIM_INFINITY || is_exempt_from_memlock() ? SIZE_MAX : limit.rlim_cur;
}

static bool is_included(const struct opal_ip *ip)
{
    const char *list = openib_settings.ipaddr_include;
    struct opal_items items = {list, list + strlen(list)};
    const char *item;
    size_t length;
    struct opal_ip network;
    while (opal_items_next(&items, &item, &length))
        if (opal_ip_parse(item, length, &network) && opal_ip_is_within(ip, &network))
            return true;
    return !list[0];
}

static uint8_t prefix_of(struct in6_addr gid, const struct opal_interfaces *interfaces)
{
    for (size_t i = 0; i < interfaces->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&interfaces->all[i].ip.address, &gid))
            return (uint8_t)interfaces->all[i].ip.prefix;
    return IN6_IS_ADDR_V4MAPPED(&gid) ? 128 : 64;
}

static enum openib_link link_of(const struct ibv_gid_entry *entry)
{
    return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? OPENIB_ROCE_V2 : OPENIB_ROCE_V1;
}

void openib_follow_gid(struct openib_local_port *port)
{
    if (port->address.link != OPENIB_ROCE_V1 && port->address.link != OPENIB_ROCE_V2)
        return;
    /* From the present index on, since two VLANs may have the same link-local address. */
    for (unsigned step = 0; step <= GID_INDEX_MAX; step++) {
        const uint8_t index = (uint8_t)(port->gid_index + step);
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(port->context, port->number, index, &entry, 0) == 0 &&
            link_of(&entry) == port->address.link &&
            memcmp(entry.gid.raw, &port->address.gid, sizeof entry.gid.raw) == 0) {
            port->gid_index = index;
            return;
        }
    }
}

static weft_status choose_roce_gid(struct openib_local_port *port, const struct ibv_port_attr *attr,
                                   const struct opal_interfaces *interfaces)
{
    const int wanted = openib_settings.gid_index;
    unsigned best = 0;
    for (int index = 0; index < attr->gid_tbl_len && index <= GID_INDEX_MAX; index++) {
        struct ibv_gid_entry entry;
        if ((wanted >= 0 && index != wanted) ||
            ibv_query_gid_ex(port->context, port->number, (uint32_t)index, &entry, 0) != 0)
            continue;
        struct opal_ip ip = {.prefix = 128};
        memcpy(&ip.address, entry.gid.raw, sizeof ip.address);
        const enum openib_link link = link_of(&entry);
        const unsigned merit = is_included(&ip) ? openib_gid_merit(ip.address, link) : 0;
        if (merit <= best)
            continue;
        best = merit;
        port->gid_index = (uint8_t)index;
        port->address.link = (uint8_t)link;
        port->address.gid = port->address.ip = ip.address;
    }
    port->address.prefix = prefix_of(port->address.gid, interfaces);
    if (best > 0)
        return WEFT_OK;
    if (wanted >= 0)
        return opal_fail(&port->fault, WEFT_ERR_INVALID,
                         "has no usable GID at index %d; unset btl_openib_gid_index, or see "
                         "ibv_devinfo -v",
                         wanted);
    if (openib_settings.ipaddr_include[0])
        return opal_fail(&port->fault, WEFT_ERR_INVALID,
                         "has no GID within btl_openib_ipaddr_include=%s",
                         openib_settings.ipaddr_include);
    return opal_fail(&port->fault, WEFT_ERR_SYSTEM,
                     "has no GID; give its network interface an address");
}

int openib_choose_pkey(const uint16_t *table, size_t length, unsigned partition)
{
    int limited = -1;
    for (int index = 0; (size_t)index < length; index++) {
        const unsigned found = table[index] & OPENIB_PKEY_PARTITION;
        if (found == 0 || (partition != 0 && found != partition))
            continue;
        if (table[index] & OPENIB_PKEY_FULL_MEMBER)
            return index;
        if (limited < 0)
            limited = index;
    }
    return limited;
}

static weft_status choose_pkey(struct openib_local_port *port, const struct ibv_port_attr *attr)
{
    const unsigned wanted = (unsigned)openib_settings.pkey & OPENIB_PKEY_PARTITION;
    uint16_t table[PKEYS_MAX];
    int index = -1;
    /* Each entry costs a read of sysfs, so this stops at the first that will do. */
    for (size_t i = 0; i < opal_min(attr->pkey_tbl_len, PKEYS_MAX); i++) {
        __be16 pkey;
        table[i] = ibv_query_pkey(port->context, port->number, (int)i, &pkey) ? 0 : be16toh(pkey);
        index = openib_choose_pkey(table, i + 1, wanted);
        if (index >= 0 && (table[index] & OPENIB_PKEY_FULL_MEMBER))
            break;
    }
    if (index < 0 && wanted)
        return opal_fail(&port->fault, WEFT_ERR_INVALID,
                         "is not in partition 0x%04x; check btl_openib_pkey and the subnet manager",
                         wanted);
    if (index >= 0) { /* a RoCE device need not have a table */
        port->pkey_index = (uint16_t)index;
        port->address.pkey = table[index];
    }
    return WEFT_OK;
}

static weft_status read_infiniband_address(struct openib_local_port *port,
                                           const struct ibv_port_attr *attr)
{
    union ibv_gid gid;
    port->gid_index = (uint8_t)(openib_settings.gid_index < 0 ? 0 : openib_settings.gid_index);
    if (attr->lid == 0 || ibv_query_gid(port->context, port->number, port->gid_index, &gid) != 0)
        return opal_fail(&port->fault, WEFT_ERR_SYSTEM,
                         "has no LID or GID; check that a subnet manager (opensm) runs");
    memcpy(&port->address.gid, gid.raw, sizeof gid.raw);
    port->address.link = OPENIB_INFINIBAND;
    port->address.lid = attr->lid;
    port->needs_grh = attr->flags & IBV_QPF_GRH_REQUIRED;
    port->address.prefix = 64;
    return WEFT_OK;
}

static bool owns_address(const struct openib_local_port *port, const struct opal_ip *ip)
{
    struct rdma_cm_id *id;
    if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) != 0)
        return false;
    struct opal_sockaddr address = opal_ip_to_sockaddr(ip, 0, 0);
    const bool owns = rdma_bind_addr(id, (struct sockaddr *)&address.storage) == 0 && id->verbs &&
                      id->port_num == port->number &&
                      strcmp(id->verbs->device->name, port->context->device->name) == 0;
    rdma_destroy_id(id);
    return owns;
}

/* Only the RDMA CM knows which interface belongs to an InfiniBand or iWARP port. */
static weft_status find_ip(struct openib_local_port *port, const struct opal_interfaces *interfaces)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct opal_ip *ip = &interfaces->all[i].ip;
        if (opal_ip_is_link_local(ip) || opal_ip_is_loopback(ip) || !is_included(ip) ||
            !owns_address(port, ip))
            continue;
        port->address.ip = ip->address;
        if (port->address.link == OPENIB_IWARP) {
            port->address.gid = ip->address;
            port->address.prefix = (uint8_t)ip->prefix;
        }
        return WEFT_OK;
    }
    return opal_fail(&port->fault, WEFT_ERR_SYSTEM,
                     "has no IP address that rdmacm can use; give its interface one, load the "
                     "module rdma_ucm, and check btl_openib_ipaddr_include");
}

static enum openib_manager_id manager_for(const struct openib_local_port *port)
{
    /* A udcm datagram does not fit the smallest MTU, and a probe is gathered from two parts. */
    const bool has_datagrams = port->address.link != OPENIB_IWARP &&
                               port->address.mtu > IBV_MTU_256 && port->limits.max_sge >= 2;
    return has_datagrams && openib_allows_manager("udcm") ? OPENIB_UDCM : OPENIB_RDMACM;
}

static weft_status read_address(struct openib_local_port *port, const struct ibv_port_attr *attr,
                                const struct opal_interfaces *interfaces)
{
    weft_status status = WEFT_OK;
    const bool is_iwarp = port->context->device->transport_type == IBV_TRANSPORT_IWARP;
    const bool is_roce = !is_iwarp && attr->link_layer == IBV_LINK_LAYER_ETHERNET;
    if (is_iwarp)
        port->address.link = OPENIB_IWARP;
    else
        status =
            is_roce ? choose_roce_gid(port, attr, interfaces) : read_infiniband_address(port, attr);
    port->address.pkey = UINT16_MAX;
    if (status != WEFT_OK)
        return status;
    if (manager_for(port) == OPENIB_UDCM)
        return choose_pkey(port, attr);
    if (!openib_allows_manager("rdmacm"))
        return opal_fail(&port->fault, WEFT_ERR_INVALID,
                         "needs rdmacm, which btl_openib_cpc_include leaves out");
    if (is_roce && opal_ip_is_link_local(&(struct opal_ip){port->address.ip, 128}))
        return opal_fail(&port->fault, WEFT_ERR_SYSTEM,
                         "has only a link-local address; give its interface another, or use udcm");
    return is_roce ? WEFT_OK : find_ip(port, interfaces);
}

static unsigned speed_of(const struct ibv_port_attr *attr)
{
    /* Each field sets one bit. */
    static const unsigned widths[] = {1, 4, 8, 12, 2};
    static const unsigned rates[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    const size_t width = (size_t)__builtin_ctz(attr->active_width | 0x100U);
    const size_t rate = (size_t)__builtin_ctz(attr->active_speed | 0x100U);
    return width < opal_count_of(widths) && rate < opal_count_of(rates)
               ? widths[width] * rates[rate]
               : 0;
}

static weft_status examine(struct openib_local_port *port, const struct opal_interfaces *interfaces)
{
    struct ibv_port_attr attr;
    const int error = ibv_query_port(port->context, port->number, &attr);
    if (error)
        return opal_fail(&port->fault, WEFT_ERR_SYSTEM, "cannot be queried: %s", strerror(error));
    if (attr.state != IBV_PORT_ACTIVE)
        return opal_fail(&port->fault, WEFT_ERR_SYSTEM, "is not active (%s); %s",
                         ibv_port_state_str(attr.state),
                         attr.link_layer == IBV_LINK_LAYER_ETHERNET
                             ? "check its cable, and bring its network interface up"
                             : "check its cable, and that a subnet manager (opensm) runs");
    const size_t mtu = openib_settings.mtu ? (size_t)openib_settings.mtu : IBV_MTU_4096;
    port->address.mtu = (uint8_t)opal_max(opal_min(attr.active_mtu, IBV_MTU_4096), IBV_MTU_256);
    port->address.read_depth = (uint8_t)opal_min(
        opal_min((size_t)port->limits.max_qp_rd_atom, (size_t)port->limits.max_qp_init_rd_atom),
        READ_DEPTH_MAX);
    port->max_message = attr.max_msg_sz;
    port->speed = speed_of(&attr);
    port->nearness = opal_topology_nearness(port->context->device->ibdev_path);
    const weft_status status = read_address(port, &attr, interfaces);
    port->manager = manager_for(port);
    port->address.mtu = (uint8_t)opal_min(port->address.mtu, mtu);
    return status;
}

static weft_status open_port(struct openib_local_port *port, struct ibv_device *device)
{
    port->context = ibv_open_device(device);
    const int error = port->context ? ibv_query_device(port->context, &port->limits) : errno;
    if (!port->context || error)
        return opal_fail(&port->fault, WEFT_ERR_SYSTEM,
                         "cannot be opened: %s; check the permissions of /dev/infiniband/%s",
                         strerror(error), device->dev_name);
    if (device->transport_type != IBV_TRANSPORT_IB && device->transport_type != IBV_TRANSPORT_IWARP)
        return opal_fail(&port->fault, WEFT_ERR_UNSUPPORTED,
                         "has no reliable connections; name it in btl_openib_if_exclude");
    return WEFT_OK;
}

static void add_device(struct openib_survey *survey, struct ibv_device *device,
                       const struct opal_interfaces *interfaces)
{
    const char *include = openib_settings.if_include;
    unsigned port_count = 1;
    for (unsigned number = 1; number <= port_count && survey->count < OPENIB_PORTS_MAX; number++) {
        struct openib_local_port *port = &survey->ports[survey->count++];
        (void)snprintf(port->name, sizeof port->name, "%s:%u", device->name, number);
        port->number = (uint8_t)number;
        port->status = open_port(port, device);
        port_count = (unsigned)opal_max(port_count, port->limits.phys_port_cnt);
        if (include[0] ? !openib_is_listed(include, device->name, number)
                       : openib_is_listed(openib_settings.if_exclude, device->name, number))
            port->status =
                opal_fail(&port->fault, WEFT_ERR_NOT_FOUND, "is left out by btl_openib_if_%s",
                          include[0] ? "include" : "exclude");
        else if (port->status == WEFT_OK)
            port->status = examine(port, interfaces);
    }
}

/* An Ethernet port has such a GID as soon as it is up, whether or not anyone means to use it. */
static bool is_unconfigured(const struct openib_local_port *port)
{
    return port->address.link != OPENIB_INFINIBAND &&
           opal_ip_is_link_local(&(struct opal_ip){.address = port->address.gid});
}

static int compare_merit(const void *first, const void *second)
{
    const struct openib_local_port *a = first;
    const struct openib_local_port *b = second;
    if (a->status != b->status)
        return a->status > b->status ? -1 : 1;
    if (is_unconfigured(a) != is_unconfigured(b))
        return is_unconfigured(a) ? 1 : -1;
    if (a->speed != b->speed)
        return a->speed > b->speed ? -1 : 1;
    if (a->address.link != b->address.link)
        return a->address.link < b->address.link ? -1 : 1;
    if (a->nearness != b->nearness)
        return a->nearness < b->nearness ? -1 : 1;
    return strverscmp(a->name, b->name);
}

/* Whether a nearer port seems to lead into the same network. */
static bool has_nearer_alternative(const struct openib_survey *survey, size_t position)
{
    const struct openib_local_port *port = &survey->ports[position];
    for (size_t i = 0; i < position; i++)
        if (survey->ports[i].is_chosen && survey->ports[i].nearness < port->nearness &&
            openib_ports_share_network(&survey->ports[i].address, &port->address))
            return true;
    return false;
}

/* Whether one module can use both. */
static bool goes_with(const struct openib_local_port *port, const struct openib_local_port *best)
{
    return port->status == WEFT_OK && port->manager == best->manager &&
           (port->address.link == OPENIB_IWARP) == (best->address.link == OPENIB_IWARP);
}

static bool is_as_good(const struct openib_local_port *port, const struct openib_local_port *best)
{
    return port->speed == best->speed && is_unconfigured(port) == is_unconfigured(best);
}

void openib_survey_choose(struct openib_survey *survey, size_t most, bool user_named_them)
{
    qsort(survey->ports, survey->count, sizeof *survey->ports, compare_merit);
    const struct openib_local_port *best = &survey->ports[0];
    /* On iWARP each QP would need a hello of its own, since the acceptor may not send first. */
    size_t room = best->address.link == OPENIB_IWARP ? 1 : OPENIB_RAILS_MAX;
    for (size_t i = 0; i < survey->count; i++) {
        struct openib_local_port *port = &survey->ports[i];
        port->is_chosen =
            most > 0 && room > 0 && goes_with(port, best) &&
            (user_named_them || (is_as_good(port, best) && !has_nearer_alternative(survey, i)));
        most -= port->is_chosen;
        room -= port->is_chosen;
    }
    /* A port that was passed over may yet be the only one that reaches some peer. */
    for (size_t i = 0; i < survey->count && room > 0; i++) {
        struct openib_local_port *port = &survey->ports[i];
        if (port->is_chosen || !goes_with(port, best) || !is_as_good(port, best) ||
            port->address.link != best->address.link)
            continue;
        port->is_chosen = true;
        port->address.is_spare = true;
        room--;
    }
}

static weft_status explain_no_device(struct opal_reason *reason)
{
    glob_t found;
    if (glob("/sys/class/infiniband/*", 0, NULL, &found) != 0)
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "%s has no RDMA device; `rdma link add rxe0 type rxe netdev eth0` makes a "
                         "software one",
                         opal_hostname());
    opal_fail(reason, WEFT_OK,
              "libibverbs cannot reach %s; install ibverbs-providers (Debian) or libibverbs "
              "(Fedora), load the module ib_uverbs, and in a container pass /dev/infiniband in",
              strrchr(found.gl_pathv[0], '/') + 1);
    globfree(&found);
    return WEFT_ERR_SYSTEM;
}

static weft_status explain_no_choice(const struct openib_survey *survey, struct opal_reason *reason)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->ports[i].status != WEFT_ERR_NOT_FOUND)
            return opal_fail(reason, survey->ports[i].status, "%s on %s %s", survey->ports[i].name,
                             opal_hostname(), survey->ports[i].fault.text);
    if (!openib_settings.if_include[0])
        return opal_fail(reason, WEFT_ERR_NOT_FOUND, "btl_openib_if_exclude leaves %s no port",
                         opal_hostname());
    return opal_fail(reason, WEFT_ERR_INVALID,
                     "btl_openib_if_include=%s names no port of %s, which has %s%s",
                     openib_settings.if_include, opal_hostname(), survey->ports[0].name,
                     survey->count > 1 ? " and more; see weft_info --check" : "");
}

weft_status openib_survey_open(struct openib_survey *survey, struct opal_reason *reason)
{
    if (openib_settings.if_include[0] && openib_settings.if_exclude[0])
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "btl_openib_if_include and btl_openib_if_exclude are both set; keep one");
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    struct opal_interfaces interfaces = {0};
    const weft_status status = devices && count > 0 ? opal_interfaces_read(&interfaces, reason)
                                                    : explain_no_device(reason);
    for (int i = 0; devices && status == WEFT_OK && i < count; i++)
        add_device(survey, devices[i], &interfaces);
    opal_interfaces_free(&interfaces);
    if (devices)
        ibv_free_device_list(devices);
    if (status != WEFT_OK)
        return status;

    const int most = openib_settings.max_rails;
    openib_survey_choose(survey, most > 0 ? (size_t)most : OPENIB_RAILS_MAX,
                         openib_settings.if_include[0]);
    return survey->ports[0].is_chosen ? WEFT_OK : explain_no_choice(survey, reason);
}

void openib_survey_close(struct openib_survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->ports[i].context)
            ibv_close_device(survey->ports[i].context);
}
