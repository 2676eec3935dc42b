/* Input: text, taken as a contact, as a list of ports and as a list of interfaces. */
#include <string.h>

#include "opal/net/interfaces.h"
#include "test/fuzz/fuzz.h"

static void try_contact(const struct opal_interfaces *host, const char *text, size_t length)
{
    struct opal_contact contact;
    struct opal_contact back;
    struct opal_sockaddr addresses[OPAL_CONTACT_ADDRESSES_MAX];
    char again[OPAL_CONTACT_TEXT_MAX];
    if (!opal_contact_parse(text, length, &contact))
        return;
    const size_t count = opal_interfaces_route(host, &contact, addresses);
    REQUIRE(count > 0 && count <= contact.count);
    opal_contact_format(&contact, again);
    REQUIRE(opal_contact_parse(again, strlen(again), &back) && back.port == contact.port);
    for (size_t i = 0; i < back.count; i++)
        REQUIRE(opal_ip_is_within(&back.addresses[i], &contact.addresses[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct opal_interface interface = {.name = "eth0:1", .is_chosen = true};
    struct opal_interfaces host = {1, &interface};
    REQUIRE(opal_ip_parse("10.0.0.1/9", 10, &interface.ip));
    try_contact(&host, (const char *)bytes, length);

    struct opal_reason reason;
    struct opal_ports ports;
    char *text = strndup((const char *)bytes, length);
    REQUIRE(text);
    if (opal_ports_parse(text, &ports, &reason) == WEFT_OK)
        for (size_t i = 0; i < ports.count; i++)
            REQUIRE(ports.ranges[i].first > 0 && ports.ranges[i].first <= ports.ranges[i].last &&
                    ports.ranges[i].last <= UINT16_MAX);
    opal_interfaces_check(text, &reason);
    const struct opal_interface_filter filter = {"btl_tcp", text, "", 0};
    const weft_status status = opal_interfaces_choose(&host, &filter, &reason);
    REQUIRE((status == WEFT_OK) == interface.is_chosen);
    free(text);
    return 0;
}
