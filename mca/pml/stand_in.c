#include "mca/pml/stand_in.h"

#include <errno.h>
#include <event2/event.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "mca/pml/hand_over.h"
#include "mca/pml/progress.h"
#include "mca/pml/request.h"
#include "opal/clock.h"
#include "opal/service.h"

enum {
    /* A wake-up takes some 10 us from the program, so the delay grows while they are in vain. */
    SHORTEST_DELAY_NS = 100 * 1000,
    LONGEST_DELAY_NS = 3200 * 1000,
    URGENT_DELAY_NS = 10 * 1000,
    TURN_NS = 200 * 1000, /* then the service thread's other events get theirs */
    STAY_NS = 1000 * 1000,
    STAY_INTERVAL_NS = 100 * 1000 * 1000,
    BRIEFING_PASSES = 8,
    /* Fewer and shorter messages fit in a new socket. Longer ones are offered, by default. */
    FLOOD_RECEIVES = 4,
    FLOOD_BYTES_MIN = 16 * 1024,
    FLOOD_BYTES_MAX = 256 * 1024
};

/* Once the program exits, its buffers are no longer ours to write. */
static atomic_bool is_exiting, is_in_turn;
static pid_t exiting_process;

/* glibc's, for the destructors of C++'s thread_local. NOLINTNEXTLINE(bugprone-reserved-*,cert-*) */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *in_library);

static void stop_at_exit(void)
{
    /* An exit from a signal handler may hold a lock of the C library that the turn waits for. */
    const uint64_t deadline = opal_now_ns() + 1000 * 1000 * 1000;
    atomic_store(&is_exiting, true);
    if (getpid() != exiting_process || opal_is_service_thread())
        return;
    while (atomic_load(&is_in_turn) && opal_now_ns() < deadline)
        sched_yield();
}

static void stop_with_main_thread(void *unused)
{
    (void)unused;
    stop_at_exit();
}

/* Exit handlers and static destructors that are registered after ours run before it. Those of the
 * exiting thread precede them all, and the main thread's run only in `exit`. */
static void watch_exit(void)
{
    exiting_process = getpid();
    (void)atexit(stop_at_exit);
    if (gettid() == exiting_process)
        __cxa_thread_atexit_impl(stop_with_main_thread, NULL, &exiting_process);
}

/* What is outstanding */

static bool invites_flood(const struct pml_queue *queue)
{
    size_t count = queue->exact.count;
    opal_list_for_each (link, &queue->masked)
        if (++count >= FLOOD_RECEIVES || queue->context % PML_CHANNELS == PML_CHANNEL_WINDOW ||
            opal_container_of(link, struct pml_request, link)->state == PML_POSTED_MULTI)
            return true;
    return count >= FLOOD_RECEIVES;
}

static bool is_flood(size_t bytes)
{
    return bytes > FLOOD_BYTES_MIN && bytes <= FLOOD_BYTES_MAX;
}

static void note_flood(struct pml_request *receive, void *may_flood)
{
    *(bool *)may_flood |= is_flood(receive->buffer.bytes);
}

static bool may_flood(struct pml_engine *engine)
{
    if (!engine->stand_in.may_flood)
        return false;
    opal_list_for_each (link, &engine->matcher.all)
        for (int channel = 0; channel < PML_CHANNELS; channel++)
            if (invites_flood(&opal_container_of(link, struct pml_queues, link)->channels[channel]))
                return true;
    engine->stand_in.may_flood = false;
    pml_match_each_receive(&engine->matcher, note_flood, &engine->stand_in.may_flood);
    return engine->stand_in.may_flood;
}

/* The list of weft.h holds completions, which only its program takes. */
static bool has_callbacks(const struct pml_engine *engine)
{
    return engine->is_mpi && !opal_list_is_empty(&engine->ready);
}

static bool has_work(struct pml_engine *engine)
{
    return engine->stand_in.work > 0 || engine->connecting > 0 || has_callbacks(engine) ||
           may_flood(engine);
}

static void close_gate(struct pml_engine *engine)
{
    atomic_uchar *gate = &engine->worker.lock.gate;
    if (engine->stand_in.is_enabled &&
        !(atomic_load_explicit(gate, memory_order_relaxed) & PML_GATE_WORK))
        atomic_fetch_or_explicit(gate, PML_GATE_WORK, memory_order_relaxed);
}

void pml_stand_in_note_work(struct pml_engine *engine)
{
    if (!atomic_load_explicit(&engine->stand_in.is_timed, memory_order_relaxed))
        close_gate(engine);
}

void pml_stand_in_note_urgent_work(struct pml_engine *engine)
{
    close_gate(engine);
}

/* A program that keeps polling by itself puts the timer off, which is cheaper than its expiry. */
static void poll_soon(struct btl_owner *owner)
{
    struct pml_engine *engine = opal_container_of(owner, struct pml_engine, owner);
    struct pml_stand_in *stand_in = &engine->stand_in;
    const bool has_written = stand_in->has_written;
    stand_in->has_written = false;
    if (atomic_load_explicit(&stand_in->is_hurried, memory_order_relaxed) &&
        (!has_written || opal_now_ns() + SHORTEST_DELAY_NS < stand_in->hurried_until))
        return;
    stand_in->must_hurry = true;
    close_gate(engine);
}

void pml_stand_in_note_receive(struct pml_engine *engine, const struct pml_queue *queue,
                               size_t bytes)
{
    if (engine->stand_in.may_flood || !(is_flood(bytes) || invites_flood(queue)))
        return;
    engine->stand_in.may_flood = true;
    pml_stand_in_note_work(engine);
}

void pml_work_begin(struct pml_worker *worker)
{
    pml_engine_of(worker)->stand_in.work++;
    /* No briefing follows if the timer runs already. */
    fegetmode(&pml_engine_of(worker)->stand_in.rounding);
    pml_stand_in_note_work(pml_engine_of(worker));
}

void pml_work_end(struct pml_worker *worker)
{
    pml_engine_of(worker)->stand_in.work--;
}

bool pml_defer_to_program(struct pml_worker *worker, struct pml_request *request)
{
    struct pml_engine *engine = pml_engine_of(worker);
    if (engine->owner.is_standing_in)
        opal_list_append(&engine->stand_in.for_program, &request->link);
    return engine->owner.is_standing_in;
}

/* The program's side */

static void stop_sleeping(struct pml_engine *engine)
{
    atomic_store_explicit(&engine->stand_in.is_asleep, false, memory_order_relaxed);
    if (!opal_bell_is_off(&engine->owner.bell))
        pml_disarm(engine);
}

static void start_timer(struct pml_stand_in *stand_in, uint32_t delay_ns, bool is_hurried)
{
    atomic_store(&stand_in->is_timed, true);
    atomic_store(&stand_in->is_hurried, is_hurried);
    timerfd_settime(stand_in->timer_fd, 0,
                    &(struct itimerspec){.it_value = opal_timespec(delay_ns)}, NULL);
}

static void set_timer(struct pml_stand_in *stand_in, uint32_t delay_ns)
{
    if (!atomic_load(&stand_in->is_hurried) || delay_ns < SHORTEST_DELAY_NS)
        start_timer(stand_in, delay_ns, delay_ns <= SHORTEST_DELAY_NS);
}

static void hurry(struct pml_stand_in *stand_in)
{
    const uint32_t delay_ns = (atomic_load(&stand_in->is_hurried) ? 2 : 1) * SHORTEST_DELAY_NS;
    stand_in->hurried_until = opal_now_ns() + delay_ns;
    start_timer(stand_in, delay_ns, true);
}

void pml_stand_in_relieve(struct pml_engine *engine)
{
    struct pml_stand_in *stand_in = &engine->stand_in;
    const bool was_asleep = atomic_load_explicit(&stand_in->is_asleep, memory_order_relaxed);
    engine->owner.is_standing_in = false;
    stop_sleeping(engine);
    /* It still watches the descriptors, until its next turn. */
    if (was_asleep && !atomic_load(&stand_in->is_timed))
        set_timer(stand_in, atomic_load(&stand_in->delay_ns));
    opal_list_splice(&engine->ready, &stand_in->for_program);
    if (atomic_load(&engine->is_asked))
        atomic_store(&engine->owner.has_notices, true);
}

/* Takes in what a nudge was for; false if that is more than a call should bear. */
static bool catch_up(struct pml_engine *engine)
{
    pml_poll_all_next(engine);
    for (unsigned pass = 0; pass < BRIEFING_PASSES; pass++)
        if (pml_poll(engine) == 0)
            return true;
    return false;
}

/* Connecting takes many short turns of several threads, and beside a program that computes, each
 * may wait for the scheduler's next tick. So a call stays for it, though only the first of a burst.
 */
static void stay_for_connection(struct pml_engine *engine)
{
    const uint64_t start = opal_now_ns();
    if (start < engine->stand_in.next_stay)
        return;
    engine->stand_in.next_stay = start + STAY_INTERVAL_NS;
    while (engine->connecting > 0 && opal_now_ns() - start < STAY_NS)
        if (pml_poll(engine) == 0)
            sched_yield();
}

void pml_stand_in_brief(struct pml_engine *engine)
{
    struct pml_stand_in *stand_in = &engine->stand_in;
    atomic_uchar *gate = &engine->worker.lock.gate;
    const bool was_called = atomic_fetch_and(gate, ~PML_GATE_CALLED) & PML_GATE_CALLED;
    const bool is_wanted = stand_in->is_enabled && !pml_is_watched_by_program(engine);
    if (is_wanted && engine->connecting > 0)
        stay_for_connection(engine);
    /* After a blocking send little can be held back, and a pass is cheaper than the timer. */
    const bool polls_now = was_called || (stand_in->must_hurry && stand_in->work == 0);
    stand_in->must_hurry &= !(is_wanted && polls_now);
    const bool is_behind = is_wanted && polls_now && (!catch_up(engine) || has_callbacks(engine));
    atomic_fetch_and(gate, ~PML_GATE_WORK);
    if (!is_wanted)
        return;
    fegetmode(&stand_in->rounding);
    if (engine->connecting > 0)
        set_timer(stand_in, URGENT_DELAY_NS);
    else if (stand_in->must_hurry)
        hurry(stand_in);
    else if (is_behind)
        set_timer(stand_in, opal_max(URGENT_DELAY_NS, atomic_load(&stand_in->delay_ns) / 4));
    else if (!atomic_load(&stand_in->is_timed) && (has_work(engine) || pml_nudge_after(engine, 0)))
        set_timer(stand_in, atomic_load(&stand_in->delay_ns));
    stand_in->must_hurry = false;
}

/* The service thread's side */

struct outcome {
    bool has_worked, has_run_callbacks, is_idle;
};

static bool must_stop(const struct pml_engine *engine)
{
    return atomic_load_explicit(&engine->worker.lock.contenders, memory_order_relaxed) > 0 ||
           atomic_load_explicit(&is_exiting, memory_order_relaxed);
}

static struct outcome work_for_a_while(struct pml_engine *engine)
{
    struct outcome outcome = {0};
    const uint64_t end = opal_now_ns() + TURN_NS;
    pml_poll_all_next(engine);
    do {
        const bool has_polled_work = pml_poll(engine) > 0;
        const bool has_ready = has_callbacks(engine);
        while (has_callbacks(engine) && !must_stop(engine) && pml_run_callback(engine) &&
               opal_now_ns() < end)
            continue;
        outcome.has_run_callbacks |= has_ready;
        outcome.is_idle = !has_polled_work && !has_ready;
        outcome.has_worked |= !outcome.is_idle;
    } while (!outcome.is_idle && !must_stop(engine) && opal_now_ns() < end);
    return outcome;
}

/* A peer that is in the library now will probably answer unasked, so it gets a few more chances.
 * False if a nudge has to wait for its transport. */
static bool nudge_peers(struct pml_engine *engine)
{
    const uint32_t delay_ns = atomic_load(&engine->stand_in.delay_ns);
    if (delay_ns == LONGEST_DELAY_NS) {
        pml_nudge_all(engine);
        return opal_list_is_empty(&engine->nudges.peers);
    }
    if (pml_nudge_after(engine, delay_ns) && !atomic_load(&engine->stand_in.is_timed))
        set_timer(&engine->stand_in, delay_ns);
    return true;
}

/* With the lock. */
static void work(struct pml_engine *engine)
{
    struct pml_stand_in *stand_in = &engine->stand_in;
    engine->owner.is_standing_in = true;
    if (engine->is_armed)
        opal_bell_silence(&engine->owner.bell);
    engine->is_armed = false;
    fesetmode(&stand_in->rounding);
    const struct outcome outcome = work_for_a_while(engine);
    if (outcome.has_worked)
        atomic_store(&stand_in->delay_ns, SHORTEST_DELAY_NS);
    if (must_stop(engine))
        return;
    const bool is_through = outcome.is_idle && nudge_peers(engine);
    /* A peer that has had an answer often asks again. */
    if (is_through && !outcome.has_run_callbacks && !has_work(engine)) {
        stop_sleeping(engine);
    } else if (outcome.is_idle && pml_arm(engine)) {
        atomic_store_explicit(&stand_in->is_asleep, true, memory_order_relaxed);
        event_add(stand_in->descriptors, NULL);
        if (engine->unrung_sources > 0 && !atomic_load(&stand_in->is_timed))
            set_timer(stand_in, atomic_load(&stand_in->delay_ns));
    } else {
        /* As a timeout, it comes after a look at the other events. */
        event_add(stand_in->call, &(struct timeval){0});
    }
}

static void take_turn(struct pml_engine *engine)
{
    atomic_store(&is_in_turn, true);
    if (!atomic_load(&is_exiting) && pml_lock_claim(engine)) {
        if (!pml_is_watched_by_program(engine))
            work(engine);
        pml_lock_return(engine);
    }
    atomic_store(&is_in_turn, false);
    if (!atomic_load_explicit(&engine->stand_in.is_asleep, memory_order_relaxed))
        event_del(engine->stand_in.descriptors);
}

static void on_call(evutil_socket_t fd, short what, void *engine)
{
    (void)fd, (void)what;
    take_turn(engine);
}

/* The program does not take this event away when it returns, so one may come late. */
static void on_descriptors(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct pml_engine *engine = argument;
    if (atomic_load_explicit(&engine->stand_in.is_asleep, memory_order_relaxed))
        take_turn(engine);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct pml_stand_in *stand_in = &((struct pml_engine *)argument)->stand_in;
    uint64_t expiries;
    if (read(fd, &expiries, sizeof expiries) < 0)
        return;
    atomic_store(&stand_in->is_timed, false);
    atomic_store(&stand_in->is_hurried, false);
    /* First, since the program may brief us before the turn has failed. */
    atomic_store(&stand_in->delay_ns,
                 opal_min(2 * atomic_load(&stand_in->delay_ns), LONGEST_DELAY_NS));
    take_turn(argument);
}

static void on_nudge(struct btl_owner *owner)
{
    struct event *call = opal_container_of(owner, struct pml_engine, owner)->stand_in.call;
    if (call)
        event_active(call, EV_TIMEOUT, 0);
}

static weft_status make_events(void *argument, struct opal_reason *reason)
{
    struct pml_engine *engine = argument;
    struct pml_stand_in *stand_in = &engine->stand_in;
    struct event_base *base = opal_service_base();
    stand_in->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (stand_in->timer_fd < 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "%s", strerror(errno));
    stand_in->timer = event_new(base, stand_in->timer_fd, EV_READ | EV_PERSIST, on_timer, engine);
    stand_in->call = evtimer_new(base, on_call, engine);
    stand_in->descriptors = event_new(base, engine->epoll_fd, EV_READ, on_descriptors, engine);
    if (!stand_in->timer || !stand_in->call || !stand_in->descriptors ||
        event_add(stand_in->timer, NULL) != 0)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    return WEFT_OK;
}

weft_status pml_stand_in_start(struct pml_engine *engine)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    struct pml_stand_in *stand_in = &engine->stand_in;
    stand_in->is_enabled = true;
    opal_list_init(&stand_in->for_program);
    fegetmode(&stand_in->rounding);
    atomic_init(&stand_in->delay_ns, SHORTEST_DELAY_NS);
    engine->owner.nudged = on_nudge;
    engine->owner.poll_soon = poll_soon;
    struct opal_reason reason;
    const weft_status status = opal_service_try(make_events, engine, &reason);
    if (status != WEFT_OK)
        opal_log_once("stand-in",
                      "cannot make a worker's timer: %s. Check the limits on open files and memory "
                      "(ulimit -a)",
                      reason.text);
    return status;
}

static void free_events(void *argument)
{
    struct pml_stand_in *stand_in = argument;
    struct event **const events[] = {&stand_in->timer, &stand_in->call, &stand_in->descriptors};
    for (size_t i = 0; i < opal_count_of(events); i++) {
        if (*events[i])
            event_free(*events[i]);
        *events[i] = NULL;
    }
    if (stand_in->timer_fd >= 0)
        close(stand_in->timer_fd);
}

void pml_dismiss_stand_in(struct pml_worker *worker)
{
    struct pml_stand_in *stand_in = &pml_engine_of(worker)->stand_in;
    pml_enter(worker);
    if (stand_in->is_enabled)
        opal_service_call(free_events, stand_in);
    stand_in->is_enabled = false;
    pml_leave(worker);
}
