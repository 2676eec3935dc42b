/* A list of hosts that can be searched by name. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "mca/ras/ras.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

/* Up to the first dot; an address is never shortened. */
static size_t short_length(const char *name)
{
    const bool is_address = strchr(name, ':') || !name[strspn(name, "0123456789.")];
    return is_address ? strlen(name) : strcspn(name, ".");
}

static int compare_names(const void *a, const void *b)
{
    return strcasecmp(((const struct ras_host *)a)->name, ((const struct ras_host *)b)->name);
}

static int compare_short_names(const void *a, const void *b)
{
    const char *left = ((const struct ras_host *)a)->name;
    const char *right = ((const struct ras_host *)b)->name;
    const size_t length = short_length(left), other_length = short_length(right);
    if (length != other_length)
        return length < other_length ? -1 : 1;
    return strncasecmp(left, right, length);
}

static struct ras_host *find_exactly(const struct ras_hosts *hosts, const char *name)
{
    void *node = tfind(&(struct ras_host){.name = name}, &hosts->by_name, compare_names);
    return node ? *(struct ras_host **)node : NULL;
}

struct ras_host *ras_hosts_find(const struct ras_hosts *hosts, const char *name)
{
    struct ras_host *host = find_exactly(hosts, name);
    if (host)
        return host;
    void *node =
        tfind(&(struct ras_host){.name = name}, &hosts->by_short_name, compare_short_names);
    host = node ? *(struct ras_host **)node : NULL;
    if (!host || host->shares_short_name)
        return NULL;
    const bool one_is_short = !name[short_length(name)] || !host->name[short_length(host->name)];
    return one_is_short ? host : NULL;
}

/* Names go on the launch agent's command line, where none may pass for an option. */
static bool is_plain(const char *name, const char *allowed)
{
    return *name && !name[strspn(name, allowed)] && *name != '-' && *name != '.';
}

static bool make_room(struct ras_hosts *hosts)
{
    if (hosts->mention_count < hosts->capacity)
        return true;
    const size_t capacity = opal_max(2 * hosts->capacity, 16);
    struct ras_host ***lists[] = {&hosts->hosts, &hosts->mentions};
    for (size_t i = 0; i < opal_count_of(lists); i++) {
        void *larger = reallocarray((void *)*lists[i], capacity, sizeof(struct ras_host *));
        if (!larger)
            return false;
        *lists[i] = (struct ras_host **)larger;
    }
    hosts->capacity = capacity;
    return true;
}

static struct ras_host *create(struct ras_hosts *hosts, const char *name)
{
    const size_t size = strlen(name) + 1;
    struct ras_host *host = malloc(sizeof *host + size);
    if (!host)
        return NULL;
    *host =
        (struct ras_host){.name = memcpy(host + 1, name, size), .index = (uint32_t)hosts->count};
    hosts->hosts[hosts->count++] = host;
    void *namesake = tsearch(host, &hosts->by_short_name, compare_short_names);
    if (!namesake || !tsearch(host, &hosts->by_name, compare_names))
        return NULL;
    if (*(struct ras_host **)namesake != host)
        (*(struct ras_host **)namesake)->shares_short_name = true;
    return host;
}

static weft_status merge(struct ras_host *host, const struct ras_mention *mention,
                         struct opal_reason *reason)
{
    if (mention->login && host->login && strcmp(mention->login, host->login) != 0)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s has two logins, %s and %s", host->name,
                         host->login, mention->login);
    if (mention->port && host->port && mention->port != host->port)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s has two ports, %u and %u", host->name,
                         host->port, mention->port);
    const uint32_t slots = mention->has_slots ? mention->slots : 1;
    if (slots > RAS_SLOTS_MAX - host->slots)
        return opal_fail(reason, WEFT_ERR_LIMIT, "%s has more than %d slots", host->name,
                         RAS_SLOTS_MAX);
    if (mention->login && !host->login) {
        host->login = strdup(mention->login);
        if (!host->login)
            return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    }
    host->port = mention->port ? mention->port : host->port;
    /* Limits add up like slots; a mention without one counts for its slots. */
    if (mention->max_slots || host->max_slots)
        host->max_slots =
            (uint32_t)opal_min((size_t)(host->max_slots ? host->max_slots : host->slots) +
                                   (mention->max_slots ? mention->max_slots : slots),
                               RAS_SLOTS_MAX);
    host->slots += slots;
    host->mentions++;
    host->has_slots |= mention->has_slots;
    host->every_core |= mention->every_core;
    return WEFT_OK;
}

weft_status ras_hosts_add(struct ras_hosts *hosts, const struct ras_mention *mention,
                          struct opal_reason *reason)
{
    if (strlen(mention->name) > RAS_NAME_MAX ||
        (mention->login && strlen(mention->login) > RAS_NAME_MAX))
        return opal_fail(reason, WEFT_ERR_LIMIT, "a host's name or login is longer than %d bytes",
                         RAS_NAME_MAX);
    if (!is_plain(mention->name,
                  strchr(mention->name, ':') ? NAME_CHARACTERS ":%" : NAME_CHARACTERS))
        return opal_fail(reason, WEFT_ERR_INVALID, "\"%.100s\" cannot be a host's name",
                         mention->name);
    if (mention->login && !is_plain(mention->login, NAME_CHARACTERS "@\\$"))
        return opal_fail(reason, WEFT_ERR_INVALID, "\"%.100s\" cannot be a login", mention->login);
    struct ras_host *host = find_exactly(hosts, mention->name);
    if (!host && hosts->count == RAS_HOSTS_MAX)
        return opal_fail(reason, WEFT_ERR_LIMIT, "more than %d hosts", RAS_HOSTS_MAX);
    if (!make_room(hosts))
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    if (!host)
        host = create(hosts, mention->name);
    if (!host)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    hosts->mentions[hosts->mention_count++] = host;
    return merge(host, mention, reason);
}

/* tdestroy wants a function for the hosts, which are freed from the list instead. */
static void keep(void *host)
{
    (void)host;
}

void ras_hosts_release(struct ras_hosts *hosts)
{
    tdestroy(hosts->by_name, keep);
    tdestroy(hosts->by_short_name, keep);
    for (size_t i = 0; i < hosts->count; i++) {
        free(hosts->hosts[i]->login);
        free(hosts->hosts[i]);
    }
    free((void *)hosts->hosts);
    free((void *)hosts->mentions);
    *hosts = (struct ras_hosts){0};
}
