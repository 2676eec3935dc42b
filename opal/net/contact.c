#include "opal/net/contact.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "opal/decimal.h"

enum { V4_AT = 12, V4_BYTES = 4, V4_PREFIX = 96, BITS = 128 };

static bool parse_number(const char *text, size_t length, unsigned max, unsigned *number)
{
    const char *end = text + length;
    return opal_take_decimal(&text, end, max, number) && text == end;
}

static bool parse_port(const char *text, size_t length, unsigned *port)
{
    return parse_number(text, length, UINT16_MAX, port) && *port > 0;
}

bool opal_items_next(struct opal_items *items, const char **item, size_t *length)
{
    const char *start = items->next;
    while (start < items->end && (*start == ',' || *start == ' ' || *start == '\t'))
        start++;
    if (start == items->end)
        return false;
    const char *comma = memchr(start, ',', (size_t)(items->end - start));
    const char *end = items->next = comma ? comma : items->end;
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    *item = start;
    *length = (size_t)(end - start);
    return true;
}

static struct in6_addr mapped(const struct in_addr *v4)
{
    struct in6_addr address = {.s6_addr = {[V4_AT - 2] = 0xff, [V4_AT - 1] = 0xff}};
    memcpy(address.s6_addr + V4_AT, v4, V4_BYTES);
    return address;
}

bool opal_ip_parse(const char *text, size_t length, struct opal_ip *ip)
{
    const char *slash = memchr(text, '/', length);
    const size_t host_length = slash ? (size_t)(slash - text) : length;
    char host[INET6_ADDRSTRLEN] = "";
    if (host_length >= sizeof host || memchr(text, '\0', length))
        return false;
    memcpy(host, text, host_length);

    struct in_addr v4;
    const bool is_v4 = inet_pton(AF_INET, host, &v4) == 1;
    if (is_v4)
        ip->address = mapped(&v4);
    else if (inet_pton(AF_INET6, host, &ip->address) != 1)
        return false;
    const unsigned implied = is_v4 ? V4_PREFIX : 0;
    unsigned bits = BITS - implied;
    if (slash && !parse_number(slash + 1, length - host_length - 1, BITS - implied, &bits))
        return false;
    ip->prefix = implied + bits;
    return true;
}

void opal_ip_format(const struct opal_ip *ip, char text[INET6_ADDRSTRLEN])
{
    if (opal_ip_is_v4(ip))
        inet_ntop(AF_INET, ip->address.s6_addr + V4_AT, text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &ip->address, text, INET6_ADDRSTRLEN);
}

static struct in6_addr address_of(const void *address, sa_family_t family)
{
    if (family == AF_INET)
        return mapped(&((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

struct opal_ip opal_ip_from_sockaddr(const struct sockaddr *address, const struct sockaddr *mask)
{
    struct opal_ip ip = {address_of(address, address->sa_family), BITS};
    if (!mask)
        return ip;
    const struct in6_addr bits = address_of(mask, address->sa_family);
    for (size_t i = address->sa_family == AF_INET ? V4_AT : 0; i < sizeof bits; i++)
        ip.prefix -= 8 - (unsigned)__builtin_popcount(bits.s6_addr[i]);
    return ip;
}

struct opal_sockaddr opal_ip_to_sockaddr(const struct opal_ip *ip, uint16_t port, unsigned scope)
{
    struct opal_sockaddr result = {0};
    if (opal_ip_is_v4(ip)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, ip->address.s6_addr + V4_AT, V4_BYTES);
        result.length = sizeof v4;
        memcpy(&result.storage, &v4, sizeof v4);
    } else {
        const struct sockaddr_in6 v6 = {.sin6_family = AF_INET6,
                                        .sin6_port = htons(port),
                                        .sin6_addr = ip->address,
                                        .sin6_scope_id = opal_ip_is_link_local(ip) ? scope : 0};
        result.length = sizeof v6;
        memcpy(&result.storage, &v6, sizeof v6);
    }
    return result;
}

bool opal_ip_is_v4(const struct opal_ip *ip)
{
    return IN6_IS_ADDR_V4MAPPED(&ip->address);
}

bool opal_ip_is_loopback(const struct opal_ip *ip)
{
    return opal_ip_is_v4(ip) ? ip->address.s6_addr[V4_AT] == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&ip->address);
}

bool opal_ip_is_link_local(const struct opal_ip *ip)
{
    const uint8_t *v4 = ip->address.s6_addr + V4_AT;
    return opal_ip_is_v4(ip) ? v4[0] == 169 && v4[1] == 254 : IN6_IS_ADDR_LINKLOCAL(&ip->address);
}

bool opal_ip_is_within(const struct opal_ip *ip, const struct opal_ip *network)
{
    const uint8_t *a = ip->address.s6_addr;
    const uint8_t *b = network->address.s6_addr;
    const unsigned whole = network->prefix / 8;
    const unsigned rest = network->prefix % 8;
    return opal_ip_is_v4(ip) == opal_ip_is_v4(network) && memcmp(a, b, whole) == 0 &&
           (rest == 0 || (a[whole] ^ b[whole]) >> (8 - rest) == 0);
}

bool opal_contact_parse(const char *text, size_t length, struct opal_contact *contact)
{
    const char *slash = length < OPAL_CONTACT_TEXT_MAX ? memchr(text, '/', length) : NULL;
    unsigned port;
    if (!slash || !parse_port(text, (size_t)(slash - text), &port))
        return false;
    contact->port = (uint16_t)port;
    contact->count = 0;

    struct opal_items items = {slash + 1, text + length};
    const char *item;
    size_t item_length;
    while (opal_items_next(&items, &item, &item_length))
        if (contact->count == OPAL_CONTACT_ADDRESSES_MAX || memchr(item, '/', item_length) ||
            !opal_ip_parse(item, item_length, &contact->addresses[contact->count++]))
            return false;
    return contact->count > 0;
}

void opal_contact_format(const struct opal_contact *contact, char text[OPAL_CONTACT_TEXT_MAX])
{
    size_t length = (size_t)snprintf(text, OPAL_CONTACT_TEXT_MAX, "%u", contact->port);
    for (size_t i = 0; i < contact->count; i++) {
        char host[INET6_ADDRSTRLEN];
        opal_ip_format(&contact->addresses[i], host);
        if (length + 1 + strlen(host) >= OPAL_CONTACT_TEXT_MAX)
            return;
        length += (size_t)snprintf(text + length, OPAL_CONTACT_TEXT_MAX - length, "%c%s",
                                   i == 0 ? '/' : ',', host);
    }
}

weft_status opal_ports_parse(const char *text, struct opal_ports *ports, struct opal_reason *reason)
{
    struct opal_items items = {text, text + strlen(text)};
    const char *item;
    size_t length;
    for (ports->count = 0; opal_items_next(&items, &item, &length); ports->count++) {
        if (ports->count == OPAL_PORT_RANGES_MAX)
            return opal_fail(reason, WEFT_ERR_LIMIT, "at most %d ranges of ports can be given",
                             OPAL_PORT_RANGES_MAX);
        const char *dash = memchr(item, '-', length);
        const char *second = dash ? dash + 1 : item;
        unsigned first;
        unsigned last;
        if (!parse_port(item, dash ? (size_t)(dash - item) : length, &first) ||
            !parse_port(second, (size_t)(item + length - second), &last) || last < first)
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "\"%.*s\" is neither a port from 1 to 65535 nor a range such as "
                             "5000-5100",
                             (int)length, item);
        ports->ranges[ports->count].first = first;
        ports->ranges[ports->count].last = last;
    }
    return WEFT_OK;
}
