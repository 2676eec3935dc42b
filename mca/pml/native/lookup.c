#include "mca/pml/native/lookup.h"

#include <event2/event.h>
#include <netdb.h>
#include <sodium.h>
#include <unistd.h>

#include "mca/pml/connect.h"
#include "opal/clock.h"
#include "opal/net/tcp_connector.h"
#include "opal/service.h"

/* In a dialler's flags, above those of enum btl_endpoint_flags. */
enum { WANTS_ADDRESS = 1 << 30 };

/* The answer is a nonce and the sealed address, and ends with the connection. */
enum { SEAL_BYTES = crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES };

struct secret_keys {
    struct opal_key handshake;
    uint8_t seal[crypto_secretbox_KEYBYTES];
};

/* What both sides make of their arguments. */
struct place {
    struct secret_keys keys;
    size_t count;
    struct opal_sockaddr addresses[OPAL_CONTACT_ADDRESSES_MAX];
};

static void add_address(struct place *place, const struct addrinfo *entry)
{
    struct opal_sockaddr address = {.length = entry->ai_addrlen};
    memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    for (size_t i = 0; i < place->count; i++)
        if (memcmp(&place->addresses[i].storage, entry->ai_addr, entry->ai_addrlen) == 0)
            return;
    if (place->count < opal_count_of(place->addresses))
        place->addresses[place->count++] = address;
}

/* `place` is zeroed. */
static weft_status resolve(const char *host, unsigned port, const void *secret,
                           size_t secret_length, struct place *place, struct opal_reason *reason)
{
    static const uint8_t purpose[] = "weft: a listener's secret";
    if (!host || port == 0 || port > UINT16_MAX)
        return opal_fail(reason, WEFT_ERR_INVALID, "it takes a host, and a port from 1 to 65535");
    if (!secret || secret_length < WEFT_SECRET_MIN)
        return opal_fail(reason, WEFT_ERR_INVALID, "the secret has fewer than %d bytes",
                         WEFT_SECRET_MIN);
    crypto_generichash((uint8_t *)&place->keys, sizeof place->keys, secret, secret_length, purpose,
                       sizeof purpose);

    char service[12];
    struct addrinfo *found;
    (void)snprintf(service, sizeof service, "%u", port);
    const int error = getaddrinfo(
        host, service, &(struct addrinfo){.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM},
        &found);
    if (error != 0)
        return opal_fail(reason, error == EAI_MEMORY ? WEFT_ERR_NO_MEMORY : WEFT_ERR_NOT_FOUND,
                         "%s", gai_strerror(error));
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
        add_address(place, entry);
    freeaddrinfo(found);
    return WEFT_OK;
}

/* The open BTL that can take over a socket, or NULL. */
static struct btl_module *adopting_module(const struct pml_engine *engine)
{
    for (size_t i = 0; i < engine->transport_count; i++)
        if (engine->transports[i].module->ops->adopt)
            return engine->transports[i].module;
    return NULL;
}

/* The listener, on the service thread. It reads only what is constant in the engine. */

struct listener {
    struct opal_list link;
    struct pml_engine *engine;
    struct place place;
    struct opal_connector *connector;
};

/* It fits any new socket. */
static void send_address(const struct listener *listener, int fd)
{
    const struct pml_engine *engine = listener->engine;
    uint8_t answer[SEAL_BYTES + PML_ADDRESS_MAX];
    opal_random(answer, crypto_secretbox_NONCEBYTES);
    crypto_secretbox_easy(answer + crypto_secretbox_NONCEBYTES, engine->address,
                          engine->address_length, answer, listener->place.keys.seal);
    opal_socket_send(fd, answer, SEAL_BYTES + engine->address_length);
}

static void on_caller(void *context, struct opal_name caller, uint32_t flags, int fd)
{
    const struct listener *listener = context;
    struct btl_module *module = adopting_module(listener->engine);
    opal_connector_forget(listener->connector, caller);
    if (flags & WANTS_ADDRESS) {
        send_address(listener, fd);
    } else if (module && !btl_endpoint_find(module, caller)) {
        module->ops->adopt(module, caller, flags, fd);
        return;
    }
    close(fd);
}

/* A name such as localhost may also stand for an address of a family that this host lacks. */
static weft_status open_sockets(struct listener *listener, struct opal_reason *reason)
{
    weft_status status = WEFT_ERR_SYSTEM;
    for (size_t i = 0; i < listener->place.count; i++) {
        const int fd = opal_tcp_listen(&listener->place.addresses[i]);
        if (fd >= 0 && (status = opal_connector_listen(listener->connector, fd)) != WEFT_OK)
            return opal_fail(reason, status, "%s", weft_status_text(status));
        if (fd < 0)
            opal_fail(reason, WEFT_ERR_SYSTEM, "%s", strerror(-fd));
        if (fd < 0 && fd != -EAFNOSUPPORT && fd != -EADDRNOTAVAIL)
            return WEFT_ERR_SYSTEM;
    }
    return status;
}

static weft_status open_listener(void *argument, struct opal_reason *reason)
{
    struct listener *listener = argument;
    const struct btl_owner *owner = &listener->engine->owner;
    const struct opal_connector_config config = {.base = opal_service_base(),
                                                 .self = owner->self,
                                                 .key = owner->key,
                                                 .nameless_key = &listener->place.keys.handshake,
                                                 .timeout = owner->connect_timeout,
                                                 .listener_flags = &owner->listener_flags,
                                                 .context = listener,
                                                 .established = on_caller};
    weft_status status = opal_connector_create(&config, &listener->connector);
    if (status == WEFT_OK && (status = open_sockets(listener, reason)) != WEFT_OK)
        opal_connector_destroy(listener->connector);
    return status;
}

weft_status weft_worker_listen(weft_worker *worker, const char *host, unsigned port,
                               const void *secret, size_t secret_length)
{
    if (!worker)
        return WEFT_ERR_INVALID;
    struct opal_reason reason = {"out of memory"};
    struct listener *listener = calloc(1, sizeof *listener);
    weft_status status = listener
                             ? resolve(host, port, secret, secret_length, &listener->place, &reason)
                             : WEFT_ERR_NO_MEMORY;
    if (status == WEFT_OK) {
        listener->engine = &worker->engine;
        status = opal_service_try(open_listener, listener, &reason);
    }
    if (status != WEFT_OK) {
        opal_log("cannot listen on %s port %u: %s", host ? host : "no host,", port, reason.text);
        free(listener);
        return status;
    }
    pml_enter(&worker->engine.worker);
    opal_list_append(&worker->listeners, &listener->link);
    pml_leave(&worker->engine.worker);
    return WEFT_OK;
}

static void close_listener(void *listener)
{
    opal_connector_destroy(((struct listener *)listener)->connector);
    free(listener);
}

void native_stop_listening(weft_worker *worker)
{
    for (struct opal_list *link; (link = opal_list_pop(&worker->listeners));)
        opal_service_call(close_listener, opal_container_of(link, struct listener, link));
}

/* The caller */

struct native_lookup {
    struct place place;
    struct pml_peer *peer; /* NULL until it starts */
    struct pml_source source;
    struct opal_task start;

    /* The service thread's, until it sets `is_done`. */
    struct opal_connector *connector;
    struct event *readable;
    struct opal_contact contact; /* where the listener answered */
    weft_status status;
    struct opal_reason reason;
    size_t length;
    uint8_t answer[SEAL_BYTES + PML_ADDRESS_MAX + 1];
    atomic_bool is_done;
};

weft_status native_lookup_create(const char *host, unsigned port, const void *secret,
                                 size_t secret_length, struct native_lookup **lookup)
{
    struct native_lookup *made = calloc(1, sizeof *made);
    if (!made)
        return WEFT_ERR_NO_MEMORY;
    made->contact.port = (uint16_t)port;
    const weft_status status = resolve(host, port, secret, secret_length, &made->place, NULL);
    if (status == WEFT_OK)
        *lookup = made;
    else
        free(made);
    return status;
}

static void finish(struct native_lookup *lookup, weft_status status, const char *reason)
{
    lookup->status = opal_fail(&lookup->reason, status, "%s", reason);
    atomic_store(&lookup->is_done, true);
    pml_alert(&lookup->peer->engine->worker);
}

static void on_answer(evutil_socket_t fd, short what, void *argument)
{
    struct native_lookup *lookup = argument;
    const ssize_t count = opal_socket_receive(fd, lookup->answer + lookup->length,
                                              sizeof lookup->answer - lookup->length);
    lookup->length += count > 0 ? (size_t)count : 0;
    if (count < 0 || lookup->length == sizeof lookup->answer || !(what & EV_READ)) {
        event_del(lookup->readable);
        finish(lookup, WEFT_OK, "");
    }
}

static void on_established(void *context, struct opal_name name, uint32_t flags, int fd)
{
    (void)name, (void)flags;
    struct native_lookup *lookup = context;
    struct opal_sockaddr other = {.length = sizeof other.storage};
    if (getpeername(fd, (struct sockaddr *)&other.storage, &other.length) == 0)
        lookup->contact.addresses[lookup->contact.count++] =
            opal_ip_from_sockaddr((const struct sockaddr *)&other.storage, NULL);
    const struct timeval timeout = opal_timeval(lookup->peer->engine->owner.connect_timeout);
    lookup->readable = event_new(opal_service_base(), fd, EV_READ | EV_PERSIST, on_answer, lookup);
    if (!lookup->readable)
        close(fd);
    if (!lookup->readable || event_add(lookup->readable, &timeout) != 0)
        finish(lookup, WEFT_ERR_NO_MEMORY, "out of memory");
}

static void on_failed(void *lookup, struct opal_name name, weft_status status, const char *reason)
{
    (void)name;
    finish(lookup, status, reason);
}

/* Under a name of its own, so that lookups never meet at the listener. */
static void call(struct opal_task *task)
{
    struct native_lookup *lookup = opal_container_of(task, struct native_lookup, start);
    struct opal_connector_config config = {.base = opal_service_base(),
                                           .timeout = lookup->peer->engine->owner.connect_timeout,
                                           .context = lookup,
                                           .established = on_established,
                                           .failed = on_failed};
    opal_random(&config.self.world, sizeof config.self.world);
    const struct place *place = &lookup->place;
    weft_status status = opal_connector_create(&config, &lookup->connector);
    if (status == WEFT_OK)
        status =
            opal_connector_dial(lookup->connector, (struct opal_name){0}, &place->keys.handshake,
                                WANTS_ADDRESS, place->addresses, place->count);
    if (status != WEFT_OK)
        finish(lookup, status, weft_status_text(status));
}

static void hang_up(void *argument)
{
    struct native_lookup *lookup = argument;
    opal_connector_destroy(lookup->connector);
    if (lookup->readable) {
        const int fd = event_get_fd(lookup->readable);
        event_free(lookup->readable);
        close(fd);
    }
}

void native_lookup_destroy(struct native_lookup *lookup)
{
    if (lookup && lookup->peer) {
        pml_source_stop(&lookup->peer->engine->worker, &lookup->source);
        opal_service_call(hang_up, lookup);
    }
    free(lookup);
}

/* `address` points into `bytes` afterwards. */
static bool unseal(const struct native_lookup *lookup, uint8_t bytes[PML_ADDRESS_MAX],
                   struct pml_address *address)
{
    const size_t length = lookup->length - SEAL_BYTES;
    return length <= PML_ADDRESS_MAX && lookup->contact.count > 0 &&
           crypto_secretbox_open_easy(bytes, lookup->answer + crypto_secretbox_NONCEBYTES,
                                      length + crypto_secretbox_MACBYTES, lookup->answer,
                                      lookup->place.keys.seal) == 0 &&
           pml_address_decode(bytes, length, address) == WEFT_OK;
}

static void dial(const struct native_lookup *lookup)
{
    struct pml_peer *peer = lookup->peer;
    struct pml_engine *engine = peer->engine;
    uint8_t bytes[PML_ADDRESS_MAX];
    struct pml_address address;
    if (!unseal(lookup, bytes, &address)) {
        pml_peer_fail(peer, WEFT_ERR_UNREACHABLE,
                      "it took the call on port %u, but sent no address that this release can read",
                      lookup->contact.port);
        return;
    }
    char contact[OPAL_CONTACT_TEXT_MAX];
    opal_contact_format(&lookup->contact, contact);
    const struct btl_module *module = adopting_module(engine);
    for (size_t i = 0; module && i < address.count; i++) {
        if (strcmp(address.entries[i].btl, module->component->name) == 0) {
            address.entries[i].address = contact;
            address.entries[i].length = strlen(contact);
        }
    }
    opal_proc_rename(&engine->owner.procs, &peer->proc,
                     native_name_on_new_link(engine, address.name));
    pml_peer_dial(peer, &address);
}

static unsigned take_result(struct pml_source *source)
{
    struct native_lookup *lookup = opal_container_of(source, struct native_lookup, source);
    if (!atomic_load(&lookup->is_done))
        return 0;
    ((struct native_endpoint *)lookup->peer->front_end_data)->lookup = NULL;
    if (lookup->status == WEFT_OK)
        dial(lookup);
    else
        pml_peer_fail(lookup->peer, lookup->status,
                      "cannot connect to %s. Check that the worker listens there, with this secret",
                      lookup->reason.text);
    native_lookup_destroy(lookup);
    return 1;
}

bool native_lookup_start(struct pml_peer *peer)
{
    const struct native_endpoint *endpoint = peer->front_end_data;
    struct native_lookup *lookup = endpoint ? endpoint->lookup : NULL;
    if (!lookup)
        return false;
    lookup->peer = peer;
    lookup->source.progress = take_result;
    lookup->start.run = call;
    pml_source_start(&peer->engine->worker, &lookup->source);
    opal_service_post(&lookup->start);
    return true;
}
