/* Adds up what the ranks report. One that uses MPI several times reports each use. */
#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "mca/base/catalog.h"
#include "mca/base/globals.h"
#include "opal/job/job.h"
#include "orte/profile/figures.h"
#include "orte/profile/profile.h"

/* Its record in jobs.c goes when it ends. */
struct job {
    struct job *next; /* by id */
    uint32_t id, rank_count;
    uint64_t world;
    struct orte_rank_figures ranks[];
};

static struct orte_figures figures;
static struct job *jobs;
static void *site_tree;
static struct orte_bytes sites, links, targets, timelines; /* arrays; `targets` goes with `links` */
static size_t kept_events;

static struct orte_rank_figures *figures_of(const struct orte_head_job *given, uint32_t rank)
{
    struct job **at = &jobs;
    while (*at && (*at)->id < given->id)
        at = &(*at)->next;
    if (!*at || (*at)->id != given->id) {
        struct job *job = orte_new(1, sizeof *job + given->rank_count * sizeof *job->ranks);
        *job = (struct job){*at, given->id, given->rank_count, given->world};
        for (uint32_t i = 0; i < job->rank_count; i++)
            job->ranks[i] =
                (struct orte_rank_figures){.job = job->id, .rank = i, .host = given->ranks[i].host};
        *at = job;
    }
    return &(*at)->ranks[rank];
}

static int compare_numbers(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

static int compare_texts(const char *left, const char *right)
{
    return strcmp(left ? left : "", right ? right : "");
}

static int by_name(const void *a, const void *b)
{
    const struct orte_site *left = a, *right = b;
    int order = compare_texts(left->call, right->call);
    order = order ? order : compare_texts(left->place, right->place);
    return order ? order : compare_texts(left->comm, right->comm);
}

static int by_code(const void *a, const void *b)
{
    const struct orte_site *left = a, *right = b;
    int order = strcmp(left->code.file, right->code.file);
    order = order ? order : compare_numbers(left->code.offset, right->code.offset);
    return order ? order : by_name(a, b);
}

static void add_to_site(struct orte_site *site, const struct orte_site *more)
{
    site->count += more->count;
    site->bytes += more->bytes;
    site->ns += more->ns;
}

static struct orte_site *add_site(const struct orte_site *told)
{
    struct orte_site *const *node = tfind(told, &site_tree, by_code);
    if (node) {
        add_to_site(*node, told);
        return *node;
    }
    struct orte_site *site = memcpy(orte_new(1, sizeof *site), told, sizeof *site);
    site->call = orte_format("%s", told->call);
    site->comm = orte_format("%s", told->comm);
    site->code.file = orte_format("%s", told->code.file);
    orte_must(tsearch(site, &site_tree, by_code));
    return site;
}

static void add_timeline(struct orte_timeline timeline, struct orte_reader *body)
{
    /* Each spawned job and each session comes with a full share. */
    const bool is_further = timeline.rank->has_reported || timeline.rank->job != ORTE_FIRST_JOB;
    if (is_further && kept_events > (size_t)mca_globals.trace_events) {
        figures.dropped_events += timeline.count;
    } else if (timeline.count > 0) {
        timeline.events = orte_new(timeline.count, sizeof *timeline.events);
        orte_take(body, timeline.events, timeline.count * sizeof *timeline.events);
        kept_events += timeline.count;
        orte_put(&timelines, &timeline, sizeof timeline);
        return;
    }
    free(timeline.sites);
}

void orte_profile_add(struct orte_head_job *job, uint32_t number, struct orte_reader *body)
{
    struct opal_profile told;
    orte_take(body, &told, sizeof told);
    const size_t records = told.site_count * sizeof(struct opal_profile_site) +
                           told.event_count * sizeof(struct opal_profile_event);
    body->damaged |= records >= body->left || body->at[body->left - 1] != '\0';
    if (body->damaged)
        return;
    const char *strings = body->at + records;
    const size_t length = body->left - records;
    struct orte_site **named = orte_new(told.site_count, sizeof(struct orte_site *));
    for (uint32_t i = 0; i < told.site_count; i++) {
        struct opal_profile_site site;
        orte_take(body, &site, sizeof site);
        if (site.count > 0 && site.call < length && site.file < length && site.comm < length)
            named[i] = add_site(&(struct orte_site){strings + site.call,
                                                    NULL,
                                                    strings + site.comm,
                                                    site.count,
                                                    site.bytes,
                                                    site.ns,
                                                    {strings + site.file, site.offset}});
    }
    struct orte_rank_figures *rank = figures_of(job, number);
    add_timeline(
        (struct orte_timeline){rank, told.began_ns, told.event_count, NULL, told.site_count, named},
        body);
    rank->has_reported = true;
    rank->has_adapter = told.has_adapter;
    rank->length_ns += told.length_ns;
    rank->inside_ns += opal_min(told.inside_ns, told.length_ns);
    rank->unexpected += told.unexpected;
    rank->longest_queue = opal_max(rank->longest_queue, told.longest_queue);
    memcpy(rank->cpus, told.cpus, sizeof rank->cpus);
    for (size_t bin = 0; bin < OPAL_SIZE_BINS; bin++)
        figures.sizes[bin] += told.sizes[bin];
}

static struct orte_transport *transport_named(const char *name, size_t size)
{
    struct orte_transport *transport = figures.transports;
    while (*transport->name && strncmp(transport->name, name, size) != 0 &&
           transport + 1 < figures.transports + ORTE_TRANSPORTS_MAX)
        transport++;
    figures.transport_count += !*transport->name;
    snprintf(transport->name, sizeof transport->name, "%.*s", (int)size, *name ? name : "?");
    return transport;
}

void orte_profile_add_traffic(struct orte_head_job *job, uint32_t rank, struct orte_reader *body)
{
    for (struct opal_job_traffic peer; body->left >= sizeof peer;) {
        orte_take(body, &peer, sizeof peer);
        const struct orte_link link = {.from = figures_of(job, rank),
                                       .transport =
                                           transport_named(peer.transport, sizeof peer.transport),
                                       .bytes = peer.bytes};
        link.transport->bytes += peer.bytes;
        link.transport->links++;
        orte_put(&links, &link, sizeof link);
        orte_put(&targets, &(struct opal_name){peer.world, peer.rank, 0}, sizeof(struct opal_name));
    }
}

/* The end */

static void list_ranks(void)
{
    struct orte_bytes list = {0};
    for (struct job *job = jobs; job; job = job->next) {
        for (struct orte_rank_figures *rank = job->ranks; rank < job->ranks + job->rank_count;
             rank++) {
            figures.silent_ranks += !rank->has_reported;
            if (!rank->has_reported)
                continue;
            rank->row = figures.rank_count++;
            orte_put(&list, &rank, sizeof(struct orte_rank_figures *));
            figures.longest_ns = opal_max(figures.longest_ns, rank->length_ns);
            figures.total_ns += rank->length_ns;
            figures.inside_ns += rank->inside_ns;
        }
    }
    figures.ranks = (void *)list.data;
}

static int compare_ranks(const struct orte_rank_figures *left,
                         const struct orte_rank_figures *right)
{
    if (!left || !right)
        return !left - !right;
    const int order = compare_numbers(left->job, right->job);
    return order ? order : compare_numbers(left->rank, right->rank);
}

static int by_ends(const void *a, const void *b)
{
    const struct orte_link *left = a, *right = b;
    const int order = compare_ranks(left->from, right->from);
    return order ? order : compare_ranks(left->to, right->to);
}

static void list_links(void)
{
    const struct opal_name *names = (const void *)targets.data;
    figures.links = (void *)links.data;
    figures.link_count = links.length / sizeof *figures.links;
    for (size_t i = 0; i < figures.link_count; i++)
        for (const struct job *job = jobs; job && !figures.links[i].to; job = job->next)
            if (job->world == names[i].world && names[i].rank < job->rank_count)
                figures.links[i].to = &job->ranks[names[i].rank];
    if (figures.link_count > 0)
        qsort(figures.links, figures.link_count, sizeof *figures.links, by_ends);
}

static void list_site(const void *node, VISIT visit, int depth)
{
    (void)depth;
    if (visit == postorder || visit == leaf)
        orte_put(&sites, node, sizeof(struct orte_site *));
}

static int longest_first(const void *a, const void *b)
{
    const int order =
        compare_numbers(((const struct orte_site *)b)->ns, ((const struct orte_site *)a)->ns);
    return order ? order : by_name(a, b);
}

/* Sums those with the same names, and gives how many are left. */
static size_t merge_sites(struct orte_site *list, size_t count)
{
    size_t kept = 0;
    qsort(list, count, sizeof *list, by_name);
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && by_name(&list[kept - 1], &list[i]) == 0)
            add_to_site(&list[kept - 1], &list[i]);
        else
            list[kept++] = list[i];
    }
    qsort(list, kept, sizeof *list, longest_first);
    return kept;
}

static void list_sites(void)
{
    twalk(site_tree, list_site);
    struct orte_site **all = (void *)sites.data;
    const size_t count = sites.length / sizeof(struct orte_site *);
    struct opal_place *places = orte_new(count, sizeof *places);
    char **names = orte_new(count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        places[i] = all[i]->code;
    opal_stack_open(mca_component_directory());
    opal_name_places(places, count, names);
    figures.sites = orte_new(count, sizeof *figures.sites);
    figures.calls = orte_new(count, sizeof *figures.calls);
    for (size_t i = 0; i < count; i++) {
        all[i]->place = orte_must(names[i]);
        figures.sites[i] = figures.calls[i] = *all[i];
        figures.calls[i].place = figures.calls[i].comm = NULL;
    }
    figures.site_count = merge_sites(figures.sites, count);
    figures.call_count = merge_sites(figures.calls, count);
    free(names);
    free(places);
}

static void write_file(const char *path, const char *what, orte_profile_writer *write)
{
    FILE *out = fopen(path, "we");
    if (out)
        write(out, &figures);
    const bool is_put = out && !ferror(out);
    if (out && fclose(out) == 0 && is_put) {
        if (!orte_head_plan()->quiet)
            orte_output_say("mpirun: the %s is in %s\n", what, path);
        return;
    }
    orte_output_say("mpirun: cannot write the %s to %s: %s\n", what, path, strerror(errno));
    orte_head_note_status(ORTE_EXIT_FAILURE);
}

void orte_profile_finish(void)
{
    const struct orte_plan *plan = orte_head_plan();
    list_ranks();
    if (figures.rank_count == 0) {
        if (plan->profile || plan->trace_file)
            orte_output_say("mpirun: there is no %s, as no rank has come to MPI_Finalize\n",
                            plan->profile ? "profile" : "trace");
        return;
    }
    list_links();
    list_sites();
    figures.timelines = (void *)timelines.data;
    figures.timeline_count = timelines.length / sizeof *figures.timelines;
    orte_profile_judge(&figures);
    if (plan->profile || !plan->trace_file) {
        struct orte_bytes text = {0};
        orte_profile_summarize(&text, &figures);
        orte_output_say("%s", text.data);
        orte_bytes_free(&text);
    }
    if (plan->json_file)
        write_file(plan->json_file, "profile", orte_write_json);
    if (plan->html_file)
        write_file(plan->html_file, "profile", orte_write_html);
    if (plan->trace_file)
        write_file(plan->trace_file, "trace", orte_write_trace);
    if (figures.dropped_events > 0)
        orte_output_say("mpirun: the trace lacks %zu events of later sessions or spawned jobs; "
                        "mpi_trace_events makes more room\n",
                        figures.dropped_events);
}
