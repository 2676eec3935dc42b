#include "mca/pml/stall.h"

#include <dirent.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mca/base/globals.h"
#include "mca/pml/joined.h"
#include "mca/pml/wait.h"
#include "mca/pml/watch.h"
#include "opal/clock.h"
#include "opal/job/findings.h"
#include "opal/system.h"

enum { NS_PER_MS = 1000000, REPORTS_PER_TIMEOUT = 3 };

void pml_stall_watch_start(struct pml_engine *engine, bool has_threads)
{
    const uint64_t after_ns = (uint64_t)(mca_globals.deadlock_timeout * 1e9);
    if (opal_mpirun_wishes.listens && after_ns > 0)
        engine->stall = (struct pml_stall_watch){
            .after_ns = after_ns,
            .period_ms = (int)opal_min(after_ns / NS_PER_MS / REPORTS_PER_TIMEOUT + 1, INT_MAX),
            .has_threads = has_threads};
}

/* Time ends some waits, and others are for a caller or a launcher outside the job. */
static bool waits_for_ranks(const struct pml_waiter *waiter)
{
    const struct pml_wait *wait = waiter->wait;
    return wait && !wait->deadline && (wait->is_fence || !wait->sleeps_at_once);
}

void pml_stall_note(struct pml_engine *engine, struct pml_waiter *waiter, uint64_t now)
{
    if (!waiter->thread)
        waiter->thread = gettid();
    if (!waits_for_ranks(waiter) ||
        now - engine->stall.told_at < (uint64_t)engine->stall.period_ms * NS_PER_MS)
        return;
    engine->stall.told_at = now;
    opal_job_tell(OPAL_FINDING_IDLE, NULL, 0);
}

static const struct pml_waiter *waiter_of(const struct opal_list *link)
{
    return opal_container_of(link, const struct pml_waiter, link);
}

static bool are_waits_idle(const struct pml_engine *engine, uint64_t *stamp)
{
    const uint64_t now = opal_now_ns();
    opal_list_for_each (link, &engine->waiting_threads) {
        const struct pml_waiter *waiter = waiter_of(link);
        const uint64_t since = waiter->idleness.since;
        if (!waits_for_ranks(waiter) || !since || now - since < engine->stall.after_ns)
            return false;
        *stamp += since;
    }
    return !opal_list_is_empty(&engine->waiting_threads);
}

/* The program's other threads */

static bool is_own_thread(unsigned long thread)
{
    return thread > 0 && thread <= INT_MAX && syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

/* Whether it sleeps, with no time limit, until another thread of this process wakes it or ends. */
static bool is_parked(int thread)
{
    /* The file has the number of the system call, and then its arguments. */
    enum { CALL, ADDRESS, OPERATION, VALUE, TIME_LIMIT, FIELDS };
    char text[256], *rest = text;
    unsigned long fields[FIELDS];
    opal_read_small_file(text, sizeof text, "/proc/self/task/%d/syscall", thread);
    for (int i = 0; i < FIELDS; i++)
        fields[i] = strtoul(rest, &rest, 0);
    const int operation = (int)fields[OPERATION] & FUTEX_CMD_MASK;
    return fields[CALL] == SYS_futex && fields[TIME_LIMIT] == 0 &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
           (fields[OPERATION] & FUTEX_PRIVATE_FLAG || is_own_thread(fields[VALUE]));
}

static uint64_t count_sleeps(int thread)
{
    static const char key[] = "\nvoluntary_ctxt_switches:";
    char text[8192];
    opal_read_small_file(text, sizeof text, "/proc/self/task/%d/status", thread);
    const char *line = strstr(text, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : opal_now_ns();
}

static bool is_accounted_for(const struct pml_engine *engine, int thread)
{
    opal_list_for_each (link, &engine->waiting_threads)
        if (waiter_of(link)->thread == thread && (waiter_of(link)->is_asleep || thread == gettid()))
            return true;
    char name[32];
    opal_read_small_file(name, sizeof name, "/proc/self/task/%d/comm", thread);
    return strncmp(name, OPAL_THREAD_PREFIX, strlen(OPAL_THREAD_PREFIX)) == 0;
}

/* Threads that wake each other may all be seen asleep, but then the stamp moves on. */
static bool are_threads_parked(const struct pml_engine *engine, uint64_t *stamp)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    bool are_parked = true;
    for (const struct dirent *entry; are_parked && (entry = readdir(threads));) {
        const int thread = (int)strtol(entry->d_name, NULL, 10);
        if (thread == 0 || is_accounted_for(engine, thread))
            continue;
        are_parked = is_parked(thread);
        *stamp += count_sleeps(thread) + (uint64_t)thread;
    }
    closedir(threads);
    return are_parked;
}

/* What is in flight */

/* An offer may wait for its receive for ever. Anything else ends by itself. */
static bool has_traffic(const struct pml_peer *peer)
{
    opal_list_for_each (link, &peer->waiting) {
        const struct pml_request *request = opal_container_of(link, struct pml_request, link);
        if (!request->is_send || request->state != PML_WAITING)
            return true;
    }
    const struct btl_ops *ops = peer->endpoint ? peer->endpoint->module->ops : NULL;
    return !opal_list_is_empty(&peer->replies) || !opal_list_is_empty(&peer->backlog) ||
           !opal_list_is_empty(&peer->data) || !opal_list_is_empty(&peer->staged) ||
           peer->filling_message || (ops && ops->flush && ops->flush(peer->endpoint) != WEFT_OK);
}

static const struct pml_watch *watch_of(const struct opal_list *link)
{
    return pml_watch_of(opal_container_of(link, const struct pml_source, link));
}

static bool is_under_way(const struct pml_engine *engine)
{
    /* Any source but a transport or a watch is work of this rank's own, as on a file. */
    size_t others = 0;
    opal_list_for_each (link, &engine->sources)
        others += !watch_of(link);
    for (size_t i = 0; i < engine->transport_count; i++)
        others -= engine->transports[i].attached > 0;
    if (others > 0 || engine->connecting > 0 || engine->fetches > 0 || pml_has_other_work(engine))
        return true;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (pml_life_is_live(peer->life) && has_traffic(peer))
            return true;
    }
    return false;
}

/* Whom it waits for */

struct survey {
    struct pml_engine *engine;
    struct opal_stall stall;
};

static void add_peer(struct survey *survey, uint32_t context, struct opal_name peer)
{
    struct opal_stall *stall = &survey->stall;
    if (stall->peer_count < OPAL_STALL_PEERS)
        stall->peers[stall->peer_count++] = peer;
    const struct pml_team *team = pml_team_of(&survey->engine->worker, context);
    while (team && team->whole)
        team = team->whole;
    /* Disjoint teams may have one context. */
    if (team && context % PML_CHANNELS == PML_CHANNEL_COLL)
        stall->collective =
            team->context + pml_group_hash(team->group) + pml_group_hash(team->targets);
}

static void add_source(struct survey *survey, uint32_t context, int rank)
{
    const struct pml_team *team = pml_team_of(&survey->engine->worker, context);
    if (team && rank >= 0 && rank < team->targets->size)
        add_peer(survey, context, pml_group_member(team->targets, rank));
}

static void add_route(struct survey *survey, const struct pml_route *route)
{
    add_source(survey, route->team->context + route->channel, route->rank);
}

static void add_request(struct pml_request *request, void *survey)
{
    if (request->state == PML_POSTED)
        add_source(survey, request->context, pml_source_of(request->word));
    else
        add_peer(survey, request->context, request->peer->proc.name);
}

static void find_peers(struct survey *survey)
{
    struct pml_engine *engine = survey->engine;
    struct pml_request *awaited = engine->awaited;
    bool is_known = true;
    opal_list_for_each (link, &engine->waiting_threads) {
        const struct pml_wait *wait = waiter_of(link)->wait;
        survey->stall.is_in_fence |= wait->is_fence;
        if (wait->awaited)
            add_route(survey, wait->awaited);
        else if (awaited && wait->argument == awaited &&
                 (awaited->state == PML_POSTED || awaited->state == PML_WAITING))
            add_request(awaited, survey);
        else
            is_known &= wait->is_fence;
    }
    if (is_known)
        return;
    opal_list_for_each (link, &engine->sources)
        if (watch_of(link) && watch_of(link)->awaited.team)
            add_route(survey, &watch_of(link)->awaited);
    pml_match_each_receive(&engine->matcher, add_request, survey);
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        if (!opal_list_is_empty(&peer->waiting))
            add_request(opal_container_of(peer->waiting.next, struct pml_request, link), survey);
    }
}

void pml_stall_answer(struct pml_engine *engine)
{
    struct survey survey = {.engine = engine};
    struct opal_stall *stall = &survey.stall;
    if (!engine->stall.after_ns || !are_waits_idle(engine, &stall->stamp) ||
        (engine->stall.has_threads && !are_threads_parked(engine, &stall->stamp)) ||
        is_under_way(engine))
        return;
    stall->world_count = (uint32_t)pml_joined_worlds(engine, stall->worlds, OPAL_STALL_WORLDS);
    if (stall->world_count > OPAL_STALL_WORLDS)
        return;
    const char *call = waiter_of(engine->waiting_threads.next)->call;
    snprintf(stall->call, sizeof stall->call, "%s", call ? call : "an MPI call");
    find_peers(&survey);
    opal_job_tell(OPAL_FINDING_STALL, stall, sizeof *stall);
}
