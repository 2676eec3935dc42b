/* btl/tcp: the settings, and a module's opening and closing. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "mca/btl/tcp/tcp.h"
#include "opal/service.h"

_Static_assert((int)OPAL_CONTACT_TEXT_MAX <= (int)BTL_ADDRESS_MAX, "a contact must fit");

struct tcp_settings tcp_settings;
static struct opal_interface_filter filter = {.setting = "btl_tcp"};
static int first_port, port_count;

static weft_status check_family(const char *text, struct opal_reason *reason)
{
    const long family = strtol(text, NULL, 0);
    if (family == 0 || family == 4 || family == 6)
        return WEFT_OK;
    return opal_fail(reason, WEFT_ERR_INVALID, "the family is 4 or 6, or 0 for neither");
}

static const struct mca_param params[] = {
    {"btl_tcp_if_include", MCA_STRING, 1, &filter.include, "",
     .help = "The only interfaces or networks to use, such as eth0,ib*,10.1.0.0/16",
     .check = opal_interfaces_check},
    {"btl_tcp_if_exclude", MCA_STRING, 1, &filter.exclude, "",
     .help = "Interfaces or networks to leave alone", .check = opal_interfaces_check},
    {"btl_tcp_disable_family", MCA_INT, 2, &filter.disabled_family, "0",
     .help = "4 or 6 keeps the ranks off that version of IP", .max = 6, .check = check_family},
    {"btl_tcp_port_min_v4", MCA_INT, 2, &first_port, "1024",
     .help = "The lowest port on which a rank may listen, for IPv4 and IPv6 alike. Without this "
             "and btl_tcp_port_range_v4, the kernel chooses",
     .min = 1, .max = UINT16_MAX},
    {"btl_tcp_port_range_v4", MCA_INT, 2, &port_count, "64511",
     .help = "How many ports, from the lowest on; each rank of a host needs one", .min = 1,
     .max = UINT16_MAX},
    {"btl_tcp_link_timeout", MCA_SECONDS, 3, &tcp_settings.link_timeout, "10",
     .help = "Seconds in which a link whose other host stops answering fails; 0 leaves it to TCP"},
    {"btl_tcp_avoid_bbr", MCA_BOOL, 5, &tcp_settings.avoid_bbr, "true",
     .help = "Where the system's congestion control is BBR, which paces bursts, use CUBIC or Reno"},
    {"btl_tcp_eager_limit", MCA_SIZE, 4, &tcp_settings.eager_limit, "256k",
     .help = "Longer messages wait for their receive", .max = BTL_EAGER_MAX},
    {"btl_tcp_sndbuf", MCA_INT, 5, &tcp_settings.send_buffer, "0",
     .help = "Bytes in a socket's send buffer; 0 lets the kernel adapt it"},
    {"btl_tcp_rcvbuf", MCA_INT, 5, &tcp_settings.receive_buffer, "0",
     .help = "Bytes in a socket's receive buffer; 0 lets the kernel adapt it"},
    {0}};

static struct opal_ports allowed_ports(void)
{
    if (!mca_param_is_set("btl_tcp_port_min_v4") && !mca_param_is_set("btl_tcp_port_range_v4"))
        return (struct opal_ports){0};
    const size_t last = opal_min((size_t)first_port + (size_t)port_count - 1, UINT16_MAX);
    return (struct opal_ports){1, {{(unsigned)first_port, (unsigned)last}}};
}

static weft_status choose_interfaces(struct opal_interfaces *interfaces, struct opal_reason *reason)
{
    weft_status status = opal_interfaces_read(interfaces, reason);
    if (status == WEFT_OK)
        status = opal_interfaces_choose(interfaces, &filter, reason);
    /* A setting that matches nothing is a mistake to report, unlike a host without a network. */
    return status == WEFT_ERR_NOT_FOUND && filter.include[0] ? WEFT_ERR_INVALID : status;
}

static weft_status prepare_waiting(struct tcp_module *module, struct opal_reason *reason)
{
    struct epoll_event event = {.events = EPOLLIN};
    module->base.wait_fd = epoll_create1(EPOLL_CLOEXEC);
    if (module->base.wait_fd >= 0)
        module->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (module->timer_fd >= 0 &&
        epoll_ctl(module->base.wait_fd, EPOLL_CTL_ADD, module->timer_fd, &event) == 0)
        return WEFT_OK;
    return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot prepare to wait for sockets: %s",
                     opal_socket_error_text(errno));
}

static weft_status start_listening(void *argument, struct opal_reason *reason)
{
    struct tcp_module *module = argument;
    const struct opal_ports ports = allowed_ports();
    const struct btl_owner *owner = module->base.owner;
    const struct opal_connector_config config = {.base = opal_service_base(),
                                                 .self = owner->self,
                                                 .key = owner->key,
                                                 .timeout = owner->connect_timeout,
                                                 .listener_flags = &owner->listener_flags,
                                                 .context = &module->base,
                                                 .established = tcp_on_established,
                                                 .failed = tcp_on_failed};
    const weft_status status = opal_tcp_connector_open(&module->tcp, &config, &ports, reason);
    if (status == WEFT_ERR_LIMIT && reason)
        opal_fail(reason, WEFT_ERR_LIMIT,
                  "%s; this job needs %u there, one for each rank, so raise btl_tcp_port_range_v4",
                  reason->text, owner->local_size);
    return status == WEFT_OK ? tcp_listen_for_nudges(module, reason) : status;
}

static void free_module(void *argument)
{
    struct tcp_module *module = argument;
    tcp_ignore_nudges(module);
    opal_tcp_connector_close(&module->tcp);
    if (module->timer_fd >= 0)
        close(module->timer_fd);
    if (module->base.wait_fd >= 0)
        close(module->base.wait_fd);
    tcp_free_spares(module, 0);
    free(module);
}

static weft_status open_module(struct btl_owner *owner, struct btl_module **opened,
                               struct opal_reason *reason)
{
    struct tcp_module *module = malloc(sizeof *module);
    if (!module)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for btl/tcp");
    *module = (struct tcp_module){.base = {.owner = owner, .wait_fd = -1},
                                  .pass = 1,
                                  .next_check = UINT64_MAX,
                                  .timer_fd = -1,
                                  .timer_end = UINT64_MAX};
    opal_list_init(&module->listening);
    opal_list_init(&module->open);
    opal_list_init(&module->sending);
    opal_list_init(&module->unparsed);

    weft_status status = choose_interfaces(&module->tcp.interfaces, reason);
    if (status == WEFT_OK)
        status = prepare_waiting(module, reason);
    if (status == WEFT_OK)
        status = opal_service_try(start_listening, module, reason);
    if (status != WEFT_OK) {
        opal_service_call(free_module, module);
        return status;
    }
    module->base.address_length = strlen(module->tcp.contact);
    memcpy(module->base.address, module->tcp.contact, module->base.address_length);
    opal_trace(mca_verbosity("btl"), 30, "btl/tcp: listening at %s", module->tcp.contact);
    *opened = &module->base;
    return WEFT_OK;
}

static void close_module(struct btl_module *module)
{
    free_module(tcp_module_of(module));
}

/* Only a dial can tell whether there is a route. */
static bool reaches(const struct btl_module *module, const void *address, size_t length)
{
    (void)module;
    struct opal_contact contact;
    return opal_contact_parse(address, length, &contact);
}

static void diagnose(FILE *out)
{
    struct opal_interfaces interfaces;
    struct opal_reason reason;
    if (choose_interfaces(&interfaces, &reason) == WEFT_OK)
        opal_interfaces_print(&interfaces, out);
    else
        fprintf(out, "%s\n", reason.text);
    opal_interfaces_free(&interfaces);
}

static struct btl_totals sent;

static const struct btl_ops ops = {.properties = BTL_POLL_IS_SYSTEM_CALL,
                                   .sent = &sent,
                                   .open = open_module,
                                   .close = close_module,
                                   .reaches = reaches,
                                   .create = tcp_create,
                                   .connect = tcp_connect,
                                   .adopt = tcp_on_established,
                                   .attach = tcp_attach,
                                   .reserve = tcp_reserve,
                                   .commit = tcp_commit,
                                   .transfer = tcp_transfer,
                                   .flush = tcp_flush,
                                   .nudge = tcp_nudge,
                                   .progress = tcp_progress,
                                   .arm = tcp_arm,
                                   .disconnect = tcp_disconnect,
                                   .destroy = tcp_destroy};

static const struct mca_counter counters[] = {
    {"pml_tcp_messages_sent", &sent.messages, "Messages sent over btl/tcp."},
    {"pml_tcp_bytes_sent", &sent.bytes, "Bytes sent over btl/tcp."},
    {0}};

MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(btl, tcp, .priority = 10, .params = params, .counters = counters, .ops = &ops,
              .diagnose = diagnose);
