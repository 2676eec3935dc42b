#include "mca/btl/ofi/control.h"

#include <event2/event.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/fabric.h"
#include "mca/btl/ofi/names.h"
#include "mca/btl/ofi/settings.h"
#include "opal/clock.h"
#include "opal/service.h"

enum {
    OVERDUE_NS = 100 * 1000 * 1000, /* most messages are confirmed by a reply before that */
    ANSWER_NS = 250 * 1000 * 1000,
    PROBE_NS = 1000 * 1000 * 1000,
    /* So few never fill the socket of a stopped peer, which the kernel would then call dead. */
    UNANSWERED_MAX = 256
};

/* Dialling and listening, on the service thread */

static double timeout_of(const struct btl_endpoint *base)
{
    return base->flags & BTL_PEER_MODE ? base->module->owner->peer_timeout
                                       : ofi_settings.link_timeout;
}

static void on_established(void *base_module, struct opal_name peer, uint32_t flags, int fd)
{
    struct ofi_module *module = ofi_module_of(base_module);
    struct btl_endpoint *base = btl_endpoint_find(base_module, peer);
    if ((!base && btl_endpoint_get(base_module, peer, flags, &base) != WEFT_OK) ||
        ofi_endpoint_of(base)->control.dial_failed) {
        close(fd);
        opal_connector_forget(module->tcp.connector, peer);
        return;
    }
    ofi_endpoint_of(base)->control.fd = fd;
    ofi_endpoint_of(base)->control.peer = opal_socket_peer_text(fd);
    base->flags |= flags;
    /* The kernel's last probe must fall within the timeout. */
    const double milliseconds = timeout_of(base) * 750;
    const int limit = milliseconds < INT_MAX ? (int)milliseconds : INT_MAX;
    opal_socket_no_delay(fd);
    opal_socket_keep_alive(fd, timeout_of(base));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof limit);
    /* It is writable at once, so the next turn takes it over. */
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {ofi_endpoint_of(base)}};
    if (epoll_ctl(module->events_fd, EPOLL_CTL_ADD, fd, &event) != 0)
        btl_announce_failure(base, WEFT_ERR_SYSTEM, "cannot watch a control connection: %s",
                             opal_socket_error_text(errno));
}

static void on_failed(void *module, struct opal_name peer, weft_status status, const char *reason)
{
    struct btl_endpoint *base = btl_endpoint_find(module, peer);
    ofi_endpoint_of(base)->control.dial_failed = true;
    btl_announce_failure(base, status,
                         "btl/ofi cannot make its control connection to %s. If a firewall is in "
                         "the way, open some TCP ports and name them in btl_ofi_control_ports; to "
                         "choose a network, set btl_ofi_if_include",
                         reason);
}

weft_status ofi_control_listen(struct ofi_module *module, struct opal_reason *reason)
{
    const struct btl_owner *owner = module->base.owner;
    const struct opal_connector_config config = {.base = opal_service_base(),
                                                 .self = owner->self,
                                                 .key = owner->key,
                                                 .timeout = owner->connect_timeout,
                                                 .listener_flags = &owner->listener_flags,
                                                 .context = &module->base,
                                                 .established = on_established,
                                                 .failed = on_failed};
    struct opal_ports ports;
    module->tcp.interfaces = module->provider.interfaces;
    module->provider.interfaces = (struct opal_interfaces){0};
    weft_status status = opal_ports_parse(ofi_settings.ports, &ports, reason);
    if (status == WEFT_OK)
        status = opal_tcp_connector_open(&module->tcp, &config, &ports, reason);
    if (status != WEFT_OK)
        return status;

    const struct ofi_address head = {module->network};
    char *contact = module->tcp.contact;
    while (sizeof head + strlen(contact) > BTL_ADDRESS_MAX)
        *strrchr(contact, ',') = '\0';
    module->base.address_length = sizeof head + strlen(contact);
    memcpy(module->base.address, &head, sizeof head);
    memcpy(module->base.address + sizeof head, contact, module->base.address_length - sizeof head);
    return WEFT_OK;
}

static bool parse_address(const char *bytes, size_t length, struct ofi_address *head,
                          struct opal_contact *contact)
{
    if (length < sizeof *head)
        return false;
    memcpy(head, bytes, sizeof *head);
    return opal_contact_parse(bytes + sizeof *head, length - sizeof *head, contact);
}

bool ofi_reaches(const struct btl_module *base, const void *address, size_t length)
{
    const struct ofi_module *module = (const struct ofi_module *)base;
    struct ofi_address head;
    struct opal_contact contact;
    if (!parse_address(address, length, &head, &contact))
        return false;
    if (head.network != module->network)
        opal_log_once("ofi-other-network",
                      "btl/ofi cannot reach a peer through %s: the peer has another provider, "
                      "version of IP or job key; compare weft_info --check on the two hosts",
                      ofi_provider_name(&module->provider));
    return head.network == module->network;
}

struct dial_task {
    struct opal_task task;
    struct btl_endpoint *endpoint; /* `destroy` is queued behind this task */
    struct opal_key key;
    struct opal_contact contact;
};

static void run_dial(struct opal_task *task)
{
    struct dial_task *dial = opal_container_of(task, struct dial_task, task);
    struct btl_endpoint *base = dial->endpoint;
    const weft_status status =
        opal_tcp_connector_dial(&ofi_module_of(base->module)->tcp, base->proc->name, &dial->key,
                                base->flags, &dial->contact);
    if (status != WEFT_OK)
        on_failed(base->module, base->proc->name, status, "any of the peer's addresses");
    free(dial);
}

weft_status ofi_connect(struct btl_endpoint *base, const struct opal_key *peer_key,
                        const void *address, size_t length)
{
    struct dial_task *dial = malloc(sizeof *dial);
    if (!dial)
        return WEFT_ERR_NO_MEMORY;
    *dial = (struct dial_task){.task.run = run_dial, .endpoint = base, .key = *peer_key};
    parse_address(address, length, &(struct ofi_address){0}, &dial->contact); /* as in `reaches` */
    opal_service_post(&dial->task);
    return WEFT_OK;
}

/* The rest is under the lock. A write fails only on a broken socket, which reading reports. */

static void send_note(struct ofi_endpoint *endpoint, enum ofi_note_type type, uint32_t offset)
{
    const struct ofi_note note = {type, offset};
    endpoint->control.unanswered_notes++;
    (void)opal_socket_send(endpoint->control.fd, &note, sizeof note);
}

void ofi_control_hang_up(struct ofi_endpoint *endpoint)
{
    if (endpoint->control.fd < 0)
        return;
    epoll_ctl(ofi_module_of(endpoint->base.module)->events_fd, EPOLL_CTL_DEL, endpoint->control.fd,
              NULL);
    shutdown(endpoint->control.fd, SHUT_RDWR);
}

static void greet(struct ofi_endpoint *endpoint)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct opal_reason reason;
    const weft_status status = ofi_port_for(module, endpoint->control.fd, &endpoint->port, &reason);
    if (status != WEFT_OK || !ofi_assign_token(endpoint)) {
        ofi_fail(endpoint, WEFT_ERR_SYSTEM, "%s",
                 status == WEFT_OK ? "out of memory" : reason.text);
        return;
    }
    /* No provider can take back a transfer, so a peer that we may have to outlive gets frames. */
    const bool copies =
        (endpoint->base.flags & BTL_PEER_MODE) || module->base.owner->outlives_peers;
    endpoint->base.capabilities = copies ? 0 : module->provider.capabilities;
    struct ofi_greeting greeting = {.token = endpoint->token,
                                    .message_size = (uint32_t)module->message_size,
                                    .capabilities = (uint16_t)endpoint->base.capabilities,
                                    .name_length = (uint16_t)endpoint->port->name_length};
    memcpy(greeting.name, endpoint->port->name, greeting.name_length);
    (void)opal_socket_send(endpoint->control.fd, &greeting, sizeof greeting);
    endpoint->state = OFI_GREETING;
}

static bool renew_name(struct ofi_endpoint *endpoint)
{
    if (ofi_renew_name(ofi_module_of(endpoint->base.module), endpoint->name))
        return true;
    ofi_fail(endpoint, WEFT_ERR_PROTOCOL, "the provider does not take the peer's address");
    return false;
}

static void take_greeting(struct ofi_endpoint *endpoint, const char *bytes)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct ofi_greeting greeting;
    memcpy(&greeting, bytes, sizeof greeting);
    if (!ofi_greeting_is_sound(&greeting) || !ofi_hold_name(endpoint, &greeting)) {
        ofi_fail(endpoint, WEFT_ERR_PROTOCOL, "the peer's greeting cannot be taken");
        return;
    }
    endpoint->control.was_in_step = endpoint->name->in_step_with == endpoint->port;
    if (!endpoint->control.was_in_step && !renew_name(endpoint))
        return;
    endpoint->peer_token = greeting.token;
    endpoint->message_size = opal_min(module->message_size, greeting.message_size);
    endpoint->base.capabilities &= greeting.capabilities;
    endpoint->base.frame_limit =
        endpoint->message_size - sizeof(struct ofi_header) - sizeof(struct btl_envelope);
    send_note(endpoint, OFI_IN_STEP, endpoint->control.was_in_step);
    endpoint->state = OFI_COMPARING;
}

/* One side probes first, so that a provider's hidden connections do not cross: the one that learns
 * only now that it must start afresh, or else the lower name. */
static void compare(struct ofi_endpoint *endpoint, bool peer_was_in_step)
{
    const struct btl_endpoint *base = &endpoint->base;
    struct ofi_control *control = &endpoint->control;
    if (control->was_in_step && !peer_was_in_step && !renew_name(endpoint))
        return;
    control->probes_first =
        control->was_in_step != peer_was_in_step
            ? control->was_in_step
            : opal_name_compare(base->module->owner->self, base->proc->name) <= 0;
    endpoint->address = endpoint->name->address;
    endpoint->state = OFI_PROBING;
}

/* A provider also refuses when its queue is full of what other peers have yet to take. */
static bool may_be_full(const struct ofi_module *module)
{
    opal_list_for_each (link, &module->watched) {
        const struct ofi_endpoint *other = opal_container_of(link, struct ofi_endpoint, watched);
        if (other->confirmed != other->sent || other->piece_count > 0)
            return true;
    }
    return false;
}

/* Each answer in vain shows that both sides have run and called their providers for ANSWER_NS. So
 * a process that is stopped never makes the fabric seem dead. */
static void take_answer(struct ofi_endpoint *endpoint, uint32_t offset)
{
    const struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct ofi_control *control = &endpoint->control;
    const bool is_up = endpoint->state == OFI_UP;
    if (ofi_has_reached(offset, endpoint->confirmed))
        endpoint->confirmed = offset;
    const bool is_stuck = endpoint->confirmed != endpoint->sent ||
                          (endpoint->is_refused && (!is_up || !may_be_full(module)));
    const bool is_vain =
        is_stuck && offset == control->last_answer && !ofi_has_reached(offset, control->asked_for);
    control->vain_answers = is_vain ? control->vain_answers + 1 : 0;
    control->last_answer = offset;
    control->is_asking = false;
    const double timeout = is_up ? ofi_settings.link_timeout : module->base.owner->connect_timeout;
    if (timeout > 0 && control->vain_answers * (ANSWER_NS * 1e-9) >= timeout)
        ofi_fail(endpoint, WEFT_ERR_PEER_FAILED,
                 "the peer runs, but nothing has reached it over the fabric for %g s. Check the "
                 "fabric's links and firewall, and on EFA the security group",
                 timeout);
}

static void take_note(struct ofi_endpoint *endpoint, const char *bytes)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct ofi_control *control = &endpoint->control;
    struct ofi_note note;
    memcpy(&note, bytes, sizeof note);
    if (control->unanswered_notes >= UNANSWERED_MAX) /* the engine may wait to nudge */
        ofi_make_due(endpoint);
    control->unanswered_notes = 0;
    if (endpoint->state == OFI_COMPARING) {
        if (note.type == OFI_IN_STEP)
            compare(endpoint, note.offset);
        else
            ofi_fail(endpoint, WEFT_ERR_PROTOCOL, "the peer began with the wrong note");
    } else if (note.type == OFI_ASK) {
        control->owes_answer = true;
        control->answer_at = note.offset;
        control->answer_by = opal_now_ns() + ANSWER_NS;
    } else if (note.type == OFI_ANSWER && ofi_has_reached(endpoint->sent, note.offset)) {
        take_answer(endpoint, note.offset);
    } else if (note.type == OFI_NUDGE) {
        control->owes_nudge = true;
        control->nudge_at = note.offset;
    } else if (note.type == OFI_SERVE || note.type == OFI_SERVED) {
        control->is_serving = note.type == OFI_SERVE;
        if (control->is_serving) /* the peer has seen no sign of our engine */
            module->passes_at_turn = module->passes;
    } else {
        ofi_fail(endpoint, WEFT_ERR_PROTOCOL, "the peer sent an impossible note");
    }
}

static void take_input(struct ofi_endpoint *endpoint)
{
    struct ofi_control *control = &endpoint->control;
    size_t used = 0;
    if (endpoint->state == OFI_GREETING && control->length == sizeof(struct ofi_greeting)) {
        take_greeting(endpoint, control->input);
        used = control->length;
    }
    for (; (endpoint->state == OFI_COMPARING || ofi_may_send(endpoint)) &&
           control->length - used >= sizeof(struct ofi_note);
         used += sizeof(struct ofi_note)) {
        take_note(endpoint, control->input + used);
        ofi_control_advance(endpoint); /* so it is up before a hang-up behind the note */
    }
    control->length -= used;
    memmove(control->input, control->input + used, control->length);
}

void ofi_control_read(struct ofi_endpoint *endpoint)
{
    struct ofi_control *control = &endpoint->control;
    if (opal_list_is_empty(&endpoint->watched)) /* this turn plans the next */
        opal_list_append(&ofi_module_of(endpoint->base.module)->watched, &endpoint->watched);
    if (endpoint->state == OFI_DIALLING)
        greet(endpoint);
    while (endpoint->state <= OFI_UP) {
        const ssize_t result = opal_socket_receive(control->fd, control->input + control->length,
                                                   sizeof control->input - control->length);
        if (result == 0)
            return;
        if (result < 0) {
            ofi_fail(endpoint, WEFT_ERR_PEER_FAILED, "the control connection ended: %s",
                     opal_socket_error_text((int)-result));
            return;
        }
        control->length += (size_t)result;
        take_input(endpoint);
    }
}

static void answer(struct ofi_endpoint *endpoint)
{
    endpoint->control.owes_answer = false;
    send_note(endpoint, OFI_ANSWER, endpoint->received);
}

static void probe(struct ofi_endpoint *endpoint)
{
    if (endpoint->sent == 0) {
        endpoint->owes_header = endpoint->received > 0 || endpoint->control.probes_first;
    } else if (endpoint->received > 0 && endpoint->confirmed > 0) {
        endpoint->state = OFI_UP;
        endpoint->name->in_step_with = endpoint->port;
        btl_announce_up(&endpoint->base);
    }
}

static bool is_outstanding(const struct ofi_endpoint *endpoint)
{
    return endpoint->confirmed != endpoint->sent || endpoint->is_refused;
}

void ofi_control_advance(struct ofi_endpoint *endpoint)
{
    struct ofi_control *control = &endpoint->control;
    if (endpoint->state == OFI_PROBING)
        probe(endpoint);
    if (!ofi_may_send(endpoint))
        return;
    if (control->owes_answer && ofi_has_reached(endpoint->received, control->answer_at))
        answer(endpoint);
    if (control->owes_nudge && ofi_has_reached(endpoint->received, control->nudge_at)) {
        control->owes_nudge = false;
        event_active(ofi_module_of(endpoint->base.module)->on_nudge, EV_TIMEOUT, 0);
    }
    const bool must_know = endpoint->state == OFI_PROBING || endpoint->is_flushing ||
                           control->is_overdue || control->unanswered_notes >= UNANSWERED_MAX;
    if (control->is_asking || !must_know ||
        !(is_outstanding(endpoint) || control->unanswered_notes >= UNANSWERED_MAX))
        return;
    /* A refused message may need the peer's provider to accept a connection. */
    control->asked_for =
        endpoint->sent + (endpoint->is_refused && endpoint->confirmed == endpoint->sent);
    control->is_asking = true;
    control->is_overdue = false;
    send_note(endpoint, OFI_ASK, control->asked_for);
}

/* Frames that wait for the window need the peer's engine too, but one nudge is enough for them. */
bool ofi_nudge(struct btl_endpoint *base)
{
    struct ofi_module *module = ofi_module_of(base->module);
    struct ofi_endpoint *endpoint = ofi_endpoint_of(base);
    struct ofi_control *control = &endpoint->control;
    ofi_lock(module);
    ofi_advance(endpoint);
    const bool has_room = endpoint->state == OFI_UP && control->unanswered_notes < UNANSWERED_MAX;
    const bool is_last = !endpoint->staged;
    if (has_room && (is_last || control->nudged_for != endpoint->sent)) {
        control->nudged_for = endpoint->sent;
        send_note(endpoint, OFI_NUDGE, endpoint->sent);
    }
    ofi_unlock(module);
    return has_room && is_last;
}

static void ask_for_service(struct ofi_endpoint *endpoint, bool is_needed)
{
    struct ofi_control *control = &endpoint->control;
    if (endpoint->state != OFI_UP || is_needed == control->has_asked_for_service ||
        (!is_needed && control->unanswered_notes >= UNANSWERED_MAX))
        return;
    control->has_asked_for_service = is_needed;
    send_note(endpoint, is_needed ? OFI_SERVE : OFI_SERVED, 0);
}

void ofi_ask_for_service(struct ofi_module *module)
{
    module->asks_for_service_at = 0;
    opal_list_for_each (link, &module->watched) {
        struct ofi_endpoint *endpoint = opal_container_of(link, struct ofi_endpoint, watched);
        if (endpoint->piece_count > 0)
            ask_for_service(endpoint, true);
    }
}

/* Service ends once a while has passed without a transfer. Only messages show whether the fabric
 * still works, so one goes along with a transfer that lasts. */
static void review_transfers(struct ofi_endpoint *endpoint, uint64_t now)
{
    struct ofi_control *control = &endpoint->control;
    if (!control->transferred_at)
        control->transferred_at = now;
    if (endpoint->piece_count == 0) {
        if (now - control->transferred_at >= OVERDUE_NS / 4)
            ask_for_service(endpoint, false);
        return;
    }
    if (control->transferred_at != now)
        ask_for_service(endpoint, true);
    if (now - control->transferred_at >= PROBE_NS && !is_outstanding(endpoint)) {
        control->transferred_at = now;
        endpoint->owes_header = true;
    }
}

enum ofi_need ofi_control_review(struct ofi_endpoint *endpoint, uint64_t now)
{
    struct ofi_control *control = &endpoint->control;
    if (!ofi_may_send(endpoint))
        return OFI_NEEDS_NOTHING;
    if (control->owes_answer && now >= control->answer_by)
        answer(endpoint);
    if (!is_outstanding(endpoint))
        control->stalled_since = 0;
    else if (!control->stalled_since || control->last_confirmed != endpoint->confirmed)
        control->stalled_since = now;
    control->last_confirmed = endpoint->confirmed;
    control->is_overdue = control->stalled_since && now - control->stalled_since >= OVERDUE_NS;
    review_transfers(endpoint, now);
    ofi_advance(endpoint);

    if (endpoint->state == OFI_PROBING || control->owes_answer || control->owes_nudge)
        return OFI_NEEDS_NEWS;
    if (control->is_serving || endpoint->is_refused)
        return OFI_NEEDS_SERVICE;
    return is_outstanding(endpoint) || endpoint->piece_count > 0 || control->has_asked_for_service
               ? OFI_NEEDS_CHECKS
               : OFI_NEEDS_NOTHING;
}
