/* A profile on one screen. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "orte/daemon/job.h"
#include "orte/profile/figures.h"

enum { CALLS_SHOWN = 12, SITES_SHOWN = 5, LATE_SHOWN = 4 };

static struct orte_amount scale(double value, double step, const char *const *units)
{
    struct orte_amount amount;
    const char *const *unit = units;
    for (; value >= 999.5 && unit[1]; unit++)
        value /= step;
    const int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, value, *unit);
    return amount;
}

struct orte_amount orte_duration(uint64_t ns)
{
    return scale((double)ns, 1000, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

struct orte_amount orte_size(uint64_t bytes)
{
    return scale((double)bytes, 1024,
                 (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole > 0 ? 100 * (double)part / (double)whole : 0;
}

static double share_of(const struct orte_rank_figures *rank)
{
    return percent(rank->inside_ns, rank->length_ns);
}

static void print_heading(struct orte_bytes *text, const struct orte_figures *figures)
{
    const struct orte_rank_figures *least = figures->ranks[0], *most = least;
    for (size_t i = 0; i < figures->rank_count; i++) {
        least = share_of(figures->ranks[i]) < share_of(least) ? figures->ranks[i] : least;
        most = share_of(figures->ranks[i]) > share_of(most) ? figures->ranks[i] : most;
    }
    orte_print(text, "mpirun: profile of %zu rank%s over %s: %.1f%% of the time in MPI",
               figures->rank_count, figures->rank_count > 1 ? "s" : "",
               orte_duration(figures->longest_ns).text,
               percent(figures->inside_ns, figures->total_ns));
    if (least != most)
        orte_print(text, ", from %.1f%% (%s) to %.1f%% (%s)", share_of(least),
                   orte_label(least->job, least->rank).text, share_of(most),
                   orte_label(most->job, most->rank).text);
    orte_print(text, "\n");
    if (figures->silent_ranks > 0)
        orte_print(text, "  It lacks %zu that did not come to MPI_Finalize.\n",
                   figures->silent_ranks);
}

/* A name of the user's must not break the lines, or command the terminal. */
static void print_name(struct orte_bytes *text, const char *before, const char *name)
{
    orte_print(text, "%s", before);
    for (; *name; name++)
        orte_put(text, iscntrl((unsigned char)*name) ? "?" : name, 1);
}

static void print_site(struct orte_bytes *text, const struct orte_site *site, uint64_t all_ns)
{
    orte_print(text, "  %5.1f%% %9s %12" PRIu64 " %10s  %s", percent(site->ns, all_ns),
               orte_duration(site->ns).text, site->count,
               site->bytes > 0 ? orte_size(site->bytes).text : "-", site->call);
    if (site->place)
        print_name(text, " from ", site->place);
    if (site->comm && *site->comm && strcmp(site->comm, "MPI_COMM_WORLD") != 0)
        print_name(text, ", on ", site->comm);
    orte_print(text, "\n");
}

static void print_tables(struct orte_bytes *text, const struct orte_figures *figures)
{
    static const char columns[] = "\n  Of MPI      Time        Count      Bytes  ";
    uint64_t all_ns = 0;
    struct orte_site rest = {.call = "all others"};
    for (size_t i = 0; i < figures->call_count; i++)
        all_ns += figures->calls[i].ns;
    orte_print(text, "%sCall, summed over the ranks\n", columns);
    for (size_t i = 0; i < figures->call_count; i++) {
        const struct orte_site *call = &figures->calls[i];
        if (i < CALLS_SHOWN)
            print_site(text, call, all_ns);
        else
            rest = (struct orte_site){rest.call, .count = rest.count + call->count,
                                      .bytes = rest.bytes + call->bytes, .ns = rest.ns + call->ns};
    }
    if (rest.count > 0)
        print_site(text, &rest, all_ns);
    orte_print(text, "%sCall site\n", columns);
    for (size_t i = 0; i < figures->site_count && i < SITES_SHOWN; i++)
        print_site(text, &figures->sites[i], all_ns);
}

static int latest_first(const void *a, const void *b)
{
    const struct orte_rank_figures *left = a, *right = b;
    if (left->late_ns != right->late_ns)
        return left->late_ns > right->late_ns ? -1 : 1;
    return left->row < right->row ? -1 : 1;
}

static void print_late_ranks(struct orte_bytes *text, const struct orte_figures *figures)
{
    struct orte_rank_figures *late = orte_new(figures->rank_count, sizeof *late);
    size_t count = 0;
    for (size_t i = 0; i < figures->rank_count; i++)
        if (figures->ranks[i]->late_ns > 0)
            late[count++] = *figures->ranks[i];
    qsort(late, count, sizeof *late, latest_first);
    orte_print(text, "\n  Others wait for: %s", count > 0 ? "" : "no rank in particular");
    for (size_t i = 0; i < count && i < LATE_SHOWN; i++)
        orte_print(text, "%s%s (%s)", i > 0 ? ", " : "", orte_label(late[i].job, late[i].rank).text,
                   orte_duration(late[i].late_ns).text);
    if (count > LATE_SHOWN)
        orte_print(text, " and %zu more", count - LATE_SHOWN);
    orte_print(text, "\n");
    free(late);
}

void orte_profile_summarize(struct orte_bytes *text, const struct orte_figures *figures)
{
    print_heading(text, figures);
    if (figures->call_count > 0)
        print_tables(text, figures);
    print_late_ranks(text, figures);
    orte_print(text, "  Transports: %s", figures->transport_count > 0 ? "" : "none");
    for (size_t i = 0; i < figures->transport_count; i++)
        orte_print(text, "%s%s (%s)", i > 0 ? ", " : "", figures->transports[i].name,
                   orte_size(figures->transports[i].bytes).text);
    orte_print(text, "\n%s", figures->advice.count > 0 ? "\n" : "");
    for (size_t i = 0; i < figures->advice.count; i++)
        orte_print(text, "  %s\n", figures->advice.words[i]);
}
