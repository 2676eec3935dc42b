#include "orte/daemon/replay.h"

#include <stdlib.h>
#include <string.h>

#include "opal/list.h"
#include "orte/daemon/tree.h"

/* One confirmation serves all that comes in this time. */
static const double confirm_seconds = 0.02;

struct kept {
    struct opal_list link;
    enum orte_tag tag;
    uint64_t number;
    struct orte_bytes message;
};

/* The other end: mpirun has one for each daemon, and a daemon has just one. */
struct end {
    uint64_t confirmed; /* of our messages */
    uint64_t received;  /* of its messages */
    bool is_owed;       /* a confirmation */
};

static struct opal_list kept = {&kept, &kept};
static uint64_t last_number;
static struct end *ends, mpirun;
static uint32_t end_count;
static struct event *confirm_timer;

static bool is_mpirun(void)
{
    return orte_daemon.host == 0;
}

static struct kept *kept_of(struct opal_list *link)
{
    return opal_container_of(link, struct kept, link);
}

static uint32_t addressee_of(const struct orte_bytes *message)
{
    return orte_take_number(&(struct orte_reader){.at = message->data, .left = message->length});
}

void orte_replay_keep(enum orte_tag tag, struct orte_bytes *message)
{
    const bool is_confirmation = tag == ORTE_TAKEN || tag == ORTE_RECEIVED;
    const bool leaves = !is_mpirun() || (tag < ORTE_OUTPUT && addressee_of(message) != 0 &&
                                         (end_count > 1 || tag == ORTE_HOSTS));
    const uint64_t number = leaves && !is_confirmation ? ++last_number : 0;
    orte_put(message, &number, sizeof number);
    if (number == 0)
        return;
    struct kept *copy = orte_new(1, sizeof *copy);
    *copy = (struct kept){.tag = tag, .number = number};
    orte_put(&copy->message, message->data, message->length);
    opal_list_append(&kept, &copy->link);
}

static void confirm(struct end *end, uint32_t host)
{
    if (!end->is_owed)
        return;
    end->is_owed = false;
    struct orte_bytes message = orte_message_to(host);
    orte_put(&message, &end->received, sizeof end->received);
    if (is_mpirun())
        orte_send_down(ORTE_TAKEN, &message);
    else
        orte_send_up(ORTE_RECEIVED, &message);
}

static bool lacks(uint32_t host, const struct kept *copy)
{
    const uint32_t addressee = addressee_of(&copy->message);
    return (addressee == host || addressee == ORTE_EVERY_HOST) &&
           ends[host].confirmed < copy->number && !orte_tree_is_lost(host);
}

static void drop_confirmed(void)
{
    opal_list_for_each (link, &kept) {
        struct kept *copy = kept_of(link);
        bool is_needed = !is_mpirun() && mpirun.confirmed < copy->number;
        for (uint32_t host = 1; host < end_count && !is_needed; host++)
            is_needed = lacks(host, copy);
        if (is_needed)
            continue;
        opal_list_remove(link);
        orte_bytes_free(&copy->message);
        free(copy);
    }
}

static void on_confirm_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    confirm(&mpirun, orte_daemon.host);
    for (uint32_t host = 1; host < end_count; host++)
        confirm(&ends[host], host);
    drop_confirmed();
}

static void start_timer(void)
{
    if (!confirm_timer)
        confirm_timer = orte_timer(on_confirm_timer, NULL);
    if (!evtimer_pending(confirm_timer, NULL))
        orte_arm(confirm_timer, confirm_seconds);
}

/* A daemon sees only some of mpirun's numbers, but none past a gap: a broken branch gets nothing
 * until the replay. Messages on their way up can pass a gap, and the replay brings them again. */
bool orte_replay_admit(enum orte_tag tag, uint32_t host, struct orte_reader *message)
{
    uint64_t number;
    if (message->left < sizeof number)
        return false;
    message->left -= sizeof number;
    memcpy(&number, message->at + message->left, sizeof number);
    if (number == 0 || (is_mpirun() && tag < ORTE_OUTPUT))
        return true;
    struct end *end = is_mpirun() ? &ends[host] : &mpirun;
    const bool is_next = is_mpirun() ? number == end->received + 1 : number > end->received;
    end->received = is_next ? number : end->received;
    end->is_owed = true;
    start_timer();
    return is_next;
}

void orte_replay_add_hosts(void)
{
    if (!is_mpirun())
        return;
    ends = orte_must(reallocarray(ends, orte_daemon.hosts.count, sizeof *ends));
    while (end_count < orte_daemon.hosts.count)
        ends[end_count++] = (struct end){.confirmed = last_number - (last_number > 0)};
}

/* mpirun addresses each host by itself, so that none gets what was sent before it came. */
void orte_replay_all(void (*send)(enum orte_tag tag, const struct orte_bytes *message))
{
    drop_confirmed();
    opal_list_for_each (link, &kept) {
        const struct kept *copy = kept_of(link);
        if (!is_mpirun())
            send(copy->tag, &copy->message);
        for (uint32_t host = 1; host < end_count; host++) {
            if (!lacks(host, copy))
                continue;
            struct orte_bytes message = orte_message_to(host);
            orte_put(&message, copy->message.data + sizeof host,
                     copy->message.length - sizeof host);
            send(copy->tag, &message);
            orte_bytes_free(&message);
        }
    }
}

static void take_confirmation(struct end *end, struct orte_reader *message)
{
    uint64_t number;
    orte_take(message, &number, sizeof number);
    end->confirmed = number > end->confirmed ? number : end->confirmed;
    start_timer();
}

void orte_replay_on_taken(uint32_t host, struct orte_reader *message)
{
    (void)host;
    take_confirmation(&mpirun, message);
}

void orte_replay_on_received(uint32_t host, struct orte_reader *message)
{
    if (host < end_count)
        take_confirmation(&ends[host], message);
}
