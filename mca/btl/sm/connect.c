/* Setting up an endpoint. Once the connector has authenticated a socket, each side sends one hello
 * with the ring that it writes and its bell. After that the socket carries only bytes that ring the
 * bell or nudge, and its hang-up tells of the peer's end. Service thread, apart from sm_connect. */
#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "mca/btl/sm/sm.h"
#include "opal/clock.h"
#include "opal/fd.h"
#include "opal/net/connector.h"

enum { RING_FD, BELL_FD, BELL_SEGMENT_FD, FD_COUNT };

/* We keep the eventfd of this many peers. The others cost no descriptor but their socket, and are
 * woken through it by their service thread, which takes one more context switch. */
enum { DIRECT_BELLS_MAX = 16 };

static const double first_pause = 0.002, longest_pause = 0.25;

struct hello {
    struct sm_geometry geometry;
    uint32_t cache_domain, unused;
    uint64_t probe_address; /* 0 if the sender wants no single copy */
    uint64_t probe_value;
};
_Static_assert(sizeof(struct hello) == 40, "wire format");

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

static void fail(struct sm_endpoint *endpoint, const char *what, int error)
{
    if (error == EPIPE || error == ECONNRESET)
        btl_announce_failure(&endpoint->base, WEFT_ERR_PEER_FAILED,
                             "its process ended while sm was connecting");
    else
        btl_announce_failure(&endpoint->base, WEFT_ERR_SYSTEM,
                             "sm cannot %s: %s. Each peer on this host takes a descriptor and two "
                             "rings: check ulimit -n, ulimit -Hn, ulimit -v and ulimit -f",
                             what, strerror(error));
    shutdown(endpoint->socket, SHUT_RDWR);
}

static bool wants_single_copy(const struct sm_endpoint *endpoint)
{
    /* A write by a peer that is stopped half way could not be revoked. */
    return sm_settings.single_copy == SM_SINGLE_COPY_CMA && !(endpoint->base.flags & BTL_PEER_MODE);
}

static uint32_t cache_domain(struct sm_module *module)
{
    if (!module->knows_cache_domain)
        module->cache_domain = opal_cache_domain();
    module->knows_cache_domain = true;
    return module->cache_domain;
}

/* Returns 0 or an errno. */
static int send_hello(struct sm_endpoint *endpoint)
{
    struct sm_module *module = sm_module_of(endpoint->base.module);
    const struct opal_bell *bell = &module->base.owner->bell;
    struct opal_segment ring;
    if (opal_segment_create(&ring, sm_ring_bytes(module->geometry)) != WEFT_OK)
        return errno;
    struct hello hello = {.geometry = module->geometry,
                          .cache_domain = cache_domain(module),
                          .probe_value = module->address.socket_name[0]};
    if (wants_single_copy(endpoint))
        hello.probe_address = (uintptr_t)module->address.socket_name;
    const struct opal_fd_message message = {
        &hello, sizeof hello, {ring.fd, bell->fd, bell->segment.fd}, FD_COUNT};
    const int error = opal_fd_send(endpoint->socket, &message, NULL, 0);
    if (error != 0) {
        opal_segment_destroy(&ring);
        return error;
    }
    opal_segment_close_fd(&ring);
    endpoint->out_segment = ring;
    endpoint->out = sm_cursor_of(ring.base, module->geometry);
    return 0;
}

static bool is_sound(struct sm_geometry size)
{
    return __builtin_popcount(size.slot_count) == 1 && size.slot_count >= 4 &&
           size.cell_count <= SM_CELLS_MAX && __builtin_popcount(size.data_size) == 1 &&
           size.data_size <= 1U << 28 &&
           (size.wide_size == 0 || (__builtin_popcount(size.wide_size) == 1 &&
                                    size.wide_size > size.data_size && size.wide_size <= 1U << 28));
}

/* The kernel gives the peer's PID as it is in our own namespace, or 0 if it has none there. */
static void prepare_single_copy(struct sm_endpoint *endpoint)
{
    struct sm_module *module = sm_module_of(endpoint->base.module);
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (!wants_single_copy(endpoint) ||
        getsockopt(endpoint->socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return;
    endpoint->pid = peer.pid;
    if (!module->has_admitted_ranks && peer.pid > 0 && peer.pid != getpid() &&
        endpoint->base.proc->name.world == module->address.owner.world) {
        module->has_admitted_ranks = true;
        sm_cma_admit_relatives(peer.pid);
    }
}

/* Takes over the descriptors. Returns 0 or an errno. */
static int adopt(struct sm_endpoint *endpoint, const struct hello *hello, const int *fds)
{
    struct sm_module *module = sm_module_of(endpoint->base.module);
    /* No segment has the size 0. */
    const size_t ring_bytes = is_sound(hello->geometry) ? sm_ring_bytes(hello->geometry) : 0;
    const weft_status ring = opal_segment_map(&endpoint->in_segment, fds[RING_FD], ring_bytes);
    const int ring_error = errno;
    if (opal_bell_attach(&endpoint->bell, fds[BELL_FD], fds[BELL_SEGMENT_FD]) != WEFT_OK)
        return errno;
    if (module->direct_bells < DIRECT_BELLS_MAX) {
        module->direct_bells++;
        endpoint->bell.fd = opal_fd_move_up(endpoint->bell.fd);
    } else {
        opal_bell_relay(&endpoint->bell, endpoint->socket);
    }
    if (ring != WEFT_OK)
        return ring_error;
    opal_segment_close_fd(&endpoint->in_segment);
    endpoint->in = sm_cursor_of(endpoint->in_segment.base, hello->geometry);
    const bool can_read = hello->probe_address &&
                          sm_cma_probe(endpoint->pid, hello->probe_address, hello->probe_value);
    endpoint->base.capabilities = can_read ? BTL_CAN_READ : 0;
    endpoint->may_time_ring =
        sm_ring_can_rival(endpoint) && !mca_param_is_set("btl_sm_double_copy_limit");
    if (sm_settings.stores == SM_STORES_AUTO)
        endpoint->writer.streams = hello->cache_domain != cache_domain(module);
    else
        endpoint->writer = (struct opal_writer){
            .until_look = SIZE_MAX, .streams = sm_settings.stores == SM_STORES_STREAMING};
    opal_trace(mca_verbosity("btl"), 10, "long messages from rank %u are copied %s",
               (unsigned)endpoint->base.proc->name.rank, can_read ? "once" : "twice");
    return 0;
}

/* After either hello. */
static void announce_if_whole(struct sm_endpoint *endpoint)
{
    if (!endpoint->has_hello || !endpoint->out.ring)
        return;
    struct btl_endpoint *base = &endpoint->base;
    sm_cells_start(&endpoint->cells, &endpoint->out);
    base->send = sm_send;
    base->frame_limit = opal_min(sm_settings.frame_limit, sm_body_max(endpoint->out.size));
    base->eager_limit = sm_settings.eager_limit;
    base->read_threshold = sm_settings.single_copy_threshold;
    base->bell = &endpoint->bell;
    btl_announce_up(base);
}

/* This and the next return false if the socket is of no further use. */
static bool take_hello(struct sm_endpoint *endpoint)
{
    struct hello hello;
    struct opal_fd_message message = {&hello, sizeof hello, {0}, FD_COUNT};
    int error = opal_fd_receive(endpoint->socket, &message);
    if (error == EAGAIN)
        return true;
    if (error == 0)
        error = adopt(endpoint, &hello, message.fds);
    if (error != 0) {
        fail(endpoint, "take the peer's shared memory", error);
        return false;
    }
    endpoint->has_hello = true;
    announce_if_whole(endpoint);
    return true;
}

static bool take_bytes(struct sm_endpoint *endpoint)
{
    struct sm_module *module = sm_module_of(endpoint->base.module);
    struct btl_owner *owner = module->base.owner;
    char bytes[64];
    const ssize_t count = opal_socket_receive(endpoint->socket, bytes, sizeof bytes);
    if (count < 0) {
        /* The engine first empties the ring. */
        atomic_store(&endpoint->has_hung_up, true);
        atomic_store(&module->has_hang_ups, true);
    }
    if (count < 0 || memchr(bytes, OPAL_BELL_RELAYED, (size_t)count))
        opal_bell_ring(&owner->bell);
    if (count > 0 && owner->nudged && memchr(bytes, SM_NUDGE, (size_t)count))
        owner->nudged(owner);
    return count >= 0;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sm_endpoint *endpoint = argument;
    if (!(endpoint->has_hello ? take_bytes(endpoint) : take_hello(endpoint)))
        event_del(endpoint->readable);
}

/* When many ranks connect at once, the kernel refuses a hello until others have been received. */
static void offer_hello(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sm_endpoint *endpoint = argument;
    const int error = send_hello(endpoint);
    if (error == 0) {
        announce_if_whole(endpoint);
        return;
    }
    const double waited = endpoint->retried_for;
    const double pause = waited < first_pause     ? first_pause
                         : waited > longest_pause ? longest_pause
                                                  : waited;
    const struct timeval span = opal_timeval(pause);
    if (error != EAGAIN || evtimer_add(endpoint->retry, &span) != 0)
        fail(endpoint, "offer shared memory", error);
    else if (waited > endpoint->base.module->owner->connect_timeout)
        opal_log_once("sm-in-flight",
                      "sm is still waiting to connect, because this user's processes have too many "
                      "descriptors in flight on local sockets. Raise ulimit -Hn");
    endpoint->retried_for += pause;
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
    prepare_single_copy(endpoint);
    base->flags |= flags;
    endpoint->readable =
        event_new(opal_service_base(), fd, EV_READ | EV_PERSIST, on_readable, endpoint);
    endpoint->retry = evtimer_new(opal_service_base(), offer_hello, endpoint);
    if (endpoint->readable && endpoint->retry && event_add(endpoint->readable, NULL) == 0)
        offer_hello(fd, 0, endpoint);
    else
        fail(endpoint, "watch a socket", ENOMEM);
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
    const int fd = opal_fd_socket(AF_UNIX, SOCK_STREAM);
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
                                                 .listener_flags =
                                                     &module->base.owner->listener_flags,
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
    if (endpoint->retry)
        event_free(endpoint->retry);
    if (endpoint->socket >= 0)
        close(endpoint->socket);
    if (endpoint->bell.segment.base && !endpoint->bell.is_relayed)
        sm_module_of(base->module)->direct_bells--;
    opal_bell_destroy(&endpoint->bell);
    if (endpoint->views)
        opal_views_clear(endpoint->views);
    free(endpoint->views);
    opal_segment_destroy(&endpoint->in_segment);
    opal_segment_destroy(&endpoint->out_segment);
    free(endpoint);
}
