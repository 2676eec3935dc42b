/* Waiting: spin, then yield, then sleep.
 *
 * Of several waiting threads one sleeps on the worker's descriptors and the rest, the followers, on
 * a futex. Whoever did something under the lock meanwhile wakes the one, and that wakes the rest.
 */
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mca/pml/connect.h"
#include "mca/pml/fault/fault.h"
#include "mca/pml/hand_over.h"
#include "mca/pml/peer.h"
#include "mca/pml/wait.h"
#include "opal/clock.h"

enum {
    PATIENT_PASSES = 256, /* a few microseconds: time for a peer to switch threads and answer */
    YIELDS_TO_BE_ALONE = 64,
    POLLS_PER_YIELD = 64, /* of a rank that has its CPU to itself */
    /* A rank that changes shared memory can ring only the peers that it is connected to. */
    SHARED_SLEEP_MS = 1
};

void pml_wake_waiters(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    if (opal_unlikely(engine->is_armed))
        opal_bell_notify(worker->bell);
}

static bool may_go_unrung(const struct pml_engine *engine, const struct pml_wait *wait)
{
    return wait->sleepers || engine->unrung_sources > 0;
}

static int sleep_limit_ms(const struct pml_engine *engine, const struct pml_wait *wait)
{
    if (may_go_unrung(engine, wait))
        return SHARED_SLEEP_MS;
    if (!wait->deadline)
        return engine->stall.after_ns ? engine->stall.period_ms : -1;
    const uint64_t now = opal_now_ns();
    return now >= wait->deadline ? 0 : (int)opal_min((wait->deadline - now) / 1000000 + 1, INT_MAX);
}

static void follow(struct pml_engine *engine, int limit_ms)
{
    const struct timespec limit = {limit_ms / 1000, limit_ms % 1000 * 1000000L};
    const uint32_t seen = atomic_load(&engine->wakes);
    engine->followers++;
    pml_pause(engine);
    syscall(SYS_futex, &engine->wakes, FUTEX_WAIT_PRIVATE, seen, limit_ms < 0 ? NULL : &limit, NULL,
            0);
    pml_resume(engine);
    engine->followers--;
}

static bool sleep_on_descriptors(struct pml_engine *engine, int limit_ms)
{
    struct epoll_event event;
    pml_pause(engine);
    const int count = epoll_wait(engine->epoll_fd, &event, 1, limit_ms);
    pml_resume(engine);
    return count != 0;
}

static bool has_work(const struct pml_engine *engine, const struct pml_wait *wait)
{
    return (wait->runs_callbacks && !opal_list_is_empty(&engine->ready)) ||
           wait->is_met(wait->argument);
}

/* False if there turned out to be work. */
static bool sleep_until_work(struct pml_engine *engine, const struct pml_wait *wait)
{
    if (engine->has_sleeper) {
        follow(engine, sleep_limit_ms(engine, wait));
        return true;
    }
    engine->has_sleeper = true;
    if (wait->sleepers)
        atomic_fetch_add(wait->sleepers, 1);
    const bool is_idle = pml_arm(engine);
    if (is_idle) {
        int naps = engine->stall.after_ns ? engine->stall.period_ms / SHARED_SLEEP_MS : INT_MAX;
        while (!has_work(engine, wait) &&
               !sleep_on_descriptors(engine, sleep_limit_ms(engine, wait)) &&
               may_go_unrung(engine, wait) && !wait->deadline && naps-- > 0 &&
               pml_poll_unrung(engine) == 0)
            ;
        pml_disarm(engine);
    }
    if (wait->sleepers)
        atomic_fetch_sub(wait->sleepers, 1);
    engine->has_sleeper = false;
    if (engine->followers > 0) {
        atomic_fetch_add(&engine->wakes, 1);
        syscall(SYS_futex, &engine->wakes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
    return is_idle;
}

/* Ranks may outnumber CPUs while most of them sleep. Then a yield only costs a system call. */
static void note_yield(struct pml_cpu_use *cpu)
{
    struct rusage usage;
    if ((!cpu->is_alone && ++cpu->yields % YIELDS_TO_BE_ALONE != 0) ||
        getrusage(RUSAGE_THREAD, &usage) != 0)
        return;
    cpu->is_alone = usage.ru_nivcsw == cpu->switches;
    cpu->switches = usage.ru_nivcsw;
}

static void rest(struct pml_engine *engine, bool yields)
{
    pml_pause(engine);
    if (yields)
        sched_yield();
    else
        opal_cpu_relax();
    pml_resume(engine);
    if (yields && engine->yields)
        note_yield(&engine->cpu);
}

/* Others need this CPU: further ranks, further threads, or the service thread for a connection.
 * Threads that only wait do not need it until something arrives, so a wait starts out patient. */
static bool must_yield(const struct pml_engine *engine, bool is_patient)
{
    return (engine->yields && !(is_patient && engine->cpu.is_alone)) ||
           (engine->waiters > 1 && !is_patient) || engine->connecting > 0 ||
           atomic_load_explicit(&engine->worker.lock.contenders, memory_order_relaxed) > 0;
}

unsigned pml_progress_or_yield(struct pml_worker *worker)
{
    struct pml_engine *engine = pml_engine_of(worker);
    const unsigned work = pml_progress(worker);
    if (work > 0)
        return work;
    pml_lock_count_calls(&worker->lock, -1);
    if (must_yield(engine, engine->waiters <= 1 && ++engine->cpu.idle_polls % POLLS_PER_YIELD != 0))
        rest(engine, true);
    return 0;
}

void pml_look_for(const struct pml_route *awaited)
{
    struct pml_worker *worker = awaited->team->worker;
    struct pml_waiter waiter = {.call = worker->lock.call, .awaited = awaited};
    opal_list_append(&pml_engine_of(worker)->waiting_threads, &waiter.link);
    pml_progress_or_yield(worker);
    opal_list_remove(&waiter.link);
}

/* Two jobs that share their cores can each hold the one that the other waits for. If both yielded
 * after the same time they would only swap places, so the time is drawn from the clock's noise. */
static double spin_time(uint64_t since)
{
    enum { STEPS = 31, LEAST = 4 };
    return pml_settings.spin_time * (double)(LEAST + 1 + since % STEPS) / (LEAST + STEPS);
}

/* False once the deadline has passed. */
static bool idle(struct pml_engine *engine, const struct pml_wait *wait, struct pml_waiter *waiter)
{
    struct pml_idleness *idleness = &waiter->idleness;
    const bool is_patient =
        !(idleness->follows_work && engine->waiters > 1) && idleness->passes < PATIENT_PASSES;
    const bool yields = idleness->yields || must_yield(engine, is_patient);
    if (idleness->passes == 0 && engine->worker.lock.is_needed)
        pml_lock_note_idleness();
    if (++idleness->passes % (yields ? 4 : PML_PASSES_PER_CLOCK) != 0) {
        rest(engine, yields);
        return true;
    }
    const uint64_t now = opal_now_ns();
    if (engine->stand_in.is_enabled)
        atomic_store_explicit(engine->owner.bell.polled_at, now, memory_order_relaxed);
    if (wait->deadline && now >= wait->deadline)
        return false;
    if (!idleness->since) {
        idleness->since = now;
        if (engine->awaited && engine->awaited->state == PML_POSTED)
            pml_connect_to_sender(engine, engine->awaited);
    }
    if (opal_unlikely(now - idleness->since >= engine->stall.after_ns && engine->stall.after_ns))
        pml_stall_note(engine, waiter, now);
    const double seconds = (double)(now - idleness->since) * 1e-9;
    idleness->yields = seconds >= spin_time(idleness->since);
    /* With nothing attached, only the service thread can bring work, and it rings. */
    if (seconds >= engine->sleep_after || wait->sleeps_at_once ||
        (opal_list_is_empty(&engine->sources) && !wait->sleepers)) {
        waiter->is_asleep = true;
        if (!sleep_until_work(engine, wait))
            idleness->since = now;
        waiter->is_asleep = false;
    } else {
        rest(engine, yields);
    }
    return true;
}

bool pml_wait_for(struct pml_engine *engine, const struct pml_wait *wait)
{
    bool is_in_time = true;
    struct pml_waiter waiter = {
        .call = engine->worker.lock.call, .awaited = wait->awaited, .wait = wait};
    opal_list_append(&engine->waiting_threads, &waiter.link);
    atomic_store_explicit(engine->owner.bell.waiting, ++engine->waiters, memory_order_relaxed);
    while (is_in_time && !wait->is_met(wait->argument)) {
        if (wait->runs_callbacks ? pml_progress(&engine->worker) : pml_poll(engine)) {
            waiter.idleness = (struct pml_idleness){.follows_work = true};
            is_in_time = !wait->deadline || opal_now_ns() < wait->deadline;
            if (opal_unlikely(engine->worker.lock.is_needed)) {
                pml_wake_waiters(&engine->worker);
                if (atomic_load_explicit(&engine->worker.lock.contenders, memory_order_relaxed))
                    rest(engine, true);
            }
        } else {
            is_in_time = idle(engine, wait, &waiter);
        }
    }
    atomic_store_explicit(engine->owner.bell.waiting, --engine->waiters, memory_order_relaxed);
    opal_list_remove(&waiter.link);
    /* Other threads may have entered meanwhile, and this call may wait again. */
    engine->worker.lock.call = waiter.call;
    return is_in_time;
}

void pml_wait_until(struct pml_worker *worker, pml_condition *is_met, void *argument)
{
    const struct pml_wait wait = {.is_met = is_met, .argument = argument, .runs_callbacks = true};
    pml_wait_for(pml_engine_of(worker), &wait);
}

bool pml_sleep_until(struct pml_worker *worker, pml_condition *is_met, void *argument,
                     uint64_t deadline)
{
    return pml_wait_for(pml_engine_of(worker), &(struct pml_wait){.is_met = is_met,
                                                                  .argument = argument,
                                                                  .runs_callbacks = true,
                                                                  .sleeps_at_once = true,
                                                                  .deadline = deadline});
}

struct team_wait {
    const struct pml_route *awaited;
    pml_condition *is_met;
    void *argument;
    bool was_met; /* a condition may take something, so it is not asked again after that */
    weft_status error;
};

static bool is_met_or_failed(void *argument)
{
    struct team_wait *wait = argument;
    wait->was_met = wait->was_met || wait->is_met(wait->argument);
    if (opal_unlikely(wait->awaited->team->is_impaired) && !wait->was_met)
        wait->error = pml_route_error(wait->awaited);
    return wait->was_met || wait->error != WEFT_OK;
}

static weft_status wait_on_team(struct pml_wait wait)
{
    const struct pml_team *team = wait.awaited->team;
    struct team_wait inner = {wait.awaited, wait.is_met, wait.argument, false, WEFT_OK};
    wait.is_met = is_met_or_failed;
    wait.argument = &inner;
    wait.runs_callbacks = true;
    /* The pass in which the time ran out may also have failed the team. */
    if (!pml_wait_for(pml_engine_of(team->worker), &wait) && !is_met_or_failed(&inner))
        return WEFT_ERR_TIMEOUT;
    return inner.was_met ? WEFT_OK : inner.error;
}

weft_status pml_wait_on(const struct pml_route *awaited, pml_condition *is_met, void *argument,
                        _Atomic uint32_t *sleepers)
{
    return wait_on_team((struct pml_wait){
        .is_met = is_met, .argument = argument, .sleepers = sleepers, .awaited = awaited});
}

weft_status pml_wait_on_until(const struct pml_route *awaited, pml_condition *is_met,
                              void *argument, uint64_t deadline)
{
    return wait_on_team((struct pml_wait){
        .is_met = is_met, .argument = argument, .deadline = deadline, .awaited = awaited});
}

bool pml_is_done(void *request)
{
    return ((const struct pml_request *)request)->is_done;
}

weft_status pml_wait(struct pml_worker *worker, struct pml_request *request)
{
    return pml_await(pml_engine_of(worker), request);
}

bool pml_is_polling(const struct pml_team *team, int rank)
{
    enum { FRESH_NS = 100 * 1000 };
    const struct pml_engine *engine = pml_engine_of(team->worker);
    const struct pml_peer *peer = pml_peer_find(engine, pml_group_member(team->group, rank));
    const struct opal_bell *bell = peer && peer->endpoint ? peer->endpoint->bell : NULL;
    if (!bell || !engine->stand_in.is_enabled ||
        !atomic_load_explicit(bell->waiting, memory_order_relaxed))
        return false;
    const uint64_t polled_at = atomic_load_explicit(bell->polled_at, memory_order_relaxed);
    return opal_now_ns() - polled_at < FRESH_NS;
}

void pml_wake_team(const struct pml_team *team)
{
    const struct pml_engine *engine = pml_engine_of(team->worker);
    for (int member = 0; member < team->size; member++) {
        const struct pml_peer *peer = pml_peer_find(engine, pml_group_member(team->group, member));
        const struct btl_endpoint *endpoint = peer ? peer->endpoint : NULL;
        if (endpoint && endpoint->bell)
            opal_bell_notify(endpoint->bell);
    }
}
