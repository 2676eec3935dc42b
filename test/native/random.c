/* usage: random SEED MESSAGES
 * Two threads on one worker, and child processes that dial it, send, receive, cancel and close at
 * random, while children are killed. Every operation must complete exactly once: its record and its
 * buffer are freed at that completion, so a sanitizer sees any later touch. */
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "test/native/process.h"

enum { ENDPOINTS = 8, OPERATIONS = 48, CHILDREN = 3, CHILD_STEPS = 1500, KILL_EVERY = 400 };

struct operation {
    weft_completion_kind kind;
    weft_request request;
    uint8_t *buffer;
};

static weft_worker *worker;
static bool is_child;

/* Guards the books. Polling happens outside it, beside the other thread's calls. */
static pthread_mutex_t books = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t polling = PTHREAD_MUTEX_INITIALIZER;
static weft_endpoint endpoints[ENDPOINTS];
static struct operation *operations[OPERATIONS];
static unsigned long received, canceled, failed, kills;
static bool is_ending;
static bool awaits_failure; /* a death can take longer to notice than an endpoint stays open */

static unsigned below(uint64_t *seed, unsigned bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*seed >> 33) % bound;
}

static size_t any_length(uint64_t *seed)
{
    static const unsigned bounds[] = {64, 64, 5000, 70000, 600000};
    return below(seed, bounds[below(seed, 5)]);
}

static void forget(struct operation **slot)
{
    free((*slot)->buffer);
    free(*slot);
    *slot = NULL;
}

/* Returns NULL if too many are open. */
static struct operation **open_operation(weft_completion_kind kind, size_t length)
{
    /* Receives leave room, or everybody could end up waiting for somebody to send. */
    for (size_t i = 0; i < (kind == WEFT_RECEIVED ? OPERATIONS / 4 : OPERATIONS); i++) {
        struct operation **slot = &operations[kind == WEFT_RECEIVED ? i : OPERATIONS - 1 - i];
        if (*slot || (kind != WEFT_RECEIVED && slot < operations + OPERATIONS / 4))
            continue;
        REQUIRE((*slot = malloc(sizeof **slot)));
        **slot = (struct operation){kind, 0, malloc(length + 1)};
        REQUIRE((*slot)->buffer);
        return slot;
    }
    return NULL;
}

static void started(struct operation **slot, weft_status status)
{
    REQUIRE(status != WEFT_ERR_INVALID && status != WEFT_ERR_NOT_CONNECTED);
    if (status != WEFT_IN_PROGRESS)
        forget(slot);
}

static void close_endpoint(weft_endpoint *endpoint, weft_close_mode mode)
{
    struct operation **slot = mode == WEFT_CLOSE_FLUSH ? open_operation(WEFT_CLOSED, 0) : NULL;
    if (slot)
        started(slot, weft_close(worker, *endpoint, mode, slot));
    else
        REQUIRE(weft_close(worker, *endpoint, WEFT_CLOSE_FORCE, NULL) == WEFT_OK);
    *endpoint = 0;
}

static weft_endpoint *find_endpoint(weft_endpoint wanted)
{
    for (size_t i = 0; i < ENDPOINTS; i++)
        if (endpoints[i] == wanted)
            return &endpoints[i];
    return NULL;
}

static void take(weft_completion done)
{
    if (done.kind == WEFT_ACCEPTED) {
        if (find_endpoint(0) && !is_ending)
            *find_endpoint(0) = done.peer;
        else
            close_endpoint(&done.peer, WEFT_CLOSE_FORCE);
        return;
    }
    if (done.kind == WEFT_PEER_CLOSED || done.kind == WEFT_FAILED) {
        failed += done.kind == WEFT_FAILED;
        if (find_endpoint(done.peer))
            close_endpoint(find_endpoint(done.peer), WEFT_CLOSE_FLUSH);
        return;
    }
    struct operation **slot = done.context;
    REQUIRE(*slot && (*slot)->kind == done.kind);
    canceled += done.status == WEFT_ERR_CANCELED;
    if (done.kind == WEFT_RECEIVED &&
        (done.status == WEFT_OK || done.status == WEFT_ERR_TRUNCATED)) {
        REQUIRE(done.message_length == done.tag >> 8);
        for (size_t i = 0; i < done.length; i += 1 + i / 64)
            REQUIRE(((const uint8_t *)done.buffer)[i] == pattern_at(i, done.tag));
        received++;
    }
    if (done.kind != WEFT_RECEIVED || (done.flags & WEFT_RELEASED))
        forget(slot);
}

/* One thread at a time, so that a buffer's slices are looked at before its release. */
static void take_completions(double patience)
{
    if (pthread_mutex_trylock(&polling) != 0) {
        sched_yield();
        return;
    }
    weft_completion done[16];
    size_t count = 0;
    weft_wait(worker, done, 16, &count, patience);
    pthread_mutex_lock(&books);
    for (size_t i = 0; i < count; i++)
        take(done[i]);
    pthread_mutex_unlock(&books);
    pthread_mutex_unlock(&polling);
}

static void send_something(uint64_t *seed, weft_endpoint endpoint)
{
    const size_t length = any_length(seed);
    const uint64_t tag = length << 8 | below(seed, 4);
    struct operation **slot = open_operation(WEFT_SENT, length);
    if (!slot)
        return;
    for (size_t i = 0; i < length; i += 1 + i / 64)
        (*slot)->buffer[i] = pattern_at(i, tag);
    started(slot,
            weft_send(worker, endpoint, tag, (*slot)->buffer, length, slot, &(*slot)->request));
}

static void receive_something(uint64_t *seed)
{
    const size_t length = any_length(seed) * 2;
    const uint64_t tag = below(seed, 4), mask = below(seed, 4);
    struct operation **slot = open_operation(WEFT_RECEIVED, length);
    if (slot && below(seed, 2))
        started(slot,
                weft_recv(worker, tag, mask, (*slot)->buffer, length, slot, &(*slot)->request));
    else if (slot)
        started(slot, weft_recv_multi(worker, tag, mask, (*slot)->buffer, length, below(seed, 100),
                                      slot, &(*slot)->request));
}

static void act(uint64_t *seed)
{
    weft_endpoint *endpoint = &endpoints[below(seed, is_child ? 2 : ENDPOINTS)];
    const struct operation *operation = operations[below(seed, OPERATIONS)];
    const unsigned choice = below(seed, 200);
    struct operation **slot;
    if (choice < 90)
        receive_something(seed);
    else if (choice < 100 && operation && operation->request)
        weft_cancel(worker, operation->request);
    else if (choice == 100 && (slot = open_operation(WEFT_FLUSHED, 0)))
        started(slot, weft_worker_flush(worker, slot));
    else if (!*endpoint && is_child)
        *endpoint = connect_to_parent(worker, WEFT_ERRORS_PEER);
    else if (*endpoint && choice >= 198 && !awaits_failure)
        close_endpoint(endpoint, choice == 198 ? WEFT_CLOSE_FLUSH : WEFT_CLOSE_FORCE);
    else if (*endpoint && choice >= 195 && (slot = open_operation(WEFT_FLUSHED, 0)))
        started(slot, weft_flush(worker, *endpoint, slot));
    else if (*endpoint)
        send_something(seed, *endpoint);
}

static void step(uint64_t *seed)
{
    pthread_mutex_lock(&books);
    act(seed);
    pthread_mutex_unlock(&books);
    take_completions(below(seed, 4) ? 0 : 1e-4);
}

static void *keep_stepping(void *seed)
{
    for (bool has_ended = false; !has_ended;) {
        step(seed);
        pthread_mutex_lock(&books);
        has_ended = is_ending;
        pthread_mutex_unlock(&books);
    }
    return NULL;
}

static void reap(pid_t *child, bool kills_it)
{
    int status;
    if (kills_it && kill(*child, SIGKILL) == 0)
        kills++;
    if (waitpid(*child, &status, kills_it ? 0 : WNOHANG) != *child)
        return;
    REQUIRE(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    *child = 0;
}

/* It counts messages rather than steps, so a slow machine does the same work. */
static void run_parent(uint64_t seed, unsigned long messages)
{
    pid_t children[CHILDREN] = {0};
    uint64_t other_seed = ~seed;
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, keep_stepping, &other_seed) == 0);
    bool has_failed = false;
    for (unsigned long done = 0, next_kill = KILL_EVERY;
         done < messages || !kills || !has_failed;) {
        pid_t *child = &children[below(&seed, CHILDREN)];
        if (!*child)
            *child = start_role(worker, "child", seed);
        reap(child, done >= next_kill);
        next_kill += done >= next_kill ? KILL_EVERY : 0;
        step(&seed);
        pthread_mutex_lock(&books);
        done = received;
        has_failed = failed > 0;
        awaits_failure = done >= messages;
        pthread_mutex_unlock(&books);
    }
    pthread_mutex_lock(&books);
    is_ending = true;
    pthread_mutex_unlock(&books);
    pthread_join(other, NULL);
    for (size_t i = 0; i < CHILDREN; i++)
        if (children[i])
            reap(&children[i], true);
}

static void finish(void)
{
    is_ending = true;
    for (size_t i = 0; i < ENDPOINTS; i++)
        if (endpoints[i])
            close_endpoint(&endpoints[i], WEFT_CLOSE_FORCE);
    const double deadline = seconds_now() + 60;
    for (size_t i = 0; i < OPERATIONS; i++) {
        if (operations[i] && operations[i]->request)
            weft_cancel(worker, operations[i]->request);
        while (operations[i]) {
            REQUIRE(seconds_now() < deadline);
            take_completions(0.01);
        }
    }
    weft_worker_destroy(worker);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    is_child = strcmp(argv[1], "child") == 0;
    uint64_t seed = strtoull(argv[is_child ? 2 : 1], NULL, 10);
    REQUIRE(weft_worker_create(is_child ? 0 : WEFT_WORKER_THREADS, &worker) == WEFT_OK);
    if (!is_child)
        run_parent(seed, strtoul(argv[2], NULL, 10));
    for (int i = 0; is_child && i < CHILD_STEPS; i++)
        step(&seed);
    finish();
    if (!is_child)
        printf("seed %s: %lu received, %lu canceled, %lu endpoints failed, %lu children killed\n",
               argv[1], received, canceled, failed, kills);
    return 0;
}
