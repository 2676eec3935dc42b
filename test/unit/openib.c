/* The choices that btl/openib makes before it touches a device, among them those for hardware that
 * the guest lacks: ports, GIDs, lanes, queues and the size of the completion queue. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "mca/btl/openib/openib.h"
#include "mca/btl/openib/rdmacm_protocol.h"

static struct openib_port port_at(enum openib_link link, const char *text)
{
    struct opal_ip ip;
    assert_true(opal_ip_parse(text, strlen(text), &ip));
    return (struct openib_port){
        .gid = ip.address, .prefix = (uint8_t)ip.prefix, .link = link, .mtu = IBV_MTU_1024};
}

static struct openib_address address_of(enum openib_link link, const char *first,
                                        const char *second)
{
    struct openib_address address = {.version = OPENIB_WIRE_VERSION, .port_count = second ? 2 : 1};
    address.ports[0] = port_at(link, first);
    if (second)
        address.ports[1] = port_at(link, second);
    return address;
}

static unsigned lanes_between(struct openib_address a, struct openib_address b)
{
    const struct openib_route there = openib_route_between(&a, &b);
    const struct openib_route back = openib_route_between(&b, &a);
    assert_int_equal(there.count, back.count);
    assert_memory_equal(there.ours, back.theirs, there.count);
    assert_memory_equal(there.theirs, back.ours, there.count);
    return there.count;
}

static void lanes_join_ports_of_one_network(void **state)
{
    (void)state;
    const struct openib_address a = address_of(OPENIB_ROCE_V2, "10.0.0.1/24", "10.0.1.1/24");
    const struct openib_address b = address_of(OPENIB_ROCE_V2, "10.0.1.2/24", "10.0.0.2/24");
    assert_int_equal(lanes_between(a, b), 2);
    const struct openib_route route = openib_route_between(&a, &b);
    assert_int_not_equal(route.ours[0], route.theirs[0]);
    assert_int_equal(lanes_between(a, address_of(OPENIB_ROCE_V2, "10.0.1.3/24", NULL)), 1);
    assert_int_equal(lanes_between(address_of(OPENIB_INFINIBAND, "fe80::1/64", "fe80::2/64"),
                                   address_of(OPENIB_INFINIBAND, "fe80::3/64", "fe80::4/64")),
                     2);
}

static void only_routable_links_leave_their_network(void **state)
{
    (void)state;
    for (enum openib_link link = OPENIB_INFINIBAND; link <= OPENIB_IWARP; link++)
        assert_int_equal(lanes_between(address_of(link, "fd00:1::1/64", "fd00:2::1/64"),
                                       address_of(link, "fd00:3::1/64", "fd00:4::1/64")),
                         link == OPENIB_ROCE_V2 || link == OPENIB_IWARP);
}

static void unlike_ports_do_not_meet(void **state)
{
    (void)state;
    const struct openib_address a = address_of(OPENIB_ROCE_V2, "10.0.0.1/24", NULL);
    assert_int_equal(lanes_between(a, address_of(OPENIB_ROCE_V1, "10.0.0.2/24", NULL)), 0);
    assert_int_equal(lanes_between(a, address_of(OPENIB_ROCE_V2, "fd00::2/64", NULL)), 0);
    struct openib_address b = address_of(OPENIB_ROCE_V2, "10.0.0.2/24", NULL);
    b.manager = OPENIB_RDMACM;
    assert_int_equal(lanes_between(a, b), 0);
}

static void a_routable_v2_gid_is_best(void **state)
{
    (void)state;
    const struct openib_port rising[] = {
        port_at(OPENIB_ROCE_V2, "::"),       port_at(OPENIB_ROCE_V1, "fe80::1"),
        port_at(OPENIB_ROCE_V1, "10.0.0.1"), port_at(OPENIB_ROCE_V2, "fe80::1"),
        port_at(OPENIB_ROCE_V2, "fd00::1"),  port_at(OPENIB_ROCE_V2, "10.0.0.1")};
    assert_int_equal(openib_gid_merit(rising[0].gid, rising[0].link), 0);
    for (size_t i = 1; i < opal_count_of(rising); i++)
        assert_true(openib_gid_merit(rising[i].gid, rising[i].link) >
                    openib_gid_merit(rising[i - 1].gid, rising[i - 1].link));
}

/* Returns the first letters of the chosen ports, best first. */
static const char *choose(size_t most, bool user_named_them)
{
    static struct openib_survey survey;
    static char chosen[8];
    const struct openib_port fabric = port_at(OPENIB_INFINIBAND, "fe80::1/64");
    const struct openib_port other = port_at(OPENIB_INFINIBAND, "fec0::1/64");
    const struct openib_local_port ports[] = {
        {"down", WEFT_ERR_SYSTEM, .speed = 400000, .address = fabric},
        {"unconfigured", .speed = 400000, .address = port_at(OPENIB_ROCE_V2, "fe80::2/64")},
        {"slow", .speed = 25000, .address = port_at(OPENIB_ROCE_V2, "10.0.0.1/24")},
        {"far", .speed = 100000, .nearness = OPAL_FAR, .address = fabric},
        {"other", .speed = 100000, .nearness = OPAL_FAR, .address = other},
        {"near", .speed = 100000, .nearness = OPAL_NEAR, .address = fabric}};
    survey.count = opal_count_of(ports);
    memcpy(survey.ports, ports, sizeof ports);
    openib_survey_choose(&survey, most, user_named_them);
    memset(chosen, 0, sizeof chosen);
    for (size_t i = 0; i < survey.count; i++)
        if (survey.ports[i].is_chosen)
            chosen[strlen(chosen)] = survey.ports[i].name[0];
    return chosen;
}

static void the_fastest_and_nearest_ports_are_chosen(void **state)
{
    (void)state;
    assert_string_equal(choose(OPENIB_RAILS_MAX, false), "no");
    assert_string_equal(choose(1, false), "n");
    assert_string_equal(choose(OPENIB_RAILS_MAX, true), "nfos");
    assert_string_equal(choose(OPENIB_RAILS_MAX + 1, true), "nfosu");
}

static void lists_name_devices_and_ports(void **state)
{
    (void)state;
    assert_true(openib_is_listed("mlx5_0, mlx5_1:2", "mlx5_0", 2));
    assert_true(openib_is_listed("mlx5_0, mlx5_1:2", "mlx5_1", 2));
    assert_false(openib_is_listed("mlx5_0, mlx5_1:2", "mlx5_1", 1));
    assert_false(openib_is_listed("mlx5_10", "mlx5_1", 1));
}

static void the_largest_receive_queue_counts(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        struct openib_queue queue;
    } good[] = {{"P,128,256,192,128:S,65536,1024,1008,64:S,2048,99", {65536, 1024}},
                {" x , 4096 , 64 ", {4096, 64}},
                {"S,1,1", {OPENIB_FRAME_MIN, OPENIB_RECEIVES_MIN}}};
    static const char *const bad[] = {"",          "S",         "S,4096",        "Q,4096,64",
                                      "S,0,64",    "S,4k,64",   "S,2097152,64",  "S,4096,64:",
                                      "S,4096,-1", "S,4096,,4", "S,4294971392,1"};
    struct openib_queue queue;
    for (size_t i = 0; i < opal_count_of(good); i++) {
        assert_int_equal(openib_queues_parse(good[i].text, strlen(good[i].text), &queue, NULL), 0);
        assert_memory_equal(&queue, &good[i].queue, sizeof queue);
    }
    for (size_t i = 0; i < opal_count_of(bad); i++)
        assert_int_equal(openib_queues_parse(bad[i], strlen(bad[i]), &queue, NULL),
                         WEFT_ERR_INVALID);
}

static void rdmacm_takes_only_sealed_notes(void **state)
{
    (void)state;
    const struct opal_key key = {{1}};
    struct rdmacm_note padded[2] = {{.terms = {1, 4096, 8}, .lane_count = 1}};
    struct rdmacm_note note;
    rdmacm_seal(padded, &key);
    assert_true(rdmacm_parse(padded, sizeof padded, &key, &note));
    assert_false(rdmacm_parse(padded, sizeof note - 1, &key, &note));
    assert_false(rdmacm_parse(padded, sizeof note, &(struct opal_key){{2}}, &note));
    padded->lane = 1;
    rdmacm_seal(padded, &key);
    assert_false(rdmacm_parse(padded, sizeof note, &key, &note));
}

static unsigned resizes;

int __wrap_ibv_resize_cq(struct ibv_cq *cq, int entries);
int __wrap_ibv_resize_cq(struct ibv_cq *cq, int entries)
{
    assert_true(entries > cq->cqe);
    cq->cqe = entries;
    resizes++;
    return 0;
}

static void the_cq_only_grows_and_stops_at_the_devices_limit(void **state)
{
    (void)state;
    enum { SHARED = 512, MOST = 32767, LANES = 1000 };
    struct ibv_cq cq = {.cqe = 1024};
    struct openib_rail rail = {.cq = &cq, .shared_count = SHARED, .port.limits.max_cqe = MOST};
    for (size_t lanes = 1; lanes <= LANES; lanes++) {
        assert_true(openib_rail_add_lane(&rail, OPENIB_SEND_DEPTH, 0));
        assert_in_range(cq.cqe, opal_min(SHARED + lanes * OPENIB_SEND_DEPTH, MOST), MOST);
        assert_true(SHARED + rail.capacity + lanes * OPENIB_SPARE_SLOTS <= (size_t)cq.cqe);
    }
    assert_true(rail.signal_from < rail.capacity);
    for (int lanes = 0; lanes < LANES; lanes++)
        openib_rail_remove_lane(&rail, OPENIB_SEND_DEPTH, 0);
    assert_true(openib_rail_add_lane(&rail, OPENIB_SEND_DEPTH, 0));
    assert_int_equal(resizes, 5);
    assert_false(openib_rail_add_lane(&rail, OPENIB_SEND_DEPTH, MOST));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lanes_join_ports_of_one_network),
        cmocka_unit_test(only_routable_links_leave_their_network),
        cmocka_unit_test(unlike_ports_do_not_meet),
        cmocka_unit_test(a_routable_v2_gid_is_best),
        cmocka_unit_test(the_fastest_and_nearest_ports_are_chosen),
        cmocka_unit_test(lists_name_devices_and_ports),
        cmocka_unit_test(the_largest_receive_queue_counts),
        cmocka_unit_test(rdmacm_takes_only_sealed_notes),
        cmocka_unit_test(the_cq_only_grows_and_stops_at_the_devices_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
