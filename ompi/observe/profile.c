/* Adds up the calls by their sites. */
#include "ompi/observe/profile.h"

#include <execinfo.h>
#include <glob.h>
#include <sched.h>
#include <stdlib.h>

#include "ompi/observe/origin.h"
#include "opal/clock.h"
#include "opal/system.h"

/* Past SITES_MAX, a new site counts under its call's name alone. The table has room for those. */
enum { SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS, SITES_MAX = 3000, LABELS_MAX = 256 };

struct site {
    const char *call; /* NULL in an empty slot */
    const void *caller;
    /* If `caller` is in a wrapper for Fortran: the next return address lies so many words above
     * the frame of ompi_profile_leave. A wrapper's frame has one size, so one search is enough. */
    uint32_t outer;
    uint16_t label, number;
    uint64_t count, bytes, ticks;
};

static struct profile {
    struct site slots[SLOTS];
    uint16_t site_count;
    unsigned callers; /* that are inside MPI, callbacks' calls included */
    uint64_t entered, inside;
    uint64_t first_tick, first_ns;
    struct opal_profile totals;
} * profile;

/* The names of communicators. The first stands for none, and those that find no room get that. */
static char labels[LABELS_MAX][MPI_MAX_OBJECT_NAME];
static uint16_t label_count = 1;

/* The system's clock would cost more than all the rest. Its rate is measured over the whole run. */
static inline uint64_t read_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

bool ompi_profile_begin(void)
{
    profile = calloc(1, sizeof *profile);
    if (!profile)
        return false;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    profile->totals.began_ns = (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
    profile->first_ns = opal_now_ns();
    profile->first_tick = read_ticks();
    return true;
}

/* Gives the label, plus 1. */
OPAL_COLD static uint16_t look_up_label(const char *name)
{
    uint16_t label = 0;
    while (label < label_count && strcmp(labels[label], name) != 0)
        label++;
    if (label == LABELS_MAX)
        return 1;
    if (label == label_count)
        memcpy(labels[label_count++], name, sizeof labels[0]);
    return label + 1;
}

void ompi_profile_enter(struct ompi_observation *seen)
{
    struct ompi_comm *comm = seen->comm;
    if (comm && opal_unlikely(!comm->label))
        comm->label = look_up_label(comm->name);
    seen->label = comm ? comm->label - 1 : 0;
    seen->began = read_ticks();
    if (opal_likely(profile) && profile->callers++ == 0)
        profile->entered = seen->began;
}

void ompi_profile_note_message(uint64_t bytes)
{
    if (profile)
        profile->totals.sizes[bytes ? 64 - __builtin_clzll(bytes) : 0]++;
}

/* The words of other frames are not ours to read, as a sanitizer sees it. */
__attribute__((no_sanitize("address"))) OPAL_COLD static uint32_t
find_outer(const void *caller, const void *const *frame)
{
    enum { FRAMES = 16, WORDS_MAX = 4096 };
    if (!ompi_is_binding(opal_place_of(caller).file))
        return 0;
    void *frames[FRAMES];
    const int count = backtrace(frames, FRAMES);
    int inner = 0;
    while (inner < count && frames[inner] != caller)
        inner++;
    for (uint32_t word = 1; inner + 1 < count && word < WORDS_MAX; word++)
        if (frame[word] == frames[inner + 1])
            return word;
    return 0;
}

/* The one that has this site, or else the one where it belongs. */
OPAL_INLINE struct site *find_slot(const char *call, const void *caller, uint16_t label)
{
    const uint64_t key = (uintptr_t)caller + ((uintptr_t)call << 16) + label;
    for (size_t slot = key * 0x9e3779b97f4a7c15U >> (64 - SLOT_BITS);; slot = (slot + 1) % SLOTS) {
        struct site *site = &profile->slots[slot];
        if (!site->call || (site->caller == caller && site->call == call && site->label == label))
            return site;
    }
}

OPAL_COLD static struct site *add_site(const char *call, const void *caller, uint16_t label,
                                       const void *const *frame)
{
    const bool has_room = profile->site_count < SITES_MAX;
    const struct site added = {.call = call,
                               .caller = has_room ? caller : NULL,
                               .outer = has_room ? find_outer(caller, frame) : 0,
                               .label = has_room ? label : 0,
                               .number = profile->site_count};
    struct site *site = find_slot(call, added.caller, added.label);
    if (!site->call) {
        *site = added;
        profile->site_count++;
    }
    return site;
}

__attribute__((no_sanitize("address"))) OPAL_NOINLINE void
ompi_profile_leave(const struct ompi_observation *seen)
{
    /* It may be a call that began before the profile did, or that outlasts it. */
    if (opal_unlikely(!profile || seen->began < profile->first_tick || profile->callers == 0))
        return;
    const uint64_t now = opal_max(read_ticks(), seen->began);
    if (--profile->callers == 0)
        profile->inside += now - opal_min(profile->entered, now);
    const void *const *frame = __builtin_frame_address(0);
    struct site *site;
    for (const void *caller = seen->caller;; caller = frame[site->outer]) {
        site = find_slot(seen->call, caller, seen->label);
        if (opal_unlikely(!site->call))
            site = add_site(seen->call, caller, seen->label, frame);
        if (opal_likely(!site->outer))
            break;
    }
    site->count++;
    site->bytes += seen->bytes;
    site->ticks += now - seen->began;
    if (seen->is_message)
        ompi_profile_note_message(seen->bytes);
    if (opal_unlikely(ompi_observing.traces))
        ompi_trace_add((struct opal_profile_event){.start = seen->began - profile->first_tick,
                                                   .end = now - profile->first_tick,
                                                   .bytes = seen->bytes,
                                                   .count = 1,
                                                   .peer = seen->peer,
                                                   .site = site->number});
}

void ompi_profile_note_unexpected(size_t queue_length)
{
    if (!profile)
        return;
    profile->totals.unexpected++;
    profile->totals.longest_queue = opal_max(profile->totals.longest_queue, queue_length);
}

/* The report */

static bool has_active_adapter(void)
{
    glob_t ports;
    bool is_active = false;
    if (glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &ports) != 0)
        return false;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        char state[32] = "";
        opal_read_small_file(state, sizeof state, "%s", ports.gl_pathv[i]);
        is_active |= strstr(state, "ACTIVE") != NULL;
    }
    globfree(&ports);
    return is_active;
}

static uint32_t put_string(FILE *out, long strings, const char *text)
{
    const long offset = ftell(out) - strings;
    fwrite(text, 1, strlen(text) + 1, out);
    return (uint32_t)offset;
}

static uint64_t scaled(uint64_t ticks, double ns_per_tick)
{
    return (uint64_t)((double)ticks * ns_per_tick);
}

/* The sites come before the strings that they point to, so they are filled in afterwards. */
static void write_report(FILE *out, struct opal_profile_site *sites,
                         struct opal_profile_event *events, double ns_per_tick)
{
    const struct opal_profile *totals = &profile->totals;
    fwrite(totals, sizeof *totals, 1, out);
    fwrite(sites, sizeof *sites, totals->site_count, out);
    for (uint32_t i = 0; i < totals->event_count; i++) {
        events[i].start = scaled(events[i].start, ns_per_tick);
        events[i].end = scaled(events[i].end, ns_per_tick);
        fwrite(&events[i], sizeof *events, 1, out);
    }
    const long strings = ftell(out);
    fputc('\0', out);
    for (const struct site *site = profile->slots; site < profile->slots + SLOTS; site++) {
        if (site->count == 0)
            continue;
        const struct opal_place place = opal_place_of(site->caller);
        struct opal_profile_site *told = &sites[site->number];
        *told = (struct opal_profile_site){
            site->count, site->bytes, scaled(site->ticks, ns_per_tick), .offset = place.offset};
        told->call = put_string(out, strings, site->call);
        told->file = put_string(out, strings, place.file);
        told->comm = put_string(out, strings, labels[site->label]);
    }
}

void ompi_profile_end(void)
{
    if (!profile)
        return;
    struct opal_profile *totals = &profile->totals;
    const uint64_t ticks = opal_max(read_ticks() - profile->first_tick, 1);
    totals->length_ns = opal_now_ns() - profile->first_ns;
    const double ns_per_tick = (double)totals->length_ns / (double)ticks;
    size_t event_count;
    struct opal_profile_event *events = ompi_trace_end(&event_count);
    totals->inside_ns = scaled(profile->inside, ns_per_tick);
    totals->site_count = profile->site_count;
    totals->event_count = (uint32_t)event_count;
    totals->has_adapter = has_active_adapter();
    sched_getaffinity(0, sizeof totals->cpus, (cpu_set_t *)totals->cpus);

    char *report = NULL;
    size_t length = 0;
    struct opal_profile_site *sites = calloc(totals->site_count + 1U, sizeof *sites);
    FILE *out = sites ? open_memstream(&report, &length) : NULL;
    if (out)
        write_report(out, sites, events, ns_per_tick);
    const bool has_failed = !out || ferror(out);
    const bool is_written = out && fclose(out) == 0 && !has_failed && report;
    if (is_written)
        memcpy(report + sizeof *totals, sites, totals->site_count * sizeof *sites);
    if (!is_written || !opal_job_tell(OPAL_FINDING_PROFILE, report, length))
        opal_log("out of memory: the profile lacks this rank");
    free(report);
    free(sites);
    free(events);
    free(profile);
    profile = NULL;
}
