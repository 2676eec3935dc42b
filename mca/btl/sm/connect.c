/* The rendezvous. Once the connector has authenticated a socket, each side sends one greeting with
 * the ring that it writes and its bell. Service thread, apart from sm_connect. */
#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "mca/btl/sm/sm.h"
#include "opal/net/connector.h"

enum { RING_FD, BELL_FD, BELL_SEGMENT_FD, FD_COUNT };

struct greeting {
    struct sm_geometry geometry;
    uint64_t probe_address; /* 0 if the sender wants no single copy */
    uint64_t probe_value;
};

struct parcel {
    struct greeting greeting;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FD_COUNT * sizeof(int))];
    struct msghdr message;
};

static void wrap(struct parcel *parcel)
{
    memset(parcel, 0, sizeof *parcel);
    parcel->part = (struct iovec){&parcel->greeting, sizeof parcel->greeting};
    parcel->message.msg_iov = &parcel->part;
    parcel->message.msg_iovlen = 1;
    parcel->message.msg_control = parcel->control;
    parcel->message.msg_controllen = sizeof parcel->control;
}

static struct opal_sockaddr socket_address(const struct sm_address *address)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const int length =
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weft-sm-%016" PRIx64 "%016" PRIx64,
                 address->socket_name[0], address->socket_name[1]);
    struct opal_sockaddr result = {.length = offsetof(struct sockaddr_un, sun_path) + 1 + length};
    memcpy(&result.storage, &name, sizeof name);
    return result;
}

static void fail_with_errno(struct sm_endpoint *endpoint, const char *what)
{
    const bool has_left = errno == EPIPE || errno == ECONNRESET;
    if (has_left)
        btl_announce_failure(&endpoint->base, WEFT_ERR_PEER_FAILED,
                             "its process ended while sm was connecting");
    else
        btl_announce_failure(&endpoint->base, WEFT_ERR_SYSTEM,
                             "sm cannot %s: %s. Each peer on this host takes two descriptors and "
                             "two rings: check ulimit -n, ulimit -v and ulimit -f",
                             what, strerror(errno));
}

static bool wants_single_copy(const struct sm_endpoint *endpoint)
{
    /* A write by a peer that is stopped half way could not be revoked. */
    return sm_settings.single_copy == SM_SINGLE_COPY_CMA && !(endpoint->base.flags & BTL_PEER_MODE);
}

static bool greet(struct sm_endpoint *endpoint)
{
    const struct sm_module *module = sm_module_of(endpoint->base.module);
    if (opal_segment_create(&endpoint->out_segment, sm_ring_bytes(module->geometry)) != WEFT_OK)
        return false;
    endpoint->out = sm_cursor_of(endpoint->out_segment.base, module->geometry);

    struct parcel parcel;
    wrap(&parcel);
    parcel.greeting = (struct greeting){
        module->geometry, wants_single_copy(endpoint) ? (uintptr_t)module->address.socket_name : 0,
        module->address.socket_name[0]};
    const int fds[FD_COUNT] = {endpoint->out_segment.fd, module->base.owner->bell.fd,
                               module->base.owner->bell.segment.fd};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&parcel.message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, sizeof fds);
    if (sendmsg(endpoint->socket, &parcel.message, MSG_NOSIGNAL) != sizeof parcel.greeting)
        return false;
    opal_segment_close_fd(&endpoint->out_segment);
    return true;
}

static bool is_sound(struct sm_geometry size)
{
    return __builtin_popcount(size.slot_count) == 1 && size.slot_count >= 4 &&
           __builtin_popcount(size.data_size) == 1 && size.data_size <= 1U << 28 &&
           (size.wide_size == 0 || (__builtin_popcount(size.wide_size) == 1 &&
                                    size.wide_size > size.data_size && size.wide_size <= 1U << 28));
}

/* The kernel gives the process id as it is in our own namespace. */
static bool can_single_copy(struct sm_endpoint *endpoint, const struct greeting *greeting)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (!wants_single_copy(endpoint) || !greeting->probe_address ||
        getsockopt(endpoint->socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return false;
    endpoint->pid = peer.pid;
    return sm_cma_probe(peer.pid, greeting->probe_address, greeting->probe_value);
}

/* Takes over the descriptors. */
static void adopt(struct sm_endpoint *endpoint, const struct greeting *greeting,
                  const int fds[FD_COUNT])
{
    const weft_status ring =
        opal_segment_map(&endpoint->in_segment, fds[RING_FD], sm_ring_bytes(greeting->geometry));
    const weft_status bell = opal_bell_attach(&endpoint->bell, fds[BELL_FD], fds[BELL_SEGMENT_FD]);
    if (ring != WEFT_OK || bell != WEFT_OK) {
        fail_with_errno(endpoint, "map the peer's shared memory");
        return;
    }
    opal_segment_close_fd(&endpoint->in_segment);
    endpoint->in = sm_cursor_of(endpoint->in_segment.base, greeting->geometry);

    struct btl_endpoint *base = &endpoint->base;
    base->send = sm_send;
    base->capabilities = can_single_copy(endpoint, greeting) ? BTL_CAN_READ : 0;
    base->frame_limit = opal_min(sm_settings.frame_limit, sm_body_max(endpoint->out.size));
    base->eager_limit = sm_settings.eager_limit;
    base->read_threshold = sm_settings.single_copy_threshold;
    base->bell = &endpoint->bell;
    btl_announce_up(base);
}

/* False if the socket is of no further use. */
static bool take_greeting(struct sm_endpoint *endpoint)
{
    struct parcel parcel;
    wrap(&parcel);
    const ssize_t length = recvmsg(endpoint->socket, &parcel.message, MSG_CMSG_CLOEXEC);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    const struct cmsghdr *rights = length > 0 ? CMSG_FIRSTHDR(&parcel.message) : NULL;
    int fds[FD_COUNT + 1]; /* the padding of `control` has room for one more */
    size_t count = 0;
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        count = opal_min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), opal_count_of(fds));
        memcpy(fds, CMSG_DATA(rights), count * sizeof(int));
    }
    if (length == sizeof parcel.greeting && count == FD_COUNT &&
        is_sound(parcel.greeting.geometry)) {
        adopt(endpoint, &parcel.greeting, fds);
        return endpoint->base.send != NULL;
    }
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    errno = length <= 0 ? EPIPE : parcel.message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
    fail_with_errno(endpoint, "receive the peer's shared memory");
    return false;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sm_endpoint *endpoint = argument;
    if (!endpoint->base.send) {
        if (take_greeting(endpoint))
            return;
        shutdown(endpoint->socket, SHUT_RDWR);
    } else {
        /* Nothing follows the greeting, so this is the end. The engine first empties the ring. */
        struct sm_module *module = sm_module_of(endpoint->base.module);
        atomic_store(&endpoint->has_hung_up, true);
        atomic_store(&module->has_hang_ups, true);
        opal_bell_ring(&module->base.owner->bell);
    }
    event_del(endpoint->readable);
}

static void on_established(void *context, struct opal_name peer, uint32_t flags, int fd)
{
    struct sm_module *module = context;
    struct btl_endpoint *base;
    if (btl_endpoint_get(&module->base, peer, flags, &base) != WEFT_OK) {
        close(fd);
        opal_connector_forget(module->connector, peer);
        return;
    }
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    if (endpoint->socket >= 0) {
        close(fd);
        return;
    }
    endpoint->socket = fd;
    endpoint->readable =
        event_new(opal_service_base(), fd, EV_READ | EV_PERSIST, on_readable, endpoint);
    if (!endpoint->readable || !greet(endpoint) || event_add(endpoint->readable, NULL) != 0) {
        fail_with_errno(endpoint, "offer shared memory");
        shutdown(fd, SHUT_RDWR);
    }
}

static void on_failed(void *context, struct opal_name peer, weft_status status, const char *reason)
{
    struct sm_module *module = context;
    struct btl_endpoint *endpoint = btl_endpoint_find(&module->base, peer);
    if (endpoint)
        btl_announce_failure(endpoint, status, "sm cannot connect: %s", reason);
}

weft_status sm_listen(void *sm_module, struct opal_reason *reason)
{
    struct sm_module *module = sm_module;
    const struct opal_sockaddr address = socket_address(&module->address);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address.storage, address.length) != 0 ||
        listen(fd, SOMAXCONN) != 0) {
        opal_fail(reason, WEFT_ERR_SYSTEM, "cannot listen on a local socket: %s", strerror(errno));
        if (fd >= 0)
            close(fd);
        return WEFT_ERR_SYSTEM;
    }
    const struct opal_connector_config config = {.base = opal_service_base(),
                                                 .self = module->base.owner->self,
                                                 .key = module->base.owner->key,
                                                 .timeout = module->base.owner->connect_timeout,
                                                 .context = module,
                                                 .established = on_established,
                                                 .failed = on_failed};
    weft_status status = opal_connector_create(&config, &module->connector);
    if (status != WEFT_OK)
        close(fd);
    else if ((status = opal_connector_listen(module->connector, fd)) != WEFT_OK)
        opal_connector_destroy(module->connector);
    return status == WEFT_OK ? status : opal_fail(reason, status, "%s", weft_status_text(status));
}

static void dial(struct opal_task *task)
{
    struct sm_endpoint *endpoint = opal_container_of(task, struct sm_endpoint, dial);
    struct btl_endpoint *base = &endpoint->base;
    const struct opal_sockaddr address = socket_address(&endpoint->peer_address);
    const weft_status status =
        opal_connector_dial(sm_module_of(base->module)->connector, base->proc->name,
                            &endpoint->peer_key, base->flags, &address, 1);
    if (status != WEFT_OK)
        btl_announce_failure(base, status, "sm cannot connect: %s", weft_status_text(status));
}

weft_status sm_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                       const void *address, size_t length)
{
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    if (length != sizeof endpoint->peer_address)
        return WEFT_ERR_INVALID;
    memcpy(&endpoint->peer_address, address, length);
    endpoint->peer_key = *peer_key;
    endpoint->dial.run = dial;
    opal_service_post(&endpoint->dial);
    return WEFT_OK;
}

void sm_destroy(struct btl_endpoint *base)
{
    struct sm_endpoint *endpoint = sm_endpoint_of(base);
    opal_connector_forget(sm_module_of(base->module)->connector, base->proc->name);
    if (endpoint->readable)
        event_free(endpoint->readable);
    if (endpoint->socket >= 0)
        close(endpoint->socket);
    opal_bell_destroy(&endpoint->bell);
    opal_segment_destroy(&endpoint->in_segment);
    opal_segment_destroy(&endpoint->out_segment);
    free(endpoint);
}
