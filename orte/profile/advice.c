/* The known problems that a profile can show. */
#include <stdlib.h>

#include "orte/daemon/job.h"
#include "orte/profile/figures.h"

/* A rank is late from the first share of its run on, and worth advice from the second. */
static const double late_share = 0.02, very_late_share = 0.1;
enum { LATE_NS_MIN = 10 * 1000 * 1000, LONG_QUEUE = 1000 };

static int ascending(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* What a rank computes beyond the typical one of its job, as far as that one spends longer in MPI.
 * Unlike the peer that a call names, this also finds the rank behind a collective or a chain. */
static void find_late_ranks(struct orte_rank_figures *const *ranks, size_t count)
{
    uint64_t *inside = orte_new(2 * count, sizeof *inside), *outside = inside + count;
    for (size_t i = 0; i < count; i++) {
        inside[i] = ranks[i]->inside_ns;
        outside[i] = ranks[i]->length_ns - ranks[i]->inside_ns;
    }
    qsort(inside, count, sizeof *inside, ascending);
    qsort(outside, count, sizeof *outside, ascending);
    const uint64_t waits = inside[count / 2], computes = outside[(count - 1) / 2];
    for (size_t i = 0; i < count; i++) {
        struct orte_rank_figures *rank = ranks[i];
        const uint64_t own = rank->length_ns - rank->inside_ns;
        const uint64_t late =
            opal_min(own - opal_min(own, computes), waits - opal_min(waits, rank->inside_ns));
        if (late >= LATE_NS_MIN && (double)late >= late_share * (double)rank->length_ns)
            rank->late_ns = late;
    }
    free(inside);
}

static char *advise_on_lateness(const struct orte_figures *figures)
{
    const struct orte_rank_figures *latest = figures->ranks[0];
    size_t count = 0;
    for (size_t i = 0; i < figures->rank_count; i++) {
        const struct orte_rank_figures *rank = figures->ranks[i];
        count += (double)rank->late_ns > very_late_share * (double)rank->length_ns;
        latest = rank->late_ns > latest->late_ns ? rank : latest;
    }
    if (count == 0)
        return NULL;
    const struct orte_label label = orte_label(latest->job, latest->rank);
    if (count > 1)
        return orte_format("%zu ranks are late, most of all %s on %s, by %s. Spread the work more "
                           "evenly.",
                           count, label.text, orte_host_name(latest->host),
                           orte_duration(latest->late_ns).text);
    return orte_format("One rank is late: the others wait %s for %s on %s. Give it less work, or "
                       "see what else runs on its CPU.",
                       orte_duration(latest->late_ns).text, label.text,
                       orte_host_name(latest->host));
}

static bool is_tcp(const struct orte_link *link)
{
    return link->to && strcmp(link->transport->name, "tcp") == 0;
}

static char *advise_on_adapters(const struct orte_figures *figures)
{
    for (size_t i = 0; i < figures->link_count; i++) {
        const struct orte_link *link = &figures->links[i];
        if (is_tcp(link) && link->from->host != link->to->host && link->from->has_adapter &&
            link->to->has_adapter)
            return orte_format("%s and %s talk over TCP, while their RDMA adapters are idle. Run "
                               "weft_info --check there, and see that --mca btl allows them.",
                               orte_host_name(link->from->host), orte_host_name(link->to->host));
    }
    return NULL;
}

static char *advise_on_local_tcp(const struct orte_figures *figures)
{
    for (size_t i = 0; i < figures->link_count; i++) {
        const struct orte_link *link = &figures->links[i];
        if (is_tcp(link) && link->from->host == link->to->host && link->from != link->to)
            return orte_format("Ranks on %s talk over TCP, where shared memory is many times "
                               "faster. Add sm to --mca btl.",
                               orte_host_name(link->from->host));
    }
    return NULL;
}

/* The ranks of its job that can run nowhere but on this one's CPUs. */
static unsigned count_confined(const struct orte_figures *figures,
                               const struct orte_rank_figures *rank)
{
    unsigned count = 0;
    for (size_t i = 0; i < figures->rank_count; i++) {
        const struct orte_rank_figures *other = figures->ranks[i];
        bool is_confined = other->host == rank->host && other->job == rank->job;
        for (size_t word = 0; is_confined && word < OPAL_CPU_WORDS; word++)
            is_confined = (other->cpus[word] & ~rank->cpus[word]) == 0;
        count += is_confined;
    }
    return count;
}

static char *advise_on_cores(const struct orte_figures *figures)
{
    for (size_t i = 0; i < figures->rank_count; i++) {
        const struct orte_rank_figures *rank = figures->ranks[i];
        unsigned cpus = 0;
        for (size_t word = 0; word < OPAL_CPU_WORDS; word++)
            cpus += (unsigned)__builtin_popcountll(rank->cpus[word]);
        const unsigned ranks = cpus > 0 ? count_confined(figures, rank) : 0;
        if (ranks > cpus)
            return orte_format("%u ranks share %u CPU%s on %s, so they wait for their turns. Start "
                               "fewer there, or see --report-bindings.",
                               ranks, cpus, cpus > 1 ? "s" : "", orte_host_name(rank->host));
    }
    return NULL;
}

static char *advise_on_queues(const struct orte_figures *figures)
{
    const struct orte_rank_figures *worst = figures->ranks[0];
    for (size_t i = 0; i < figures->rank_count; i++)
        worst = figures->ranks[i]->longest_queue > worst->longest_queue ? figures->ranks[i] : worst;
    if (worst->longest_queue < LONG_QUEUE)
        return NULL;
    return orte_format("Up to %zu unexpected messages have waited at %s, and each costs memory and "
                       "a copy. Post receives earlier, or send fewer and longer messages.",
                       (size_t)worst->longest_queue, orte_label(worst->job, worst->rank).text);
}

void orte_profile_judge(struct orte_figures *figures)
{
    static char *(*const advisers[])(const struct orte_figures *) = {
        advise_on_lateness, advise_on_adapters, advise_on_local_tcp, advise_on_cores,
        advise_on_queues};
    for (size_t first = 0, end = 0; first < figures->rank_count; first = end) {
        while (end < figures->rank_count && figures->ranks[end]->job == figures->ranks[first]->job)
            end++;
        find_late_ranks(figures->ranks + first, end - first);
    }
    for (size_t i = 0; i < opal_count_of(advisers); i++) {
        char *sentence = advisers[i](figures);
        if (sentence)
            orte_words_add(&figures->advice, sentence);
    }
}
