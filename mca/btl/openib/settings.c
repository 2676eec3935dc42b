#include "mca/btl/openib/settings.h"

#include <string.h>

#include "mca/btl/openib/address.h"
#include "mca/btl/openib/queues.h"

struct openib_settings openib_settings;

static struct opal_items items_of(const char *list)
{
    return (struct opal_items){list, list + strlen(list)};
}

static bool item_is(const char *item, size_t length, const char *word)
{
    return length == strlen(word) && memcmp(item, word, length) == 0;
}

static bool list_has(const char *list, const char *word)
{
    struct opal_items items = items_of(list);
    const char *item;
    size_t length;
    while (opal_items_next(&items, &item, &length))
        if (item_is(item, length, word))
            return true;
    return false;
}

bool openib_is_listed(const char *list, const char *device, unsigned port)
{
    char name[128];
    (void)snprintf(name, sizeof name, "%s:%u", device, port);
    return list_has(list, device) || list_has(list, name);
}

bool openib_allows_manager(const char *name)
{
    return !openib_settings.cpc_include[0] || list_has(openib_settings.cpc_include, name);
}

static weft_status check_items(const char *list, bool (*is_valid)(const char *, size_t),
                               const char *expected, struct opal_reason *reason)
{
    struct opal_items items = items_of(list);
    const char *item;
    size_t length;
    while (opal_items_next(&items, &item, &length))
        if (!is_valid(item, length))
            return opal_fail(reason, WEFT_ERR_INVALID, "\"%.*s\" is not %s", (int)length, item,
                             expected);
    return WEFT_OK;
}

static bool is_port(const char *item, size_t length)
{
    const char *colon = memchr(item, ':', length);
    if (!colon)
        return true;
    const size_t digits = length - (size_t)(colon + 1 - item);
    return colon > item && digits > 0 && colon[1] != '0' &&
           strspn(colon + 1, "0123456789") == digits;
}

static bool is_network(const char *item, size_t length)
{
    struct opal_ip network;
    return opal_ip_parse(item, length, &network);
}

static bool is_manager(const char *item, size_t length)
{
    return item_is(item, length, "udcm") || item_is(item, length, "rdmacm");
}

static weft_status check_ports(const char *text, struct opal_reason *reason)
{
    return check_items(text, is_port, "a device or a port, such as mlx5_0 or mlx5_0:1", reason);
}

static weft_status check_networks(const char *text, struct opal_reason *reason)
{
    return check_items(text, is_network, "a network, such as 10.1.0.0/16", reason);
}

static weft_status check_managers(const char *text, struct opal_reason *reason)
{
    return check_items(text, is_manager, "udcm or rdmacm", reason);
}

static weft_status check_queues(const char *text, struct opal_reason *reason)
{
    struct openib_queues queues;
    return openib_queues_parse(text, strlen(text), &queues, reason);
}

static const char *const mtus[] = {"auto", "256", "512", "1024", "2048", "4096", NULL};

const struct mca_param openib_params[] = {
    {"btl_openib_if_include", MCA_STRING, 1, &openib_settings.if_include, "",
     .help = "Devices or ports to use, such as mlx5_0,mlx5_1:1; otherwise the fastest and nearest",
     .check = check_ports},
    {"btl_openib_if_exclude", MCA_STRING, 1, &openib_settings.if_exclude, "",
     .help = "Devices or ports to leave alone", .check = check_ports},
    {"btl_openib_ipaddr_include", MCA_STRING, 2, &openib_settings.ipaddr_include, "",
     .help = "Networks from which RoCE, iWARP and rdmacm take their addresses, such as 10.1.0.0/16",
     .check = check_networks},
    {"btl_openib_cpc_include", MCA_STRING, 2, &openib_settings.cpc_include, "",
     .help = "Connection managers to choose from: udcm, which is preferred, and rdmacm",
     .check = check_managers},
    {"btl_openib_gid_index", MCA_INT, 2, &openib_settings.gid_index, "-1",
     .help = "Entry of the GID table; -1 prefers a routable RoCE v2 address", .min = -1,
     .max = 255},
    {"btl_openib_max_btls", MCA_INT, 4, &openib_settings.max_rails, "-1",
     .help = "Most ports to stripe large messages over; -1 allows four", .min = -1, .max = 64},
    {"btl_openib_mtu", MCA_ENUM, 4, &openib_settings.mtu, "auto",
     .help = "Largest path MTU under udcm; auto takes the smaller of the two ports'",
     .choices = mtus, .aliases = "btl_openib_ib_mtu"},
    {"btl_openib_pkey", MCA_INT, 4, &openib_settings.pkey, "0",
     .help = "InfiniBand partition key; 0 takes the first in which the port is a full member",
     .max = 0xffff, .aliases = "btl_openib_ib_pkey_val"},
    {"btl_openib_ib_service_level", MCA_INT, 4, &openib_settings.service_level, "0",
     .help = "Service level under udcm", .max = 15},
    {"btl_openib_ib_path_record_service_level", MCA_BOOL, 4,
     &openib_settings.path_record_service_level, "0",
     .help = "On InfiniBand, have udcm ask the subnet manager for each path's service level"},
    {"btl_openib_traffic_class", MCA_INT, 4, &openib_settings.traffic_class, "0",
     .help = "Traffic class: on RoCE v2, four times the DSCP", .max = 255},
    {"btl_openib_ib_timeout", MCA_INT, 4, &openib_settings.timeout, "18",
     .help = "A packet is sent again after 4.096 microseconds times 2 to this power", .min = 1,
     .max = 31},
    {"btl_openib_ib_retry_count", MCA_INT, 4, &openib_settings.retry_count, "6",
     .help = "How often a packet is sent again; Soft-RoCE takes 7 to mean for ever", .max = 7},
    {"btl_openib_receive_queues", MCA_STRING, 4, &openib_settings.receive_queues,
     "P,224,32,16,16:S,12288,512,256,64",
     .help = "Receive queues, each a peer's own (P) or shared (S), with the size and count of its "
             "buffers",
     .check = check_queues},
    {"btl_openib_use_eager_rdma", MCA_INT, 5, &openib_settings.use_eager_rdma, "-1",
     .help = "0 gives no peer a ring to write short messages into", .min = -1, .max = 1},
    {"btl_openib_max_eager_rdma", MCA_INT, 5, &openib_settings.max_eager_rdma, "16",
     .help = "Most peers that have such a ring"},
    {"btl_openib_eager_rdma_threshold", MCA_INT, 5, &openib_settings.eager_rdma_threshold, "16",
     .help = "Short messages in quick succession that earn a peer a ring"},
    {"btl_openib_max_connections", MCA_INT, 4, &openib_settings.max_connections, "512",
     .help = "Beyond so many, idle connections close until they are needed again"},
    {"btl_openib_idle_time", MCA_SECONDS, 5, &openib_settings.idle_time, "5",
     .help = "Seconds without traffic that make a connection idle"},
    {"btl_openib_relaxed_ordering", MCA_BOOL, 5, &openib_settings.relaxed_ordering, "1",
     .help = "Let the adapter reorder its writes to memory wherever that is safe"},
    {"btl_openib_eager_limit", MCA_SIZE, 4, &openib_settings.eager_limit, "12288",
     .help = "Longer messages wait for their receive", .max = 1 << 20},
    {"btl_openib_read_threshold", MCA_SIZE, 5, &openib_settings.read_threshold, "0",
     .help = "Shortest message to fetch by RDMA read; 0 means 16k, or 256k with no cache"},
    {"btl_openib_rdma_pipeline_frag_size", MCA_SIZE, 5, &openib_settings.piece_size, "1m",
     .help = "Largest piece to register and transfer at once", .min = 4096, .max = 1 << 30},
    {"btl_openib_leave_pinned", MCA_INT, 3, &openib_settings.leave_pinned, "-1",
     .help = "0 turns the registration cache off; otherwise it is on wherever it is safe",
     .min = -1, .max = 1, .aliases = "mpi_leave_pinned"},
    {"btl_openib_cache_limit", MCA_SIZE, 5, &openib_settings.cache_limit, "0",
     .help = "Bytes that stay registered while idle; 0 shares a quarter of memory among the ranks"},
    {"btl_openib_want_fork_support", MCA_INT, 6, &openib_settings.want_fork_support, "-1",
     .help =
         "0 says that the program never forks, so its memory is registered also before Linux 5.12",
     .min = -1, .max = 1},
    {"btl_openib_connect_udcm_timeout", MCA_INT, 6, &openib_settings.udcm_timeout, "500000",
     .help = "Microseconds after which udcm repeats a datagram", .min = 1000, .max = 60000000},
    {"btl_openib_connect_udcm_max_retry", MCA_INT, 6, &openib_settings.udcm_max_retry, "25",
     .help = "How often udcm repeats a datagram"},
    {0}};
