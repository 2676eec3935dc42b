/* oob/tcp: the settings, and the table of links. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/oob/tcp/link.h"

_Static_assert((int)OPAL_CONTACT_TEXT_MAX <= (int)OOB_CONTACT_MAX, "a contact must fit");

static struct opal_interface_filter filter = {.setting = "oob_tcp"};
static const char *port_list;
static bool without_ipv4, without_ipv6;

static weft_status check_ports(const char *text, struct opal_reason *reason)
{
    struct opal_ports ports;
    return opal_ports_parse(text, &ports, reason);
}

static const struct mca_param params[] = {
    {"oob_tcp_if_include", MCA_STRING, 2, &filter.include, "",
     .help = "The only interfaces or networks for the daemons' traffic, such as eth0,10.1.0.0/16. "
             "Without this and oob_tcp_if_exclude, the daemons try btl_tcp's first",
     .aliases = "prte_if_include,oob_tcp_include", .check = opal_interfaces_check},
    {"oob_tcp_if_exclude", MCA_STRING, 2, &filter.exclude, "",
     .help = "Interfaces or networks that the daemons leave alone",
     .aliases = "prte_if_exclude,oob_tcp_exclude", .check = opal_interfaces_check},
    {"oob_tcp_dynamic_ipv4_ports", MCA_STRING, 2, &port_list, "",
     .help = "Ports on which a daemon may listen, such as 5000-5100, for IPv4 and IPv6 alike; "
             "without it the kernel chooses",
     .aliases = "oob_tcp_dynamic_ipv6_ports,oob_tcp_static_ipv4_ports,oob_tcp_static_ipv6_ports",
     .check = check_ports},
    {"oob_tcp_disable_ipv4_family", MCA_BOOL, 4, &without_ipv4, "false",
     .help = "Keep the daemons off IPv4"},
    {"oob_tcp_disable_ipv6_family", MCA_BOOL, 4, &without_ipv6, "false",
     .help = "Keep the daemons off IPv6"},
    {0}};

static struct channel *channel_of(const struct oob *oob)
{
    return opal_container_of(oob, struct channel, base);
}

static int compare_names(const void *a, const void *b)
{
    return opal_name_compare(*(const struct opal_name *)a, *(const struct opal_name *)b);
}

static struct link *find_link(const struct channel *channel, struct opal_name name)
{
    struct link *const *node = tfind(&name, &channel->links, compare_names);
    return node ? *node : NULL;
}

static struct link *add_link(struct channel *channel, struct opal_name name)
{
    struct link *link = link_create(channel, name);
    if (!link || tsearch(link, &channel->links, compare_names))
        return link;
    link_free(link);
    return NULL;
}

static void on_established(void *context, struct opal_name peer, uint32_t flags, int fd)
{
    (void)flags;
    struct link *link = find_link(context, peer);
    if (!link)
        link = add_link(context, peer);
    /* The cause must be out before the peer sees the close, and ends the job for that. */
    const struct oob_config *config = &((const struct channel *)context)->config;
    if (!link)
        config->lost(config->context, peer, WEFT_ERR_NO_MEMORY, "no memory for the connection");
    if (link && link->state == LINK_DIALLING)
        link_start(link, fd);
    else
        close(fd);
}

static void on_failed(void *context, struct opal_name peer, weft_status status, const char *reason)
{
    link_lose(find_link(context, peer), status,
              "cannot connect to %s. If a firewall is in the way, open a range of ports and name "
              "it in oob_tcp_dynamic_ipv4_ports; to choose a network, set oob_tcp_if_include",
              reason);
}

static weft_status dial(struct channel *channel, struct opal_name peer, struct link **link)
{
    const struct oob_config *config = &channel->config;
    if (opal_name_compare(peer, config->self) == 0)
        return WEFT_ERR_INVALID;
    const char *text = config->contact_of(config->context, peer);
    struct opal_contact contact;
    if (!text)
        return WEFT_ERR_NOT_FOUND;
    if (!opal_contact_parse(text, strlen(text), &contact))
        return WEFT_ERR_INVALID;
    const weft_status status =
        opal_tcp_connector_dial(&channel->tcp, peer, &config->key, 0, &contact);
    if (status != WEFT_OK)
        return status;
    *link = add_link(channel, peer);
    if (*link)
        return WEFT_OK;
    opal_connector_forget(channel->tcp.connector, peer);
    return WEFT_ERR_NO_MEMORY;
}

static weft_status send_message(struct oob *oob, struct opal_name peer, uint32_t tag,
                                const void *body, size_t length)
{
    if (length > OOB_MESSAGE_MAX)
        return WEFT_ERR_LIMIT;
    struct link *link = find_link(channel_of(oob), peer);
    const weft_status status = link ? WEFT_OK : dial(channel_of(oob), peer, &link);
    return status == WEFT_OK ? link_send(link, tag, body, length) : status;
}

static void hang_up(struct oob *oob, struct opal_name peer)
{
    struct link *link = find_link(channel_of(oob), peer);
    if (link)
        link_hang_up(link);
}

static size_t queued(const struct oob *oob, struct opal_name peer)
{
    const struct link *link = find_link(channel_of(oob), peer);
    return link ? link_queued(link) : 0;
}

static size_t link_count(const struct oob *oob)
{
    return channel_of(oob)->links_up;
}

static const char *setting_text(const char *name)
{
    const char *text = mca_param_text(name);
    return text ? text : "";
}

/* Only a preference, because mpirun's host often lacks the ranks' network. */
static void put_data_interfaces_first(struct opal_interfaces *interfaces)
{
    const struct opal_interface_filter of_data = {"btl_tcp", setting_text("btl_tcp_if_include"),
                                                  setting_text("btl_tcp_if_exclude"), 0};
    if (opal_interfaces_choose(interfaces, &of_data, NULL) != WEFT_OK)
        return;
    struct opal_interface *all = interfaces->all;
    for (size_t i = 0, front = 0; i < interfaces->count; i++) {
        const struct opal_interface interface = all[i];
        if (!interface.is_chosen || opal_ip_is_loopback(&interface.ip))
            continue;
        memmove(&all[front + 1], &all[front], (i - front) * sizeof *all);
        all[front++] = interface;
    }
}

static weft_status choose_interfaces(struct opal_interfaces *interfaces, struct opal_reason *reason)
{
    if (without_ipv4 && without_ipv6)
        return opal_fail(
            reason, WEFT_ERR_INVALID,
            "oob_tcp_disable_ipv4_family and oob_tcp_disable_ipv6_family are both set");
    const weft_status status = opal_interfaces_read(interfaces, reason);
    if (status != WEFT_OK)
        return status;
    struct opal_interface_filter own = filter;
    own.disabled_family = without_ipv4 ? 4 : without_ipv6 ? 6 : 0;
    if (!own.include[0] && !own.exclude[0])
        put_data_interfaces_first(interfaces);
    return opal_interfaces_choose(interfaces, &own, reason);
}

static weft_status start_listening(struct channel *channel, struct opal_reason *reason)
{
    const struct oob_config *config = &channel->config;
    const struct opal_connector_config connector = {.base = config->base,
                                                    .self = config->self,
                                                    .key = config->key,
                                                    .timeout = config->timeout,
                                                    .context = channel,
                                                    .established = on_established,
                                                    .failed = on_failed};
    struct opal_ports ports;
    weft_status status = opal_ports_parse(port_list, &ports, reason);
    if (status != WEFT_OK)
        return status;
    status = opal_tcp_connector_open(&channel->tcp, &connector, &ports, reason);
    if (status == WEFT_ERR_LIMIT && reason)
        opal_fail(reason, status,
                  "%s; each job needs 1 on each host, so widen oob_tcp_dynamic_ipv4_ports",
                  reason->text);
    return status;
}

static void close_channel(struct oob *oob)
{
    struct channel *channel = channel_of(oob);
    opal_tcp_connector_close(&channel->tcp);
    tdestroy(channel->links, link_free);
    free(channel);
}

static weft_status open_channel(const struct oob_config *config, struct oob **oob,
                                struct opal_reason *reason)
{
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for oob/tcp");
    channel->config = *config;
    channel->verbosity = mca_verbosity("oob");
    weft_status status = choose_interfaces(&channel->tcp.interfaces, reason);
    if (status == WEFT_OK)
        status = start_listening(channel, reason);
    if (status != WEFT_OK) {
        close_channel(&channel->base);
        return status;
    }
    memcpy(channel->base.contact, channel->tcp.contact, sizeof channel->tcp.contact);
    opal_trace(channel->verbosity, 5, "oob/tcp: listening at %s", channel->base.contact);
    *oob = &channel->base;
    return WEFT_OK;
}

static const struct oob_ops ops = {.open = open_channel,
                                   .close = close_channel,
                                   .send = send_message,
                                   .hang_up = hang_up,
                                   .queued = queued,
                                   .link_count = link_count};

MCA_COMPONENT(oob, tcp, .priority = 30, .params = params, .ops = &ops);
