/* The service thread's part: an endpoint's socket from the dial to its close. */
#include <linux/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "mca/btl/tcp/tcp.h"
#include "opal/service.h"

weft_status tcp_create(struct btl_module *module, struct btl_endpoint **endpoint)
{
    (void)module;
    struct tcp_endpoint *made = calloc(1, sizeof *made);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    made->fd = -1;
    made->base.send = tcp_send;
    made->base.capabilities = BTL_CAN_STREAM;
    made->base.frame_limit = TCP_BODY_MAX;
    made->base.eager_limit = tcp_settings.eager_limit;
    made->base.read_threshold = SIZE_MAX;
    opal_list_init(&made->streams);
    opal_list_init(&made->written_streams);
    opal_list_init(&made->open);
    opal_list_init(&made->sending);
    opal_list_init(&made->unparsed);
    *endpoint = &made->base;
    return WEFT_OK;
}

void tcp_destroy(struct btl_endpoint *base)
{
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    opal_connector_forget(tcp_module_of(base->module)->tcp.connector, base->proc->name);
    if (endpoint->fd >= 0)
        close(endpoint->fd);
    free(endpoint);
}

/* BBR paces bursts, which delays messages. Any other algorithm stays, as the administrator's
 * choice. CUBIC may be closed to ordinary users; Reno never is. */
static void avoid_bbr(int fd)
{
    char name[16] = "";
    socklen_t length = sizeof name - 1;
    if (getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &length) == 0 &&
        strncmp(name, "bbr", strlen("bbr")) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")) != 0)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* Fixing a size turns off the kernel's own tuning, so only the user does that. */
static void set_buffer(int fd, int option, int size)
{
    if (size > 0)
        (void)setsockopt(fd, SOL_SOCKET, option, &size, sizeof size);
}

/* The handshake has given the kernel its first samples. */
static uint64_t round_trip_ns(int fd)
{
    struct tcp_info info = {0};
    (void)getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_min_rtt * UINT64_C(1000);
}

void tcp_on_established(void *module, struct opal_name peer, uint32_t flags, int fd)
{
    struct btl_endpoint *base = btl_endpoint_find(module, peer);
    if ((!base && btl_endpoint_get(module, peer, flags, &base) != WEFT_OK) ||
        tcp_endpoint_of(base)->dial_failed) {
        close(fd);
        opal_connector_forget(tcp_module_of(module)->tcp.connector, peer);
        return;
    }
    struct tcp_endpoint *endpoint = tcp_endpoint_of(base);
    endpoint->fd = fd;
    base->flags |= flags;
    endpoint->address = opal_socket_peer_text(fd);
    endpoint->timeout =
        base->flags & BTL_PEER_MODE ? base->module->owner->peer_timeout : tcp_settings.link_timeout;
    base->round_trip_ns = round_trip_ns(fd);
    opal_socket_no_delay(fd);
    opal_socket_keep_alive(fd, endpoint->timeout);
    /* A nudge is urgent data, which must stay in its place. */
    (void)setsockopt(fd, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
    if (tcp_settings.avoid_bbr)
        avoid_bbr(fd);
    set_buffer(fd, SO_SNDBUF, tcp_settings.send_buffer);
    set_buffer(fd, SO_RCVBUF, tcp_settings.receive_buffer);
    opal_trace(mca_verbosity("btl"), 30, "btl/tcp: connected to rank %u at %s", peer.rank,
               endpoint->address.text);
    btl_announce_up(base);
    tcp_route_nudges(endpoint);
}

void tcp_on_failed(void *module, struct opal_name peer, weft_status status, const char *reason)
{
    struct btl_endpoint *base = btl_endpoint_find(module, peer);
    tcp_endpoint_of(base)->dial_failed = true;
    btl_announce_failure(base, status,
                         "cannot connect to %s. If a firewall is in the way, open a range of ports "
                         "and name it in btl_tcp_port_min_v4 and btl_tcp_port_range_v4; to choose "
                         "a network, set btl_tcp_if_include",
                         reason);
}

struct dial_task {
    struct opal_task task;
    struct tcp_endpoint *endpoint; /* `destroy` is queued behind this task */
    struct opal_key key;
    struct opal_contact contact;
};

static void run_dial(struct opal_task *task)
{
    struct dial_task *dial = opal_container_of(task, struct dial_task, task);
    struct btl_endpoint *base = &dial->endpoint->base;
    const weft_status status =
        opal_tcp_connector_dial(&tcp_module_of(base->module)->tcp, base->proc->name, &dial->key,
                                base->flags, &dial->contact);
    if (status != WEFT_OK) {
        dial->endpoint->dial_failed = true;
        btl_announce_failure(base, status, "cannot start a TCP connection: %s",
                             weft_status_text(status));
    }
    free(dial);
}

weft_status tcp_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                        const void *address, size_t length)
{
    struct opal_contact contact;
    if (!opal_contact_parse(address, length, &contact))
        return WEFT_ERR_INVALID;
    struct dial_task *dial = malloc(sizeof *dial);
    if (!dial)
        return WEFT_ERR_NO_MEMORY;
    *dial = (struct dial_task){{.run = run_dial}, tcp_endpoint_of(base), *peer_key, contact};
    opal_service_post(&dial->task);
    return WEFT_OK;
}
