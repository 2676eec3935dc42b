#include "orte/cli/local.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <pwd.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "orte/map/arena.h"

struct search {
    const struct ras_hosts *hosts;
    struct ifaddrs *interfaces;
    bool *is_local;
};

static bool is_own_address(const struct ifaddrs *interfaces, const char *text)
{
    struct in6_addr address;
    const int family = strchr(text, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, text, &address) != 1)
        return false;
    for (; interfaces; interfaces = interfaces->ifa_next) {
        const void *own = interfaces->ifa_addr;
        if (!own || interfaces->ifa_addr->sa_family != family)
            continue;
        if (family == AF_INET
                ? !memcmp(&((const struct sockaddr_in *)own)->sin_addr, &address, 4)
                : !memcmp(&((const struct sockaddr_in6 *)own)->sin6_addr, &address, 16))
            return true;
    }
    return false;
}

static bool mark(const struct search *search, const char *name)
{
    const struct ras_host *host = ras_hosts_find(search->hosts, name);
    if (host)
        search->is_local[host->index] = true;
    return host != NULL;
}

static weft_status read_alias_line(void *context, char *line, unsigned number,
                                   struct opal_reason *reason)
{
    (void)number;
    (void)reason;
    const struct search *search = context;
    line[strcspn(line, "#")] = '\0';
    if (is_own_address(search->interfaces, strsep(&line, " \t")))
        for (const char *name; (name = strsep(&line, " \t"));)
            mark(search, name);
    return WEFT_OK;
}

/* Our addresses, and the names that /etc/hosts gives them, such as "master". */
static void mark_by_address(struct search *search)
{
    if (getifaddrs(&search->interfaces) != 0)
        return;
    for (size_t i = 0; i < search->hosts->count; i++)
        search->is_local[i] |= is_own_address(search->interfaces, search->hosts->hosts[i]->name);
    struct mca_text aliases;
    if (mca_text_load("/etc/hosts", &aliases, NULL) == WEFT_OK) {
        mca_text_each_line(&aliases, read_alias_line, search, NULL);
        mca_text_unload(&aliases);
    }
    freeifaddrs(search->interfaces);
}

static bool is_own_login(const char *login)
{
    const struct passwd *user = getpwuid(geteuid());
    return user && !strcmp(user->pw_name, login);
}

bool *orte_find_local_hosts(const struct ras_hosts *hosts)
{
    struct search search = {.hosts = hosts, .is_local = orte_alloc(hosts->count, sizeof(bool))};
    size_t found = mark(&search, opal_hostname());
    if (strcasecmp(opal_hostname(), "localhost") != 0)
        found += mark(&search, "localhost");
    if (found < hosts->count)
        mark_by_address(&search);
    /* With another port or user, as for a container's sshd, the launch agent must be used. */
    for (size_t i = 0; i < hosts->count; i++) {
        const struct ras_host *host = hosts->hosts[i];
        if (search.is_local[i] &&
            ((host->port && host->port != 22) || (host->login && !is_own_login(host->login))))
            search.is_local[i] = false;
    }
    return search.is_local;
}
