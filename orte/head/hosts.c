/* The hosts that have a daemon. They keep their numbers, and later ones become leaves of the tree.
 */
#include <stdlib.h>
#include <string.h>

#include "orte/daemon/tree.h"
#include "orte/head/faults.h"
#include "orte/head/head.h"

static struct orte_hosts hosts; /* with room for those that are starting */
static struct orte_host *starting;
static uint32_t starting_count;
static void (*after_start)(const char *failure);
static struct event *start_timer;

static void on_started(const char *failure)
{
    char **contacts = hosts.contacts + hosts.count;
    for (uint32_t i = 0; failure && i < starting_count; i++) {
        free(contacts[i]);
        contacts[i] = NULL;
    }
    for (uint32_t i = 0; !failure && i < starting_count; i++)
        hosts.names[hosts.count++] = (char *)starting[i].name;
    if (!failure) {
        /* We learn of them as the others do, and so only after what was sent before. */
        struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
        orte_encode_hosts(&message, &hosts);
        orte_send_down(ORTE_HOSTS, &message);
        for (uint32_t host = hosts.count - starting_count; host < hosts.count; host++)
            orte_faults_add_host(host);
    }
    after_start(failure);
}

static void on_start_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    struct opal_reason reason;
    if (!hosts.contacts[0] && orte_tree_open((const char **)hosts.contacts, &reason) != WEFT_OK) {
        opal_fail(&reason, WEFT_ERR_SYSTEM, "cannot listen for the other hosts: %s", reason.text);
        on_started(reason.text);
    } else if (!orte_head_is_ending()) {
        orte_agents_start(starting, hosts.count, starting_count, hosts.contacts + hosts.count,
                          on_started);
    }
}

static char **grow(char **list, size_t count)
{
    char **larger = orte_new(count + 1, sizeof *larger);
    opal_copy(larger, list, list ? hosts.count * sizeof *list : 0);
    free(list);
    return larger;
}

void orte_hosts_open(const char *own_name)
{
    hosts = (struct orte_hosts){1, grow(NULL, 1), grow(NULL, 1)};
    hosts.names[0] = (char *)own_name;
}

void orte_hosts_add(struct orte_host *added, uint32_t count, void (*done)(const char *failure))
{
    hosts.names = grow(hosts.names, (size_t)hosts.count + count);
    hosts.contacts = grow(hosts.contacts, (size_t)hosts.count + count);
    starting = added;
    starting_count = count;
    after_start = done;
    if (!start_timer)
        start_timer = orte_timer(on_start_timer, NULL);
    orte_arm(start_timer, 0);
}
