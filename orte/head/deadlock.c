/* Finds a deadlock, and says what it consists of.
 *
 * Once every host has reported that its ranks are idle, they are asked twice. If each is stalled
 * both times, with nothing in between, there was a moment at which all were, and whatever was on
 * its way to one of them would have shown by the second time. */
#include <stdlib.h>

#include "mca/base/globals.h"
#include "orte/daemon/inspect.h"
#include "orte/head/findings.h"

enum { LINKS_MAX = 6, COLLECTIVES_MAX = 4 };

static const double pause_seconds = 0.5;

static struct orte_bytes idle_hosts; /* a bool for each */
static struct event *pause_timer;
static uint64_t first_stamp;
static bool has_been_said;

/* A rank of a job that was asked. */
struct node {
    const struct orte_head_job *job;
    uint32_t rank;
};

static const struct opal_stall *stall_of(struct node node)
{
    return node.job->states[node.rank].stall;
}

/* NULL unless that world is a job of ours, and was asked. */
static const struct orte_head_job *job_of_world(uint64_t world)
{
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->world == world && orte_head_job_of(link)->states)
            return orte_head_job_of(link);
    return NULL;
}

/* Whether nothing but the ranks that were asked could end a wait in this job. */
static bool is_stalled(const struct orte_head_job *job, uint64_t *stamp)
{
    bool has_waiter = false;
    for (uint32_t rank = 0; rank < job->rank_count; rank++) {
        const struct orte_rank_state *state = &job->states[rank];
        if (state->text && strcmp(state->text, ORTE_HAS_EXITED) == 0)
            continue;
        if (!state->stall)
            return false;
        for (uint32_t i = 0; i < state->stall->world_count; i++)
            if (!job_of_world(state->stall->worlds[i]))
                return false;
        const uint64_t facts[] = {*stamp, rank, state->stall->stamp};
        *stamp = opal_digest(facts, sizeof facts);
        has_waiter |= !state->stall->is_in_fence;
    }
    /* A fence that all have come to is only slow. */
    return has_waiter;
}

static bool are_all_stalled(uint64_t *stamp)
{
    *stamp = 0;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *job = orte_head_job_of(link);
        if (job->hosts_done < job->host_count && job->rank_count > 0 &&
            (job->is_ending || !job->states || !is_stalled(job, stamp)))
            return false;
    }
    return *stamp != 0 && !orte_head_is_ending();
}

/* The cycle */

/* A depth-first search of who waits for whom. */
struct search {
    struct step {
        struct node node;
        uint32_t next_peer;
    } * path;
    size_t length;
    /* For each rank of all jobs: 0 before it is reached, then its place in the path, plus 1. */
    size_t *places;
};

#define LEFT_BEHIND SIZE_MAX

static size_t *place_of(const struct search *search, struct node node)
{
    size_t index = node.rank;
    for (struct opal_list *link = node.job->link.prev; link != &orte_head_jobs; link = link->prev)
        index += orte_head_job_of(link)->rank_count;
    return &search->places[index];
}

static void step_to(struct search *search, struct node node)
{
    search->path[search->length++] = (struct step){node, 0};
    *place_of(search, node) = search->length;
}

/* Gives where in the path a cycle starts, plus 1; or 0 if there is none from here. */
static size_t search_from(struct search *search, struct node start)
{
    for (step_to(search, start); search->length > 0;) {
        struct step *last = &search->path[search->length - 1];
        const struct opal_stall *stall = stall_of(last->node);
        if (last->next_peer == stall->peer_count) {
            *place_of(search, last->node) = LEFT_BEHIND;
            search->length--;
            continue;
        }
        const struct opal_name peer = stall->peers[last->next_peer++];
        const struct node next = {job_of_world(peer.world), peer.rank};
        if (!next.job || next.rank >= next.job->rank_count || !stall_of(next))
            continue;
        /* A fence waits for every rank of its job. */
        if (stall_of(next)->is_in_fence && !stall->is_in_fence && next.job == last->node.job) {
            search->path[search->length++].node = next;
            return search->length - 1;
        }
        const size_t place = *place_of(search, next);
        if (place == 0)
            step_to(search, next);
        else if (place != LEFT_BEHIND)
            return place;
    }
    return 0;
}

static void print_node(struct orte_bytes *text, const char *before, struct node node)
{
    orte_print(text, "%s%s (%s)", before, orte_label(node.job->id, node.rank).text,
               stall_of(node)->call);
}

static void print_path(const struct step *cycle, size_t length)
{
    struct orte_bytes text = {0};
    for (size_t i = 0; i < length; i++)
        if (i < LINKS_MAX - 1 || i == length - 1)
            print_node(&text, i == 0 ? "" : i < LINKS_MAX ? " -> " : " -> ... -> ", cycle[i].node);
    orte_output_say("  A cycle of %zu, each waiting for the next: %s -> %s\n", length, text.data,
                    orte_label(cycle->node.job->id, cycle->node.rank).text);
    orte_bytes_free(&text);
}

static void print_cycle(void)
{
    size_t count = 1, start = 0;
    opal_list_for_each (link, &orte_head_jobs)
        count += orte_head_job_of(link)->rank_count;
    struct search search = {.path = orte_new(count, sizeof *search.path),
                            .places = orte_new(count, sizeof *search.places)};
    opal_list_for_each (link, &orte_head_jobs) {
        struct node node = {orte_head_job_of(link), 0};
        for (; !start && node.job->states && node.rank < node.job->rank_count; node.rank++)
            if (stall_of(node) && *place_of(&search, node) == 0)
                start = search_from(&search, node);
    }
    if (start)
        print_path(&search.path[start - 1], search.length - (start - 1));
    free(search.places);
    free(search.path);
}

/* Different collectives */

/* A wait does not say which call has started its request. */
static uint64_t collective_of(const struct orte_head_job *job, uint32_t rank)
{
    const struct opal_stall *stall = job->states[rank].stall;
    return stall && strncmp(stall->call, "MPI_Wait", strlen("MPI_Wait")) != 0 ? stall->collective
                                                                              : 0;
}

/* Gives how many different calls the ranks on the communicator of rank `first` are in. */
static size_t list_calls(struct orte_bytes *text, const struct orte_head_job *job, uint32_t first,
                         bool *is_listed)
{
    uint32_t *ranks = orte_new(job->rank_count, sizeof *ranks);
    size_t calls = 0;
    for (uint32_t model = first; model < job->rank_count; model++) {
        if (is_listed[model] || collective_of(job, model) != collective_of(job, first))
            continue;
        const char *call = job->states[model].stall->call;
        size_t count = 0;
        for (uint32_t rank = model; rank < job->rank_count; rank++)
            if (job->states[rank].stall && collective_of(job, rank) == collective_of(job, first) &&
                strcmp(job->states[rank].stall->call, call) == 0)
                is_listed[ranks[count++] = rank] = true;
        orte_print(text, "%s%s on ", calls++ > 0 ? ", but " : "", call);
        orte_print_ranks(text, job->id, ranks, count);
    }
    free(ranks);
    return calls;
}

static size_t print_collectives(const struct orte_head_job *job)
{
    bool *is_listed = orte_new(job->rank_count, sizeof *is_listed);
    size_t printed = 0;
    for (uint32_t rank = 0; rank < job->rank_count && printed < COLLECTIVES_MAX; rank++) {
        struct orte_bytes text = {0};
        if (!is_listed[rank] && collective_of(job, rank) &&
            list_calls(&text, job, rank, is_listed) > 1) {
            orte_output_say("  Different collectives on one communicator: %s\n", text.data);
            printed++;
        }
        orte_bytes_free(&text);
    }
    free(is_listed);
    return printed;
}

/* Asking */

static void end_job(void)
{
    orte_head_fail(ORTE_EXIT_DEADLOCK, "ending the job, as --abort-on-deadlock asks");
}

static void examine_again(void)
{
    uint64_t stamp;
    if (has_been_said || !are_all_stalled(&stamp) || stamp != first_stamp)
        return;
    has_been_said = true;
    const bool aborts = mca_globals.abort_on_deadlock;
    orte_output_say("mpirun: deadlock: every rank has waited for %g s, with nothing in flight%s\n",
                    mca_globals.deadlock_timeout, aborts ? "" : ". The job is left running");
    size_t mismatches = 0;
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->states)
            mismatches += print_collectives(orte_head_job_of(link));
    if (mismatches == 0)
        print_cycle();
    orte_reports_inquire(aborts ? end_job : NULL);
}

static void on_pause_over(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (!orte_head_is_ending())
        orte_inquire_quietly(examine_again);
}

static void examine(void)
{
    if (!are_all_stalled(&first_stamp))
        return;
    if (!pause_timer)
        pause_timer = orte_timer(on_pause_over, NULL);
    orte_arm(pause_timer, pause_seconds);
}

void orte_deadlock_note_idle(struct orte_head_job *job, uint32_t rank, struct orte_reader *body)
{
    (void)body;
    if (has_been_said || orte_head_is_ending() || mca_globals.deadlock_timeout == 0 ||
        (pause_timer && evtimer_pending(pause_timer, NULL)))
        return;
    while (idle_hosts.length < orte_daemon.hosts.count)
        orte_put(&idle_hosts, "", 1);
    idle_hosts.data[job->ranks[rank].host] = true;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *each = orte_head_job_of(link);
        for (uint32_t host = 0; each->rank_count > 0 && host < each->host_count; host++)
            if (!each->host_is_done[host] && !idle_hosts.data[host])
                return;
    }
    if (orte_inquire_quietly(examine))
        memset(idle_hosts.data, false, idle_hosts.length);
}
