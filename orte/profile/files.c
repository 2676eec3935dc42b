/* A profile as JSON and as a page, and a trace in Chrome's format. */
#include <inttypes.h>
#include <stdlib.h>

#include "orte/daemon/job.h"
#include "orte/head/head.h"
#include "orte/profile/figures.h"

/* The lines of page.html. The JSON goes in the place of one that is just the mark. */
static const char *const page[] = {
#include "orte/profile/page.inc"
};
static const char data_mark[] = "PROFILE\n";

/* The length of the character at `text`, or 0 if that is not UTF-8. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return 1;
    const size_t length = (size_t)__builtin_clz(~((unsigned)*text << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t code = *text & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

/* Writes `before`, and then a string that is safe within a page's script element too. */
static void put_text(FILE *out, const char *before, const char *text)
{
    fprintf(out, "%s\"", before);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const size_t length = character_length(at);
        if (length == 0 || *at < ' ' || strchr("\"\\<>&\x7f", *at))
            fprintf(out, "\\u%04x", length > 0 ? *at : 0xfffdU);
        else
            fwrite(at, 1, length, out);
        at += opal_max(length, 1);
    }
    fputc('"', out);
}

/* Without floating point, so that no digit is lost. */
static void put_scaled(FILE *out, const char *before, uint64_t ns, int decimals, uint64_t unit)
{
    fprintf(out, "%s%" PRIu64 ".%0*" PRIu64, before, ns / unit, decimals, ns % unit);
}

static void put_seconds(FILE *out, const char *before, uint64_t ns)
{
    put_scaled(out, before, ns, 9, 1000000000);
}

static const char *next_line(size_t index)
{
    return index > 0 ? ",\n    " : "\n    ";
}

static void put_sites(FILE *out, const char *key, const struct orte_site *sites, size_t count)
{
    fprintf(out, "],\n  \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        fputs(next_line(i), out);
        put_text(out, "{\"call\": ", sites[i].call);
        if (sites[i].place) {
            put_text(out, ", \"place\": ", sites[i].place);
            put_text(out, ", \"communicator\": ", sites[i].comm);
        }
        fprintf(out, ", \"count\": %" PRIu64 ", \"bytes\": %" PRIu64, sites[i].count,
                sites[i].bytes);
        put_seconds(out, ", \"seconds\": ", sites[i].ns);
        fputc('}', out);
    }
}

static void put_ranks(FILE *out, const struct orte_figures *figures)
{
    fputs("],\n  \"ranks\": [", out);
    for (size_t i = 0; i < figures->rank_count; i++) {
        const struct orte_rank_figures *rank = figures->ranks[i];
        fprintf(out, "%s{\"job\": %u, \"rank\": %u", next_line(i), rank->job, rank->rank);
        put_text(out, ", \"host\": ", orte_host_name(rank->host));
        put_seconds(out, ", \"seconds\": ", rank->length_ns);
        put_seconds(out, ", \"mpi_seconds\": ", rank->inside_ns);
        put_seconds(out, ", \"late_seconds\": ", rank->late_ns);
        fprintf(out, ", \"unexpected\": %" PRIu64 ", \"longest_queue\": %" PRIu64 "}",
                rank->unexpected, rank->longest_queue);
    }
}

static void put_traffic(FILE *out, const struct orte_figures *figures)
{
    fputs("],\n  \"sizes\": [", out);
    for (size_t bin = 0, written = 0; bin < OPAL_SIZE_BINS; bin++)
        if (figures->sizes[bin] > 0)
            fprintf(out, "%s{\"from\": %" PRIu64 ", \"count\": %" PRIu64 "}", next_line(written++),
                    bin > 0 ? UINT64_C(1) << (bin - 1) : 0, figures->sizes[bin]);
    fputs("],\n  \"transports\": [", out);
    for (size_t i = 0; i < figures->transport_count; i++) {
        fputs(next_line(i), out);
        put_text(out, "{\"name\": ", figures->transports[i].name);
        fprintf(out, ", \"bytes\": %" PRIu64 "}", figures->transports[i].bytes);
    }
    fputs("],\n  \"traffic\": [", out);
    uint64_t bytes = 0;
    for (size_t i = 0, written = 0; i < figures->link_count; i++) {
        const struct orte_link *link = &figures->links[i];
        bytes += link->bytes;
        if (i + 1 < figures->link_count && link[1].from == link->from && link[1].to == link->to)
            continue;
        if (bytes > 0 && link->from->has_reported && link->to && link->to->has_reported)
            fprintf(out, "%s[%zu, %zu, %" PRIu64 "]", next_line(written++), link->from->row,
                    link->to->row, bytes);
        bytes = 0;
    }
}

void orte_write_json(FILE *out, const struct orte_figures *figures)
{
    const struct orte_plan *plan = orte_head_plan();
    put_seconds(out, "{\n  \"seconds\": ", figures->longest_ns);
    fputs(",\n  \"programs\": [", out);
    for (uint32_t app = 0; app < plan->app_count; app++) {
        fprintf(out, "%s[", next_line(app));
        for (char *const *word = plan->apps[app].argv; *word; word++)
            put_text(out, word > plan->apps[app].argv ? ", " : "", *word);
        fputc(']', out);
    }
    fputs("],\n  \"advice\": [", out);
    for (size_t i = 0; i < figures->advice.count; i++)
        put_text(out, next_line(i), figures->advice.words[i]);
    put_ranks(out, figures);
    put_sites(out, "calls", figures->calls, figures->call_count);
    put_sites(out, "sites", figures->sites, figures->site_count);
    put_traffic(out, figures);
    fputs("]\n}\n", out);
}

void orte_write_html(FILE *out, const struct orte_figures *figures)
{
    for (size_t i = 0; i < opal_count_of(page); i++) {
        if (strcmp(page[i], data_mark) == 0)
            orte_write_json(out, figures);
        else
            fputs(page[i], out);
    }
}

static void put_event(FILE *out, const struct orte_timeline *timeline,
                      const struct opal_profile_event *event, uint64_t offset_ns)
{
    const struct orte_site *site =
        event->site < timeline->site_count ? timeline->sites[event->site] : NULL;
    fprintf(out, ",\n{\"ph\":\"X\",\"pid\":%zu,\"tid\":%u", timeline->rank->row + 1, event->thread);
    put_scaled(out, ",\"ts\":", offset_ns + event->start, 3, 1000);
    put_scaled(out, ",\"dur\":", event->end - event->start, 3, 1000);
    put_text(out, ",\"name\":", site && event->count == 1 ? site->call : "short calls");
    fprintf(out, ",\"args\":{\"bytes\":%" PRIu64, event->bytes);
    if (event->count > 1)
        fprintf(out, ",\"count\":%" PRIu64, event->count);
    if (event->count > 1 && site)
        put_text(out, ",\"call\":", site->call);
    if (event->peer >= 0)
        fprintf(out, ",\"peer\":%d", (int)event->peer);
    if (site)
        put_text(out, ",\"place\":", site->place);
    if (site && *site->comm)
        put_text(out, ",\"communicator\":", site->comm);
    fputs("}}", out);
}

void orte_write_trace(FILE *out, const struct orte_figures *figures)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (size_t i = 0; i < figures->rank_count; i++) {
        const struct orte_rank_figures *rank = figures->ranks[i];
        char *name = orte_format("%s on %s", orte_label(rank->job, rank->rank).text,
                                 orte_host_name(rank->host));
        fprintf(out, "%s\n{\"ph\":\"M\",\"pid\":%zu,\"name\":\"process_name\"", i > 0 ? "," : "",
                i + 1);
        put_text(out, ",\"args\":{\"name\":", name);
        fputs("}}", out);
        free(name);
    }
    const struct orte_timeline *first = figures->timelines, *end = first + figures->timeline_count;
    uint64_t earliest = UINT64_MAX;
    for (const struct orte_timeline *timeline = first; timeline < end; timeline++)
        earliest = opal_min(earliest, timeline->began_ns);
    for (const struct orte_timeline *timeline = first; timeline < end; timeline++)
        for (size_t i = 0; i < timeline->count; i++)
            put_event(out, timeline, &timeline->events[i], timeline->began_ns - earliest);
    fputs("\n]}\n", out);
}
