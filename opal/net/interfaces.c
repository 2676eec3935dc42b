#include "opal/net/interfaces.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "opal/system.h"

enum { PATTERN_MAX = 64 };

/* Linux takes no slash or blank in a name, and a name of digits and dots is a mistyped address. */
static bool is_name(const char *item, size_t length)
{
    return length < PATTERN_MAX && strcspn(item, "/ \t") >= length &&
           !memmem(item, length, "::", 2) && strspn(item, "0123456789.") < length && item[0] != '^';
}

weft_status opal_interfaces_check(const char *list, struct opal_reason *reason)
{
    struct opal_items items = {list, list + strlen(list)};
    const char *item;
    size_t length;
    struct opal_ip network;
    while (opal_items_next(&items, &item, &length))
        if (!opal_ip_parse(item, length, &network) && !is_name(item, length))
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "\"%.*s\" is neither an interface, such as eth0, nor a network, such "
                             "as 10.1.0.0/16",
                             (int)length, item);
    return WEFT_OK;
}

/* eth0 also stands for its aliases, such as eth0:1. */
static bool name_matches(const char *item, size_t length, const char *name)
{
    char pattern[PATTERN_MAX];
    char device[IF_NAMESIZE];
    snprintf(pattern, sizeof pattern, "%.*s", (int)length, item);
    snprintf(device, sizeof device, "%.*s", (int)strcspn(name, ":"), name);
    return fnmatch(pattern, name, 0) == 0 || fnmatch(pattern, device, 0) == 0;
}

static bool is_listed(const struct opal_interface *interface, const char *list, bool as_link_local)
{
    struct opal_items items = {list, list + strlen(list)};
    const char *item;
    size_t length;
    while (opal_items_next(&items, &item, &length)) {
        struct opal_ip network;
        if (!opal_ip_parse(item, length, &network)) {
            if (!as_link_local && name_matches(item, length, interface->name))
                return true;
        } else if (opal_ip_is_within(&interface->ip, &network) &&
                   (!as_link_local || opal_ip_is_link_local(&network))) {
            return true;
        }
    }
    return false;
}

static bool passes(const struct opal_interface *interface,
                   const struct opal_interface_filter *filter)
{
    const bool is_link_local = opal_ip_is_link_local(&interface->ip);
    if (filter->disabled_family == (opal_ip_is_v4(&interface->ip) ? 4 : 6))
        return false;
    if (filter->include[0] || is_link_local)
        return is_listed(interface, filter->include, is_link_local);
    return !is_listed(interface, filter->exclude, false);
}

static weft_status explain_nothing(const struct opal_interfaces *interfaces,
                                   const struct opal_interface_filter *filter,
                                   struct opal_reason *reason)
{
    struct opal_reason offer = {"none that is up"};
    for (size_t i = 0; i < interfaces->count; i++) {
        char address[INET6_ADDRSTRLEN];
        opal_ip_format(&interfaces->all[i].ip, address);
        opal_fail(&offer, WEFT_OK, "%s%s%s (%s)", i ? offer.text : "", i ? ", " : "",
                  interfaces->all[i].name, address);
    }
    if (!filter->include[0] && !filter->exclude[0])
        return opal_fail(reason, WEFT_ERR_NOT_FOUND, "no interface can be used%s; %s has %s",
                         filter->disabled_family ? " with one address family disabled" : "",
                         opal_hostname(), offer.text);
    return opal_fail(reason, WEFT_ERR_NOT_FOUND, "%s_if_%s=%s leaves no interface; %s has %s",
                     filter->setting, filter->include[0] ? "include" : "exclude",
                     filter->include[0] ? filter->include : filter->exclude, opal_hostname(),
                     offer.text);
}

weft_status opal_interfaces_choose(struct opal_interfaces *interfaces,
                                   const struct opal_interface_filter *filter,
                                   struct opal_reason *reason)
{
    if (filter->include[0] && filter->exclude[0])
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "%s_if_include and %s_if_exclude are both set; keep one of them",
                         filter->setting, filter->setting);
    bool any = false;
    for (size_t i = 0; i < interfaces->count; i++) {
        interfaces->all[i].is_chosen = passes(&interfaces->all[i], filter);
        any |= interfaces->all[i].is_chosen;
    }
    return any ? WEFT_OK : explain_nothing(interfaces, filter, reason);
}

static long read_speed(const char *name)
{
    char text[32];
    opal_read_small_file(text, sizeof text, "/sys/class/net/%.*s/speed", (int)strcspn(name, ":"),
                         name);
    const long speed = strtol(text, NULL, 10);
    return speed > 0 ? speed : 0;
}

static int compare_merit(const void *first, const void *second)
{
    const struct opal_interface *a = first;
    const struct opal_interface *b = second;
    if (opal_ip_is_loopback(&a->ip) != opal_ip_is_loopback(&b->ip))
        return opal_ip_is_loopback(&a->ip) ? 1 : -1;
    if (a->has_carrier != b->has_carrier)
        return a->has_carrier ? -1 : 1;
    if (a->speed != b->speed)
        return a->speed > b->speed ? -1 : 1;
    if (opal_ip_is_v4(&a->ip) != opal_ip_is_v4(&b->ip))
        return opal_ip_is_v4(&a->ip) ? -1 : 1;
    return memcmp(&a->ip.address, &b->ip.address, sizeof a->ip.address);
}

static bool is_usable(const struct ifaddrs *entry)
{
    return (entry->ifa_flags & IFF_UP) && entry->ifa_addr &&
           (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

weft_status opal_interfaces_read(struct opal_interfaces *interfaces, struct opal_reason *reason)
{
    struct ifaddrs *entries;
    *interfaces = (struct opal_interfaces){0};
    if (getifaddrs(&entries) != 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot list the network interfaces: %s",
                         opal_socket_error_text(errno));
    size_t room = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        room += is_usable(entry);
    interfaces->all = calloc(room, sizeof *interfaces->all);
    if (!interfaces->all) {
        freeifaddrs(entries);
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for the list of interfaces");
    }
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_usable(entry))
            continue;
        struct opal_interface *interface = &interfaces->all[interfaces->count++];
        snprintf(interface->name, sizeof interface->name, "%s", entry->ifa_name);
        interface->ip = opal_ip_from_sockaddr(entry->ifa_addr, entry->ifa_netmask);
        interface->has_carrier = entry->ifa_flags & IFF_RUNNING;
        /* A host of containers has hundreds of interfaces with only a link-local address. */
        if (!(entry->ifa_flags & IFF_LOOPBACK) && !opal_ip_is_link_local(&interface->ip))
            interface->speed = read_speed(entry->ifa_name);
    }
    freeifaddrs(entries);
    qsort(interfaces->all, interfaces->count, sizeof *interfaces->all, compare_merit);
    return WEFT_OK;
}

void opal_interfaces_free(struct opal_interfaces *interfaces)
{
    free(interfaces->all);
    *interfaces = (struct opal_interfaces){0};
}

/* In the order of dialling. */
enum distance { NEIGHBOUR, ROUTED, LOOPBACK, OURS };

static enum distance distance_to(const struct opal_interfaces *interfaces, const struct opal_ip *ip,
                                 unsigned *scope)
{
    if (opal_ip_is_loopback(ip))
        return LOOPBACK;
    enum distance distance = ROUTED;
    bool is_ours = false;
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct opal_interface *own = &interfaces->all[i];
        is_ours |= IN6_ARE_ADDR_EQUAL(&own->ip.address, &ip->address);
        if (distance == ROUTED && own->is_chosen && opal_ip_is_within(ip, &own->ip)) {
            distance = NEIGHBOUR;
            *scope = opal_ip_is_link_local(ip) ? if_nametoindex(own->name) : 0;
        }
    }
    return is_ours ? OURS : distance;
}

size_t opal_interfaces_route(const struct opal_interfaces *interfaces,
                             const struct opal_contact *peer,
                             struct opal_sockaddr addresses[OPAL_CONTACT_ADDRESSES_MAX])
{
    size_t count = 0;
    for (enum distance wanted = NEIGHBOUR; wanted <= OURS; wanted++) {
        /* A peer with any address that is not ours is on another host. What it shares with us, as
         * a docker0 does, would only lead back here. */
        if (wanted == LOOPBACK && count > 0)
            break;
        for (size_t i = 0; i < peer->count; i++) {
            unsigned scope = 0;
            if (distance_to(interfaces, &peer->addresses[i], &scope) == wanted)
                addresses[count++] = opal_ip_to_sockaddr(&peer->addresses[i], peer->port, scope);
        }
    }
    return count;
}

void opal_interfaces_print(const struct opal_interfaces *interfaces, FILE *out)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct opal_interface *interface = &interfaces->all[i];
        char address[INET6_ADDRSTRLEN];
        opal_ip_format(&interface->ip, address);
        fprintf(out, "%-10s %s%s%s\n", interface->name, address,
                interface->has_carrier ? "" : ", no carrier",
                interface->is_chosen ? "" : ", not used");
    }
}
