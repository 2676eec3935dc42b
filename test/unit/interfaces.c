/* Addresses, ports and interfaces as text, and the choices made from them. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "opal/net/interfaces.h"

#include <cmocka.h>

static struct opal_interface interface(const char *name, const char *address)
{
    struct opal_interface made = {0};
    snprintf(made.name, sizeof made.name, "%s", name);
    assert_true(opal_ip_parse(address, strlen(address), &made.ip));
    return made;
}

static struct opal_interfaces host(void)
{
    static struct opal_interface all[8];
    all[0] = interface("ib0", "10.1.0.5/16");
    all[1] = interface("eth0", "192.168.1.5/24");
    all[2] = interface("eth0:1", "192.168.200.5/25");
    all[3] = interface("eth0", "fd00::5/64");
    all[4] = interface("eth0", "fe80::5/64");
    all[5] = interface("docker0", "172.17.0.1/16");
    all[6] = interface("lo", "127.0.0.1/8");
    all[7] = interface("lo", "::1");
    return (struct opal_interfaces){opal_count_of(all), all};
}

static void filters_take_names_and_networks(void **unused)
{
    (void)unused;
    static const struct {
        struct opal_interface_filter filter;
        const char *chosen;
    } cases[] = {{{"x", "", "", 0}, "11110111"},
                 {{"x", "", "", 4}, "00010001"},
                 {{"x", "", "", 6}, "11100110"},
                 {{"x", "eth0", "", 0}, "01110000"},
                 {{"x", "eth0:1", "", 0}, "00100000"},
                 {{"x", " ib* , eth9,", "", 0}, "10000000"},
                 {{"x", "192.168.0.0/17", "", 0}, "01000000"},
                 {{"x", "10.1.0.5,fd00::/8", "", 0}, "10010000"},
                 {{"x", "::/0", "", 0}, "00010001"},
                 {{"x", "0.0.0.0/0", "", 0}, "11100110"},
                 {{"x", "fe80::/10", "", 0}, "00001000"},
                 {{"x", "", "127.0.0.1/8,docker0", 0}, "11110001"}};
    for (size_t i = 0; i < opal_count_of(cases); i++) {
        struct opal_interfaces interfaces = host();
        char chosen[9] = "";
        assert_int_equal(opal_interfaces_check(cases[i].filter.include, NULL), WEFT_OK);
        assert_int_equal(opal_interfaces_choose(&interfaces, &cases[i].filter, NULL), WEFT_OK);
        for (size_t j = 0; j < interfaces.count; j++)
            chosen[j] = interfaces.all[j].is_chosen ? '1' : '0';
        assert_string_equal(chosen, cases[i].chosen);
    }
}

static void bad_filters_are_explained(void **unused)
{
    (void)unused;
    static const char *const lists[] = {"10.0.0.0/33", "10.0.0/8", "10.0.0",    "fd00::/129",
                                        "fd00::g",     "^docker0", "eth0 eth1", "eth0,10.0.0.0/"};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        assert_int_equal(opal_interfaces_check(lists[i], NULL), WEFT_ERR_INVALID);

    struct opal_interfaces interfaces = host();
    struct opal_reason reason;
    struct opal_interface_filter filter = {"btl_tcp", "eth7", "", 0};
    assert_int_equal(opal_interfaces_choose(&interfaces, &filter, &reason), WEFT_ERR_NOT_FOUND);
    assert_non_null(strstr(reason.text, "btl_tcp_if_include=eth7"));
    assert_non_null(strstr(reason.text, "ib0 (10.1.0.5), eth0 (192.168.1.5)"));
    filter.exclude = "lo";
    assert_int_equal(opal_interfaces_choose(&interfaces, &filter, &reason), WEFT_ERR_INVALID);
}

static void expect_route(const char *text, const char *expected)
{
    struct opal_interfaces interfaces = host();
    struct opal_contact contact;
    struct opal_sockaddr addresses[OPAL_CONTACT_ADDRESSES_MAX];
    struct opal_reason route = {""};
    opal_interfaces_choose(&interfaces, &(struct opal_interface_filter){"x", "", "", 0}, NULL);
    assert_true(opal_contact_parse(text, strlen(text), &contact));
    const size_t count = opal_interfaces_route(&interfaces, &contact, addresses);
    for (size_t i = 0; i < count; i++)
        opal_fail(&route, WEFT_OK, "%s%s;", route.text, opal_sockaddr_text(&addresses[i]).text);
    assert_string_equal(route.text, expected);
}

static void neighbours_go_first_and_our_own_addresses_are_left_out(void **unused)
{
    (void)unused;
    expect_route("7/172.17.0.1,10.9.0.6,fd00::6,192.168.1.6,127.0.0.1",
                 "fd00::6 port 7;192.168.1.6 port 7;10.9.0.6 port 7;");
}

static void a_peer_with_only_our_addresses_is_on_this_host(void **unused)
{
    (void)unused;
    expect_route("7/10.1.0.5,127.0.0.1", "127.0.0.1 port 7;10.1.0.5 port 7;");
}

static void contacts_are_checked(void **unused)
{
    (void)unused;
    static const char *const texts[] = {"",
                                        "7",
                                        "7/",
                                        "/::1",
                                        "0/::1",
                                        "65536/::1",
                                        "7x/::1",
                                        "7/n1",
                                        "7/10.0.0.0/8",
                                        "4294967303/::1",
                                        "7/::,::,::,::,::,::,::,::,::,::,::,::,::,::,::,::,::"};
    struct opal_contact contact;
    for (size_t i = 0; i < opal_count_of(texts); i++)
        assert_false(opal_contact_parse(texts[i], strlen(texts[i]), &contact));
    assert_false(opal_contact_parse("7/::1\0x", 7, &contact));
}

static void a_long_contact_keeps_its_best_addresses(void **unused)
{
    (void)unused;
    struct opal_contact contact = {.port = 65535, .count = OPAL_CONTACT_ADDRESSES_MAX};
    for (size_t i = 0; i < contact.count; i++)
        memset(&contact.addresses[i].address, 0x10 + (int)i, sizeof(struct in6_addr));
    char text[OPAL_CONTACT_TEXT_MAX];
    struct opal_contact back;
    opal_contact_format(&contact, text);
    assert_true(opal_contact_parse(text, strlen(text), &back));
    assert_int_equal(back.port, 65535);
    assert_int_equal(back.count, 12);
    assert_memory_equal(&back.addresses[11], &contact.addresses[11], sizeof(struct in6_addr));
}

static void ports_come_in_ranges(void **unused)
{
    (void)unused;
    struct opal_ports ports;
    assert_int_equal(opal_ports_parse("5000-5100, 65535", &ports, NULL), WEFT_OK);
    const struct opal_ports expected = {2, {{5000, 5100}, {65535, 65535}}};
    assert_int_equal(ports.count, 2);
    assert_memory_equal(ports.ranges, expected.ranges, 2 * sizeof *ports.ranges);
    static const char *const texts[] = {"0", "65536", "9-8", "5-", "-5", "5-6-7", "ssh"};
    for (size_t i = 0; i < opal_count_of(texts); i++)
        assert_int_equal(opal_ports_parse(texts[i], &ports, NULL), WEFT_ERR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_take_names_and_networks),
        cmocka_unit_test(bad_filters_are_explained),
        cmocka_unit_test(neighbours_go_first_and_our_own_addresses_are_left_out),
        cmocka_unit_test(a_peer_with_only_our_addresses_is_on_this_host),
        cmocka_unit_test(contacts_are_checked),
        cmocka_unit_test(a_long_contact_keeps_its_best_addresses),
        cmocka_unit_test(ports_come_in_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
