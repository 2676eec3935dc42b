/* The choices that btl/openib makes before it touches a device, among them those for hardware that
 * the guest lacks: ports, GIDs, P_Keys, routes, receive queues and completion queues. */
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "mca/btl/openib/module.h"
#include "mca/btl/openib/qp.h"
#include "mca/btl/openib/rdmacm_protocol.h"
#include "mca/btl/openib/ring_entry.h"

static struct openib_port port_at(enum openib_link link, const char *text)
{
    struct opal_ip ip;
    assert_true(opal_ip_parse(text, strlen(text), &ip));
    return (struct openib_port){.gid = ip.address,
                                .prefix = (uint8_t)ip.prefix,
                                .pkey = UINT16_MAX,
                                .link = link,
                                .mtu = IBV_MTU_1024};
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

static unsigned qps_between(struct openib_address a, struct openib_address b)
{
    const struct openib_route there = openib_best_route(&a, &b);
    const struct openib_route back = openib_best_route(&b, &a);
    assert_int_equal(there.count, back.count);
    assert_memory_equal(there.ours, back.theirs, there.count);
    assert_memory_equal(there.theirs, back.ours, there.count);
    return there.count;
}

static void qps_join_ports_of_one_network(void **state)
{
    (void)state;
    const struct openib_address a = address_of(OPENIB_ROCE_V2, "10.0.0.1/24", "10.0.1.1/24");
    const struct openib_address b = address_of(OPENIB_ROCE_V2, "10.0.1.2/24", "10.0.0.2/24");
    assert_int_equal(qps_between(a, b), 2);
    const struct openib_route route = openib_best_route(&a, &b);
    assert_int_not_equal(route.ours[0], route.theirs[0]);
    assert_int_equal(qps_between(a, address_of(OPENIB_ROCE_V2, "10.0.1.3/24", NULL)), 1);
    assert_int_equal(qps_between(address_of(OPENIB_INFINIBAND, "fe80::1/64", "fe80::2/64"),
                                 address_of(OPENIB_INFINIBAND, "fe80::3/64", "fe80::4/64")),
                     2);
}

static void only_routable_links_leave_their_network(void **state)
{
    (void)state;
    for (enum openib_link link = OPENIB_INFINIBAND; link <= OPENIB_IWARP; link++)
        assert_int_equal(qps_between(address_of(link, "fd00:1::1/64", "fd00:2::1/64"),
                                     address_of(link, "fd00:3::1/64", "fd00:4::1/64")),
                         link == OPENIB_ROCE_V2 || link == OPENIB_IWARP);
}

static void unlike_ports_do_not_meet(void **state)
{
    (void)state;
    const struct openib_address a = address_of(OPENIB_ROCE_V2, "10.0.0.1/24", NULL);
    assert_int_equal(qps_between(a, address_of(OPENIB_ROCE_V1, "10.0.0.2/24", NULL)), 0);
    assert_int_equal(qps_between(a, address_of(OPENIB_ROCE_V2, "fd00::2/64", NULL)), 0);
    struct openib_address b = address_of(OPENIB_ROCE_V2, "10.0.0.2/24", NULL);
    b.manager = OPENIB_RDMACM;
    assert_int_equal(qps_between(a, b), 0);
}

static void routes_take_only_pairs_that_work(void **state)
{
    (void)state;
    const struct openib_address a = address_of(OPENIB_INFINIBAND, "fe80::1/64", "fe80::2/64");
    struct openib_address b = address_of(OPENIB_INFINIBAND, "fe80::3/64", "fe80::4/64");
    const openib_pairs crosswise = openib_pair(0, 1) | openib_pair(1, 0);
    const openib_pairs first_is_dead = openib_pair(1, 0) | openib_pair(1, 1);
    assert_int_equal(openib_route_pairs(openib_route_over(&a, &b, crosswise)), crosswise);
    assert_false(openib_route_falls_short(&a, &b, openib_route_over(&a, &b, crosswise)));
    assert_int_equal(openib_route_pairs(openib_route_over(&a, &b, first_is_dead)),
                     openib_pair(1, 0));
    assert_true(openib_route_falls_short(&a, &b, openib_route_over(&a, &b, first_is_dead)));
    assert_int_equal(openib_route_over(&a, &b, 0).count, 0);

    b.ports[1].is_spare = true;
    assert_int_equal(openib_route_pairs(openib_best_route(&a, &b)), openib_pair(0, 0));
    assert_int_equal(openib_route_pairs(openib_route_over(&a, &b, crosswise)), openib_pair(1, 0));
    const struct openib_route by_spare = openib_route_over(&a, &b, openib_pair(0, 1));
    assert_int_equal(by_spare.count, 1);
    assert_true(openib_route_falls_short(&a, &b, by_spare));
}

static void a_full_membership_comes_first(void **state)
{
    (void)state;
    static const uint16_t table[] = {0x8000, 0x7fff, 0x0002, 0x8001, 0x8002, 0xffff};
    assert_int_equal(openib_choose_pkey(table, 6, 0), 3);
    assert_int_equal(openib_choose_pkey(table, 6, 2), 4);
    assert_int_equal(openib_choose_pkey(table, 3, 0), 1);
    assert_int_equal(openib_choose_pkey(table, 6, 3), -1);

    struct openib_address a = address_of(OPENIB_INFINIBAND, "fe80::1/64", NULL);
    struct openib_address b = address_of(OPENIB_INFINIBAND, "fe80::2/64", NULL);
    a.ports[0].pkey = 0x7fff;
    assert_int_equal(qps_between(a, b), 1);
    b.ports[0].pkey = 0x7fff;
    assert_int_equal(qps_between(a, b), 0);
    b.ports[0].pkey = 0x8001;
    assert_int_equal(qps_between(a, b), 0);
}

static void silence_is_remembered_until_an_answer_or_for_a_while(void **state)
{
    (void)state;
    const uint64_t later = (OPENIB_SILENCE_SECONDS + 1) * UINT64_C(1000000000);
    const struct openib_port dead = port_at(OPENIB_ROCE_V2, "10.0.0.2");
    const struct openib_port live = port_at(OPENIB_ROCE_V2, "10.0.0.3");
    struct openib_silence silence = {0};
    assert_false(openib_expects_silence(&silence, &dead, 1));
    openib_note_silence(&silence, &dead, 1);
    assert_true(openib_expects_silence(&silence, &live, 2));
    assert_false(openib_expects_silence(&silence, &dead, later));
    openib_note_answer(&silence, &live);
    assert_false(openib_expects_silence(&silence, &live, 2));
    assert_true(openib_expects_silence(&silence, &dead, 2));
    openib_note_answer(&silence, &dead);
    assert_false(openib_expects_silence(&silence, &dead, 2));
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

/* Returns the first letters of the chosen ports, best first, in capitals for spare ones. */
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
            chosen[strlen(chosen)] =
                (char)(survey.ports[i].address.is_spare ? toupper(survey.ports[i].name[0])
                                                        : survey.ports[i].name[0]);
    return chosen;
}

static void the_fastest_and_nearest_ports_are_chosen(void **state)
{
    (void)state;
    assert_string_equal(choose(OPENIB_RAILS_MAX, false), "nFo");
    assert_string_equal(choose(1, false), "nFO");
    assert_string_equal(choose(OPENIB_RAILS_MAX, true), "nfos");
    assert_string_equal(choose(OPENIB_RAILS_MAX + 1, true), "nfos");
}

static void lists_name_devices_and_ports(void **state)
{
    (void)state;
    assert_true(openib_is_listed("mlx5_0, mlx5_1:2", "mlx5_0", 2));
    assert_true(openib_is_listed("mlx5_0, mlx5_1:2", "mlx5_1", 2));
    assert_false(openib_is_listed("mlx5_0, mlx5_1:2", "mlx5_1", 1));
    assert_false(openib_is_listed("mlx5_10", "mlx5_1", 1));
}

static void a_hosts_ranks_take_turns_at_its_rails(void **state)
{
    (void)state;
    struct openib_address a = address_of(OPENIB_ROCE_V2, "10.0.0.1/24", "10.0.1.1/24");
    struct openib_address b = address_of(OPENIB_ROCE_V2, "10.0.0.2/24", "10.0.1.2/24");
    for (unsigned turn = 0; turn < OPENIB_TURNS; turn++) {
        a.turn = turn & 0xf;
        b.turn = turn / 2 & 0xf;
        assert_int_equal(qps_between(a, b), 2);
        assert_int_equal(openib_best_route(&a, &b).ours[0], turn % 2);
    }
    assert_int_equal(openib_improvements(&a, &b, openib_best_route(&a, &b)), 0);
    assert_int_equal(openib_improvements(&a, &b, openib_route_over(&a, &b, openib_pair(1, 1))),
                     openib_pair(0, 0));
}

/* Bytes that are zero need not land. Some entries are all ones, for the largest sums. */
static void a_ring_entry_has_landed_with_its_last_byte_in_any_order(void **state)
{
    (void)state;
    enum { BYTES = OPENIB_ENTRY_UNITS * OPENIB_UNIT };
    static _Alignas(OPENIB_UNIT) uint8_t sent[BYTES], ring[BYTES];
    struct openib_header *entry = (void *)sent;
    unsigned short seed[3] = {1};
    for (size_t round = 0; round < 4 * (OPENIB_ENTRY_BODY_MAX + 1); round++) {
        const size_t length = round / 4;
        const uint32_t units = openib_entry_units(length);
        size_t order[BYTES], count = 0;
        for (size_t i = 0; i < BYTES; i++)
            sent[i] = round % 4 < 2 ? (uint8_t)nrand48(seed) : round % 4 == 2 ? 0xff : 0;
        entry->envelope.head = btl_head(1, length);
        entry->check = openib_entry_check(entry, units);
        assert_int_equal(entry->check, openib_plain_check(entry, units));
        for (size_t i = 0; i < (size_t)units * OPENIB_UNIT; i++)
            if (sent[i])
                order[count++] = i;
        while (count > 0) {
            assert_false(openib_entry_has_landed((void *)ring));
            size_t *next = &order[(size_t)nrand48(seed) % count];
            ring[*next] = sent[*next];
            *next = order[--count];
        }
        assert_true(openib_entry_has_landed((void *)ring));
        openib_entry_clear((void *)ring, units);
    }
}

static void receive_queues_are_read_as_open_mpi_does(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        struct openib_queues queues;
    } good[] = {
        {"P,128,256,192,128:S,65536,1024,1008,64:S,2048,96",
         {3, {{false, 128, 256, 128}, {true, 2048, 96, 12}, {true, 65536, 1024, 64}}}},
        {" x , 4096 , 64 , 48 ", {1, {{true, 4096, 64, 12}}}},
        {"P,1,16:S,1,8", {1, {{false, OPENIB_FRAME_MIN, 16, 4}}}},
        {"P,600,4:P,500,4:P,700,4:P,400,4:P,900,4:P,800,4:P,300,4",
         {4, {{false, 300, 4, 1}, {false, 400, 4, 1}, {false, 500, 4, 1}, {false, 900, 4, 1}}}}};
    static const char *const bad[] = {"",          "S",         "S,4096",        "Q,4096,64",
                                      "S,0,64",    "S,4k,64",   "S,2097152,64",  "S,4096,64:",
                                      "S,4096,-1", "S,4096,,4", "S,4294971392,1"};
    struct openib_queues queues;
    for (size_t i = 0; i < opal_count_of(good); i++) {
        assert_int_equal(openib_queues_parse(good[i].text, strlen(good[i].text), &queues, NULL), 0);
        assert_int_equal(queues.count, good[i].queues.count);
        for (unsigned j = 0; j < queues.count; j++) {
            const struct openib_queue *found = &queues.all[j], *wanted = &good[i].queues.all[j];
            assert_true(found->is_shared == wanted->is_shared && found->size == wanted->size &&
                        found->count == wanted->count && found->window == wanted->window);
        }
    }
    for (size_t i = 0; i < opal_count_of(bad); i++)
        assert_int_equal(openib_queues_parse(bad[i], strlen(bad[i]), &queues, NULL),
                         WEFT_ERR_INVALID);
}

static void rdmacm_takes_only_sealed_messages(void **state)
{
    (void)state;
    const struct opal_key key = {{1}};
    struct rdmacm_message padded[2] = {
        {.id = 1, .queue = {4096, 8}, .queue_count = 1, .qp_count = 1}};
    struct rdmacm_message message;
    rdmacm_seal(padded, &key);
    assert_true(rdmacm_parse(padded, sizeof padded, &key, &message));
    assert_false(rdmacm_parse(padded, sizeof message - 1, &key, &message));
    assert_false(rdmacm_parse(padded, sizeof message, &(struct opal_key){{2}}, &message));
    padded->qp = 1;
    rdmacm_seal(padded, &key);
    assert_false(rdmacm_parse(padded, sizeof message, &key, &message));
}

static int largest_cq; /* that there is memory for */
static unsigned cq_count;

struct ibv_cq *__wrap_ibv_create_cq(struct ibv_context *context, int entries, void *owner,
                                    struct ibv_comp_channel *channel, int vector);
struct ibv_cq *__wrap_ibv_create_cq(struct ibv_context *context, int entries, void *owner,
                                    struct ibv_comp_channel *channel, int vector)
{
    (void)context, (void)owner, (void)channel, (void)vector;
    errno = ENOMEM;
    struct ibv_cq *cq = entries <= largest_cq ? calloc(1, sizeof *cq) : NULL;
    if (cq) {
        cq->cqe = entries;
        cq_count++;
    }
    return cq;
}

int __wrap_ibv_destroy_cq(struct ibv_cq *cq);
int __wrap_ibv_destroy_cq(struct ibv_cq *cq)
{
    free(cq);
    cq_count--;
    return 0;
}

static void completion_queues_follow_the_connections(void **state)
{
    (void)state;
    enum { SHARED = 512, DEPTH = OPENIB_SEND_DEPTH, MOST = 1 << 22, QPS = 2700 };
    struct openib_rail rail = {.shared_count = SHARED, .port.limits.max_cqe = MOST};
    largest_cq = MOST;
    struct openib_cq *first = openib_cq_reserve(&rail, DEPTH);
    assert_int_equal(first->handle->cqe, SHARED + 8 * DEPTH);
    for (int qps = 1; qps < QPS; qps++)
        assert_non_null(openib_cq_reserve(&rail, DEPTH));
    assert_int_equal(cq_count, 5);
    size_t reserved = 0;
    for (struct openib_cq *cq = first; cq; cq = openib_cq_at(&cq->next))
        reserved += (size_t)cq->handle->cqe - SHARED - cq->room;
    assert_int_equal(reserved, QPS * DEPTH);
    first->room += DEPTH;
    assert_ptr_equal(openib_cq_reserve(&rail, DEPTH), first);
    openib_cq_destroy_all(&rail);
    assert_int_equal(cq_count, 0);

    rail.cqs = NULL;
    largest_cq = SHARED + DEPTH;
    assert_non_null(openib_cq_reserve(&rail, DEPTH));
    assert_null(openib_cq_reserve(&rail, DEPTH + 1));
    assert_int_equal(errno, ENOMEM);
    openib_cq_destroy_all(&rail);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qps_join_ports_of_one_network),
        cmocka_unit_test(only_routable_links_leave_their_network),
        cmocka_unit_test(unlike_ports_do_not_meet),
        cmocka_unit_test(routes_take_only_pairs_that_work),
        cmocka_unit_test(a_full_membership_comes_first),
        cmocka_unit_test(silence_is_remembered_until_an_answer_or_for_a_while),
        cmocka_unit_test(a_routable_v2_gid_is_best),
        cmocka_unit_test(the_fastest_and_nearest_ports_are_chosen),
        cmocka_unit_test(lists_name_devices_and_ports),
        cmocka_unit_test(a_hosts_ranks_take_turns_at_its_rails),
        cmocka_unit_test(a_ring_entry_has_landed_with_its_last_byte_in_any_order),
        cmocka_unit_test(receive_queues_are_read_as_open_mpi_does),
        cmocka_unit_test(rdmacm_takes_only_sealed_messages),
        cmocka_unit_test(completion_queues_follow_the_connections)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
