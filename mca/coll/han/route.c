/* Exchanges in which only the two ends of an edge know its length.
 *
 * On each host, one member is the agent for a destination: that whose index is the destination's,
 * modulo the host's size. The records go to their agents, and each agent sends a destination one
 * bundle. A member knows from its own edges which hosts have a bundle for it and how long that can
 * be, so hosts without an edge between them exchange nothing. */
#include "mca/coll/han/han.h"

enum { HOSTS_PER_ROUND = 32 };

struct routing {
    struct han han;
    struct coll_args args;
    struct pml_place own;
    int members;         /* of this host */
    int served_per_host; /* the most destinations that an agent has on one host */
    struct coll_rest *rest;

    /* By member of this host. */
    struct opal_buffer *to_agents, *from_members;
    uint64_t *lengths;          /* sent, and then received */
    struct opal_buffer arrived; /* all of `from_members` */

    struct opal_buffer *to_served; /* see bundle_for */
    struct opal_buffer *from_hosts;
};

/* Bundles are filled in two passes. The first adds up their lengths, which are 0 to begin with. */
static struct opal_buffer *new_bundles(struct coll_plan *plan, size_t count)
{
    struct opal_buffer *bundles = coll_plan_scratch(plan, count * sizeof *bundles);
    return bundles ? memset(bundles, 0, count * sizeof *bundles) : NULL;
}

/* Gives the bundles their memory, each with `extra` bytes more unless it is empty. */
static struct opal_buffer allot(struct coll_plan *plan, struct opal_buffer *bundles, size_t count,
                                size_t extra)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        bundles[i].bytes += bundles[i].bytes ? extra : 0;
        if (__builtin_add_overflow(total, bundles[i].bytes, &total))
            total = SIZE_MAX;
    }
    char *memory = coll_plan_scratch(plan, total), *at = memory;
    for (size_t i = 0; memory && i < count; at += bundles[i++].bytes)
        bundles[i].base = at;
    return opal_buffer_of_bytes(memory, total);
}

static void empty_bundles(struct opal_buffer *bundles, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bundles[i].bytes = 0;
}

static char *end_of(const struct opal_buffer *bundle)
{
    return (char *)bundle->base + bundle->bytes;
}

static struct coll_edges edges_of(const struct coll_plan *plan, const struct routing *routing,
                                  bool is_out)
{
    return coll_edges_of(&routing->args, plan->team->rank, plan->team->size, is_out);
}

/* Takes the first record from the edge's peer, which in an alltoall is the bundle's first. One that
 * has been taken names another destination. */
static void take_record(struct coll_plan *plan, struct routing *routing, struct coll_edge edge)
{
    struct opal_buffer *bundle =
        &routing->from_hosts[pml_layout_place(routing->han.layout, edge.peer).host];
    const char *end = end_of(bundle);
    struct coll_record record;
    char *at = bundle->base;
    for (; coll_record_read(at, end, plan->size, &record); at += coll_record_size(record.length)) {
        if (record.from != edge.peer || record.to != plan->rank)
            continue;
        coll_record_deliver(plan, at, edge, &routing->args, &routing->rest);
        record.to = coll_wrap(record.to + 1, plan->size);
        memcpy(at, &record, sizeof record);
        const size_t size = coll_record_size(record.length);
        if (at == bundle->base)
            *bundle = opal_buffer_of_bytes(at + size, bundle->bytes - size);
        return;
    }
}

static void deliver(struct coll_plan *plan, void *state)
{
    struct routing *routing = state;
    const struct coll_edges edges = edges_of(plan, routing, false);
    for (int i = 0; i < edges.count; i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        if (edge.peer >= 0)
            take_record(plan, routing, edge);
    }
    coll_plan_rest(plan, routing->rest);
}

static void exchange_bundles(struct coll_plan *plan, const struct coll_args *args,
                             const void *state, size_t round)
{
    (void)args;
    const struct routing *routing = state;
    const struct pml_layout *layout = routing->han.layout;
    const struct pml_place own = routing->own;
    const int first = (int)round * HOSTS_PER_ROUND, hosts = layout->host_count;
    for (int distance = first; distance < hosts && distance < first + HOSTS_PER_ROUND; distance++) {
        const int to = coll_wrap(own.host + distance, hosts);
        const int from = coll_wrap(own.host - distance, hosts);
        const struct opal_buffer *out =
            &routing->to_served[(size_t)to * (size_t)routing->served_per_host];
        if (distance == 0) {
            coll_plan_copy(plan, routing->from_hosts[from], *out);
            continue;
        }
        for (int i = 0; i < routing->served_per_host; i++)
            if (out[i].bytes > 0)
                coll_plan_send(plan, out[i],
                               coll_member_at(layout, (struct pml_place){
                                                          to, own.index + i * routing->members}));
        const struct pml_place agent = {from, own.index % coll_host_size(layout, from)};
        if (routing->from_hosts[from].bytes > 0)
            coll_plan_recv(plan, routing->from_hosts[from], coll_member_at(layout, agent));
    }
}

static struct opal_buffer *bundle_for(const struct routing *routing, int destination)
{
    const struct pml_place place = pml_layout_place(routing->han.layout, destination);
    return &routing->to_served[(size_t)place.host * (size_t)routing->served_per_host +
                               (size_t)(place.index / routing->members)];
}

/* A record that is none ends each bundle, since one can be shorter than its receiver allows for. */
static bool sort_records(struct coll_plan *plan, struct routing *routing)
{
    static const struct coll_record last = {.from = -1};
    const size_t count = (size_t)routing->han.layout->host_count * (size_t)routing->served_per_host;
    const char *start = routing->arrived.base, *end = end_of(&routing->arrived);
    struct coll_record record;
    if (!(routing->to_served = new_bundles(plan, count)))
        return false;
    for (const char *at = start; coll_record_read(at, end, plan->size, &record);
         at += coll_record_size(record.length))
        bundle_for(routing, record.to)->bytes += coll_record_size(record.length);
    if (!allot(plan, routing->to_served, count, sizeof last).base)
        return false;
    empty_bundles(routing->to_served, count);
    for (const char *at = start; coll_record_read(at, end, plan->size, &record);
         at += coll_record_size(record.length)) {
        struct opal_buffer *bundle = bundle_for(routing, record.to);
        opal_copy(end_of(bundle), at, coll_record_size(record.length));
        bundle->bytes += coll_record_size(record.length);
    }
    for (struct opal_buffer *bundle = routing->to_served; bundle < routing->to_served + count;
         bundle++)
        if (bundle->bytes > 0) {
            memcpy(end_of(bundle), &last, sizeof last);
            bundle->bytes += sizeof last;
        }
    return true;
}

static bool expect_bundles(struct coll_plan *plan, struct routing *routing)
{
    const struct pml_layout *layout = routing->han.layout;
    const struct coll_edges edges = edges_of(plan, routing, false);
    struct opal_buffer *bundles = routing->from_hosts =
        new_bundles(plan, (size_t)layout->host_count);
    for (int i = 0; bundles && i < edges.count; i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        if (edge.peer >= 0)
            bundles[pml_layout_place(layout, edge.peer).host].bytes +=
                coll_record_size(opal_min(edge.block.bytes, COLL_BUNDLED_MAX));
    }
    if (!bundles ||
        !allot(plan, bundles, (size_t)layout->host_count, sizeof(struct coll_record)).base)
        return false;
    /* In case none comes. */
    for (int host = 0; host < layout->host_count; host++)
        if (bundles[host].bytes > 0)
            memset(bundles[host].base, 0xff, sizeof(struct coll_record));
    return true;
}

static void cross_network(struct coll_plan *plan, void *state)
{
    struct routing *routing = state;
    if (!sort_records(plan, routing) || !expect_bundles(plan, routing))
        return;
    coll_plan_loop(plan, &(struct coll_args){.kind = COLL_BARRIER},
                   ((size_t)routing->han.layout->host_count - 1) / HOSTS_PER_ROUND + 1,
                   exchange_bundles, routing, sizeof *routing);
    coll_plan_later(plan, deliver, routing);
}

static void hand_to_agents(struct coll_plan *plan, void *state)
{
    struct routing *routing = state;
    const size_t members = (size_t)routing->members;
    if (!(routing->from_members = new_bundles(plan, members)))
        return;
    for (size_t i = 0; i < members; i++)
        routing->from_members[i].bytes = routing->lengths[members + i];
    routing->arrived = allot(plan, routing->from_members, members, 0);
    if (!routing->arrived.base)
        return;
    han_on_host(&routing->han, plan,
                &(struct coll_args){.kind = COLL_ALLTOALLV,
                                    .send.blocks = routing->to_agents,
                                    .recv.blocks = routing->from_members});
    coll_plan_on_team(plan);
    coll_plan_later(plan, cross_network, routing);
}

static struct opal_buffer *bundle_to_agent(const struct routing *routing, int destination)
{
    return &routing->to_agents[pml_layout_place(routing->han.layout, destination).index %
                               routing->members];
}

static bool write_records(struct coll_plan *plan, struct routing *routing)
{
    const size_t members = (size_t)routing->members;
    const struct coll_edges edges = edges_of(plan, routing, true);
    if (!(routing->to_agents = new_bundles(plan, members)))
        return false;
    for (int i = 0; i < edges.count; i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        if (edge.peer >= 0)
            bundle_to_agent(routing, edge.peer)->bytes += coll_record_size(edge.block.bytes);
    }
    if (!allot(plan, routing->to_agents, members, 0).base)
        return false;
    empty_bundles(routing->to_agents, members);
    for (int i = 0; i < edges.count; i++) {
        const struct coll_edge edge = coll_edge_at(&edges, i);
        if (edge.peer < 0)
            continue;
        struct opal_buffer *bundle = bundle_to_agent(routing, edge.peer);
        coll_record_write(end_of(bundle), plan->rank, edge);
        bundle->bytes += coll_record_size(edge.block.bytes);
        if (edge.block.bytes > COLL_BUNDLED_MAX)
            coll_rest_add(plan, &routing->rest, &routing->args, true, edge);
    }
    return true;
}

static void begin(struct coll_plan *plan, void *state)
{
    struct routing *routing = state;
    const size_t members = (size_t)routing->members;
    routing->rest = NULL;
    uint64_t *lengths = routing->lengths = coll_plan_scratch(plan, 2 * members * sizeof *lengths);
    if (!lengths || !write_records(plan, routing))
        return;
    for (size_t i = 0; i < members; i++) {
        lengths[i] = routing->to_agents[i].bytes;
        lengths[members + i] = 0;
    }
    han_on_host(&routing->han, plan,
                &(struct coll_args){.kind = COLL_ALLTOALL,
                                    .send = coll_row(lengths, sizeof *lengths),
                                    .recv = coll_row(lengths + members, sizeof *lengths)});
    coll_plan_later(plan, hand_to_agents, routing);
}

static int largest_host(const struct pml_layout *layout)
{
    int largest = coll_host_size(layout, 0);
    for (int host = 1; layout->form == PML_LAYOUT_TABLE && host < layout->host_count; host++)
        if (coll_host_size(layout, host) > largest)
            largest = coll_host_size(layout, host);
    return largest;
}

bool han_route(const struct han *han, struct coll_plan *plan, const struct coll_args *args)
{
    /* Long blocks in place would need a copy that only a swap of pairs can keep small. */
    if ((args->kind == COLL_ALLTOALLV && args->in_place) ||
        (args->kind == COLL_NEIGHBOR && args->neighbors->mean_degree < han_degree_min))
        return false;
    struct routing *routing = coll_plan_scratch(plan, sizeof *routing);
    if (!routing)
        return true;
    const struct pml_place own = han_own_place(han, plan);
    const int members = coll_host_size(han->layout, own.host);
    *routing = (struct routing){.han = *han,
                                .args = *args,
                                .own = own,
                                .members = members,
                                .served_per_host = (largest_host(han->layout) - 1) / members + 1};
    coll_plan_keep(plan, &routing->args);
    coll_plan_later(plan, begin, routing);
    return true;
}
