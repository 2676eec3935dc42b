#include "orte/daemon/tree.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "orte/daemon/daemon.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/replay.h"

/* A neighbour's silence is counted in our own heartbeats rather than by the clock, so that a daemon
 * that was itself stopped does not declare it lost. */
enum { BEATS_PER_TIMEOUT = 10 };
/* A dial times out before the heartbeats do, because its message names the cause. */
static const double dial_share = 0.8;
static const double dial_seconds_without_heartbeats = 60;

struct neighbour {
    uint32_t host;
    uint32_t silent_beats;
    bool lost;
};

static struct oob *oob;
static struct event *beat_timer;
static struct neighbour parent;
static struct neighbour *children; /* ascending */
static uint32_t child_count;

/* Only where faults are tolerated. */
static uint32_t *lost_hosts, lost_count; /* in mpirun's order */
static struct event *adoption_watch;

static struct opal_name name_of(uint32_t host)
{
    return (struct opal_name){.world = orte_daemon.terms.world, .rank = host};
}

bool orte_tree_is_lost(uint32_t host)
{
    for (uint32_t i = 0; i < lost_count; i++)
        if (lost_hosts[i] == host)
            return true;
    return false;
}

uint32_t orte_tree_parent(uint32_t host)
{
    do
        host = (host - 1) / orte_daemon.terms.radix;
    while (orte_tree_is_lost(host));
    return host;
}

uint32_t orte_tree_branch(uint32_t root, uint32_t host)
{
    while (host > root && orte_tree_parent(host) != root)
        host = orte_tree_parent(host);
    return host >= root ? host : ORTE_EVERY_HOST;
}

static int compare_hosts(const void *host, const void *neighbour)
{
    const uint32_t left = *(const uint32_t *)host;
    const uint32_t right = ((const struct neighbour *)neighbour)->host;
    return (left > right) - (left < right);
}

static struct neighbour *neighbour_at(uint32_t host)
{
    if (orte_daemon.host > 0 && host == orte_tree_parent(orte_daemon.host))
        return &parent;
    return child_count ? bsearch(&host, children, child_count, sizeof *children, compare_hosts)
                       : NULL;
}

struct orte_bytes orte_message_to(uint32_t host)
{
    struct orte_bytes message = {0};
    orte_put_number(&message, host);
    return message;
}

struct orte_bytes orte_message(void)
{
    return orte_message_to(orte_daemon.host);
}

static void become_orphan(int signal)
{
    orte_daemon.orphaned = true;
    for (uint32_t i = 0; i < child_count; i++) {
        children[i].lost = true;
        oob->ops->hang_up(oob, name_of(children[i].host));
    }
    orte_ranks_end(signal);
}

static void on_no_adoption(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    event_del(adoption_watch);
    become_orphan(SIGTERM);
}

/* Each lost ancestor may take a timeout to notice. The end of our input shows that mpirun is gone.
 */
static void await_adoption(void)
{
    const double timeout = orte_daemon.terms.heartbeat_timeout;
    double seconds = 0;
    for (uint32_t host = orte_daemon.host; host > 0; host = orte_tree_parent(host))
        seconds += timeout > 0 ? timeout : dial_seconds_without_heartbeats;
    if (!adoption_watch)
        adoption_watch = orte_watch(STDIN_FILENO, EV_READ, on_no_adoption, NULL);
    orte_arm(adoption_watch, seconds);
}

static void lose_child(uint32_t host, const char *how, const char *why)
{
    char *text = orte_format("%s %s the daemon on %s: %s", orte_host_name(orte_daemon.host), how,
                             orte_host_name(host), why);
    if (!orte_daemon.terms.tolerates_faults)
        orte_fail(ORTE_EXIT_FAILURE, "%s", text);
    struct orte_bytes message = orte_message();
    orte_put_number(&message, host);
    orte_put_text(&message, text);
    free(text);
    orte_send_up(ORTE_LOST, &message);
}

static void on_lost(void *context, struct opal_name peer, weft_status status, const char *reason)
{
    (void)context;
    if (status == WEFT_ERR_NO_MEMORY)
        orte_must(NULL);
    const uint32_t host = peer.rank;
    const char *how = status == WEFT_ERR_UNREACHABLE ? "cannot reach" : "has lost";
    struct neighbour *neighbour = neighbour_at(host);
    if (neighbour && neighbour->lost)
        return;
    if (neighbour)
        neighbour->lost = true;
    const bool heals = orte_daemon.terms.tolerates_faults;
    if (neighbour == &parent && heals && host > 0 && orte_daemon_is_started())
        await_adoption();
    else if (neighbour == &parent)
        become_orphan(SIGTERM);
    else if (neighbour)
        lose_child(host, how, reason);
    else if (status == WEFT_ERR_UNREACHABLE && orte_daemon_is_started() && !heals)
        orte_fail(ORTE_EXIT_FAILURE, "%s %s the daemon on %s: %s", orte_host_name(orte_daemon.host),
                  how, orte_host_name(host), reason);
    /* A direct link that ends is no failure in itself: if its host is lost, the tree reports that.
     */
    orte_modex_host_lost(host);
}

static bool transmit(uint32_t host, enum orte_tag tag, const void *bytes, size_t length)
{
    const struct neighbour *neighbour = neighbour_at(host);
    if (!oob || (neighbour && neighbour->lost) || orte_tree_is_lost(host))
        return false;
    const weft_status status = oob->ops->send(oob, name_of(host), tag, bytes, length);
    /* Our link with a host may have ended before it became a neighbour. */
    if (status != WEFT_OK && (status != WEFT_ERR_NOT_CONNECTED || (neighbour && lost_count > 0)))
        on_lost(NULL, name_of(host), WEFT_ERR_UNREACHABLE, weft_status_text(status));
    return status == WEFT_OK;
}

static void pass_down(enum orte_tag tag, uint32_t addressee, const void *bytes, size_t length)
{
    if (addressee == ORTE_EVERY_HOST) {
        for (uint32_t i = 0; i < child_count; i++)
            transmit(children[i].host, tag, bytes, length);
        return;
    }
    const uint32_t branch = orte_tree_branch(orte_daemon.host, addressee);
    if (branch != ORTE_EVERY_HOST && !orte_tree_is_lost(addressee))
        transmit(branch, tag, bytes, length);
}

static void deliver(enum orte_tag tag, uint32_t host, struct orte_reader *message)
{
    if (!orte_daemon.terms.tolerates_faults || orte_replay_admit(tag, host, message))
        orte_dispatch(tag, host, message);
}

static void route(enum orte_tag tag, const struct orte_reader whole)
{
    struct orte_reader message = whole;
    const uint32_t host = orte_take_number(&message);
    const bool is_for_us = host == orte_daemon.host || host == ORTE_EVERY_HOST;
    if (tag < ORTE_OUTPUT) {
        /* Only this message says who the children are. */
        if (is_for_us && tag == ORTE_HOSTS)
            deliver(tag, host, &message);
        if (host != orte_daemon.host)
            pass_down(tag, host, whole.at, whole.left);
        if (is_for_us && tag != ORTE_HOSTS)
            deliver(tag, host, &message);
    } else if (tag > ORTE_BEAT) {
        orte_dispatch(tag, host, &message);
    } else if (tag < ORTE_BEAT && orte_daemon.host > 0) {
        transmit(orte_tree_parent(orte_daemon.host), tag, whole.at, whole.left);
    } else if (tag < ORTE_BEAT && !orte_tree_is_lost(host)) {
        deliver(tag, host, &message);
    }
}

static void route_bytes(enum orte_tag tag, const struct orte_bytes *message)
{
    route(tag, (struct orte_reader){.at = message->data, .left = message->length});
}

static void originate(uint32_t tag, struct orte_reader *message)
{
    if (!orte_daemon.terms.tolerates_faults) {
        route(tag, *message);
        return;
    }
    struct orte_bytes numbered = {0};
    orte_put(&numbered, message->at, message->left);
    orte_replay_keep(tag, &numbered);
    route_bytes(tag, &numbered);
    orte_bytes_free(&numbered);
}

static bool is_acceptable(uint32_t peer, uint32_t tag, struct orte_reader message)
{
    const uint32_t host = orte_take_number(&message);
    if (tag >= ORTE_TAGS || message.damaged)
        return false;
    /* Another host may be ahead of us, and ask before we know of it. */
    if (tag == ORTE_ASK || tag == ORTE_ASK_EXITED || tag == ORTE_ASK_STOPPED)
        return host == peer;
    if (tag == ORTE_HEAL)
        return orte_daemon.terms.tolerates_faults;
    if (!orte_daemon_is_started())
        return tag == ORTE_HOSTS && (host == ORTE_EVERY_HOST || host == orte_daemon.host);
    const bool is_known = host < orte_daemon.hosts.count;
    if (tag < ORTE_OUTPUT)
        return neighbour_at(peer) == &parent && (is_known || host == ORTE_EVERY_HOST);
    return is_known;
}

static void on_message(void *context, struct opal_name peer, uint32_t tag, const void *body,
                       size_t length)
{
    const struct orte_reader message = {.at = body, .left = length};
    struct neighbour *neighbour = neighbour_at(peer.rank);
    if ((neighbour && neighbour->lost) || orte_tree_is_lost(peer.rank))
        return;
    if (neighbour)
        neighbour->silent_beats = 0;
    /* A new parent's heartbeat or confirmation can come ahead of the replay. */
    if (lost_count > 0 && !orte_daemon_is_started() && (tag == ORTE_BEAT || tag == ORTE_TAKEN))
        return;
    if (is_acceptable(peer.rank, tag, message))
        route(tag, message);
    else
        on_lost(context, peer, WEFT_ERR_PROTOCOL, "it sent a damaged message");
}

static const char *contact_of(void *context, struct opal_name peer)
{
    (void)context;
    return peer.rank < orte_daemon.hosts.count ? orte_daemon.hosts.contacts[peer.rank] : NULL;
}

void orte_send_up(enum orte_tag tag, struct orte_bytes *message)
{
    struct orte_bytes bare = message ? (struct orte_bytes){0} : orte_message();
    orte_post(originate, tag, message ? message : &bare);
}

void orte_send_down(enum orte_tag tag, struct orte_bytes *message)
{
    struct orte_bytes bare = message ? (struct orte_bytes){0} : orte_message_to(ORTE_EVERY_HOST);
    orte_post(originate, tag, message ? message : &bare);
}

bool orte_send_direct(uint32_t host, enum orte_tag tag, struct orte_bytes *message)
{
    const bool sent = transmit(host, tag, message->data, message->length);
    orte_bytes_free(message);
    return sent;
}

static void beat_with(uint32_t host)
{
    struct neighbour *neighbour = neighbour_at(host);
    if (!neighbour || !transmit(host, ORTE_BEAT, &orte_daemon.host, sizeof orte_daemon.host))
        return;
    neighbour->silent_beats = orte_daemon.suspended ? 0 : neighbour->silent_beats + 1;
    if (neighbour->silent_beats <= BEATS_PER_TIMEOUT)
        return;
    char *why = orte_format("no heartbeat for %g s. The host or the network is down, or the "
                            "process is stopped or starved. orte_heartbeat_timeout sets the limit.",
                            orte_daemon.terms.heartbeat_timeout);
    if (neighbour == &parent && !orte_daemon.terms.tolerates_faults) {
        /* The parent may only be stopped. If it continues, this tells it why we left. */
        orte_fail(ORTE_EXIT_FAILURE, "%s has lost %s on %s: %s", orte_host_name(orte_daemon.host),
                  host == 0 ? "mpirun" : "the daemon", orte_host_name(host), why);
        orte_run_posted();
    }
    on_lost(NULL, name_of(host), WEFT_ERR_TIMEOUT, why);
    oob->ops->hang_up(oob, name_of(host));
    free(why);
}

static void on_beat(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (orte_daemon.host > 0)
        beat_with(orte_tree_parent(orte_daemon.host));
    for (uint32_t i = 0; i < child_count; i++)
        beat_with(children[i].host);
    orte_arm(beat_timer, orte_daemon.terms.heartbeat_timeout / BEATS_PER_TIMEOUT);
}

weft_status orte_tree_open(const char **contact, struct opal_reason *reason)
{
    const double timeout = orte_daemon.terms.heartbeat_timeout;
    const struct oob_config config = {.base = orte_daemon.base,
                                      .self = name_of(orte_daemon.host),
                                      .key = orte_daemon.terms.key,
                                      .timeout = timeout > 0 ? timeout * dial_share
                                                             : dial_seconds_without_heartbeats,
                                      .contact_of = contact_of,
                                      .deliver = on_message,
                                      .lost = on_lost};
    const weft_status status = oob_open(&config, &oob, reason);
    if (status == WEFT_OK)
        *contact = oob->contact;
    return status;
}

static struct orte_bytes list_lost_hosts(void)
{
    struct orte_bytes message = orte_message();
    orte_put_number(&message, lost_count);
    orte_put(&message, lost_hosts, lost_count * sizeof *lost_hosts);
    return message;
}

/* A child hears of the lost hosts before anything else, as they tell it who its parent is. */
static void find_children(void)
{
    struct neighbour *found = orte_new(orte_daemon.hosts.count, sizeof *found);
    uint32_t count = 0;
    for (uint32_t host = orte_daemon.host + 1; host < orte_daemon.hosts.count; host++) {
        if (orte_tree_is_lost(host) || orte_tree_parent(host) != orte_daemon.host)
            continue;
        const struct neighbour *known = neighbour_at(host);
        found[count++] = known ? *known : (struct neighbour){.host = host};
    }
    free(children);
    children = orte_must(reallocarray(found, count + 1, sizeof *found));
    child_count = count;
    if (lost_count == 0)
        return;
    struct orte_bytes message = list_lost_hosts();
    pass_down(ORTE_HEAL, ORTE_EVERY_HOST, message.data, message.length);
    orte_bytes_free(&message);
}

static void add_lost_host(uint32_t host)
{
    const uint32_t old_parent = orte_daemon.host > 0 ? orte_tree_parent(orte_daemon.host) : 0;
    lost_hosts = orte_must(reallocarray(lost_hosts, lost_count + 1, sizeof *lost_hosts));
    lost_hosts[lost_count++] = host;
    if (host == old_parent) {
        parent = (struct neighbour){0};
        if (adoption_watch)
            event_del(adoption_watch);
    }
    orte_modex_host_lost(host);
    orte_fence_give_up();
}

void orte_tree_heal(uint32_t lost_host)
{
    add_lost_host(lost_host);
    /* If it still runs, and we can reach it, it need not wait for a new parent. */
    struct orte_bytes message = list_lost_hosts();
    if (oob) {
        oob->ops->send(oob, name_of(lost_host), ORTE_HEAL, message.data, message.length);
        oob->ops->hang_up(oob, name_of(lost_host));
    }
    orte_bytes_free(&message);
    find_children();
    orte_replay_all(route_bytes);
}

void orte_tree_on_heal(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const uint32_t known = lost_count, count = orte_take_count(message, sizeof(uint32_t));
    for (uint32_t i = 0; i < count && !message->damaged; i++) {
        const uint32_t lost_host = orte_take_number(message);
        message->damaged |= lost_host == 0 || orte_daemon.host == 0;
        if (i >= known && !message->damaged)
            add_lost_host(lost_host);
    }
    if (orte_tree_is_lost(orte_daemon.host)) {
        become_orphan(SIGKILL);
    } else if (lost_count > known) {
        find_children();
        orte_replay_all(route_bytes);
    }
}

void orte_tree_start(void)
{
    find_children();
    orte_replay_add_hosts();
    if (oob && !beat_timer && orte_daemon.terms.heartbeat_timeout > 0) {
        beat_timer = orte_timer(on_beat, NULL);
        orte_arm(beat_timer, orte_daemon.terms.heartbeat_timeout / BEATS_PER_TIMEOUT);
    }
}

bool orte_tree_is_flushed(void)
{
    for (uint32_t i = 0; oob && i < child_count; i++)
        if (!children[i].lost && oob->ops->queued(oob, name_of(children[i].host)) > 0)
            return false;
    return true;
}

void orte_tree_close(void)
{
    if (!oob)
        return;
    opal_trace(mca_verbosity("plm"), 1, "%s holds %zu links at the end", opal_hostname(),
               oob->ops->link_count(oob));
    if (beat_timer)
        event_free(beat_timer);
    oob->ops->close(oob);
    oob = NULL;
}
