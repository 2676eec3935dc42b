#include <stdlib.h>

#include "mca/base/globals.h"
#include "ompi/observe/profile.h"

/* Further threads share the last number. */
enum { THREADS_MAX = 64, FEWEST_EVENTS = 4 * THREADS_MAX };

static struct opal_profile_event *events; /* in the order of their ends */
static size_t count, capacity;
static uint64_t longest_merged;

static uint16_t thread_count;
static _Thread_local uint16_t own_thread; /* from 1 */

bool ompi_trace_begin(void)
{
    capacity =
        opal_max((size_t)mca_globals.trace_events / ompi_engine.worker->job->size, FEWEST_EVENTS);
    count = 0;
    longest_merged = 1;
    return (events = malloc(capacity * sizeof *events));
}

static void merge(struct opal_profile_event *into, const struct opal_profile_event *next)
{
    into->start = opal_min(into->start, next->start);
    into->end = next->end;
    into->bytes += next->bytes;
    into->count += next->count;
    into->peer = into->peer == next->peer ? into->peer : -1;
    into->site = into->site == next->site ? into->site : OPAL_MIXED_SITES;
}

/* Joins the neighbours on each thread that together last no longer than `longest_merged`. */
static void merge_short_events(void)
{
    struct opal_profile_event *last[THREADS_MAX + 1] = {NULL};
    size_t kept = 0;
    for (const struct opal_profile_event *event = events; event < events + count; event++) {
        struct opal_profile_event **before = &last[event->thread];
        if (*before && event->end - (*before)->start <= longest_merged)
            merge(*before, event);
        else
            *(*before = &events[kept++]) = *event;
    }
    count = kept;
}

void ompi_trace_add(struct opal_profile_event event)
{
    if (!own_thread)
        own_thread = thread_count < THREADS_MAX ? ++thread_count : THREADS_MAX;
    event.thread = own_thread;
    /* The calls that a callback has made within this one. */
    while (count > 0 && events[count - 1].thread == own_thread &&
           events[count - 1].start > event.start)
        count--;
    if (count == capacity)
        for (merge_short_events(); count > capacity / 2; merge_short_events())
            longest_merged = 2 * longest_merged + 1;
    events[count++] = event;
}

struct opal_profile_event *ompi_trace_end(size_t *event_count)
{
    struct opal_profile_event *all = events;
    *event_count = count;
    events = NULL;
    count = 0;
    return all;
}
