/* What btl/openib does when connections close, break and compete. usage: connections CASE...
 * Most cases need strict.so, and test/rdma/cases.sh has the settings that go with each. */
#include <poll.h>
#include <sys/wait.h>

#include "test/rdma/bare.h"

enum { PATIENT = 60, REGION = 200 * 1000 };

static unsigned short seed[3] = {1};

static size_t random_below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static size_t random_length(void)
{
    static const size_t limits[] = {16, 16, 300, 600, LONG_FRAME + 1};
    return random_below(limits[random_below(opal_count_of(limits))]);
}

static void send_some(struct end *end, size_t most)
{
    for (size_t left = random_below(most + 1); left > 0 && try_to_send(end, random_length());)
        left--;
}

static void await_frames(const struct worker *a, const struct worker *b, unsigned link)
{
    const struct end *near = &a->ends[link], *far = &b->ends[link];
    TURNS_UNTIL (near->received == far->sent && far->received == near->sent)
        REQUIRE(near->failure == WEFT_OK && far->failure == WEFT_OK);
}

struct exposed {
    void *base;
    struct btl_key key;
    struct btl_region *region;
};

static struct exposed expose(struct worker *worker, void *base, size_t length, unsigned access)
{
    struct exposed exposed = {.base = base};
    REQUIRE(ops->expose(worker->module, base, length, access, &exposed.key, &exposed.region) ==
            WEFT_OK);
    return exposed;
}

static struct exposed expose_word(struct worker *worker, uint64_t *word)
{
    *word = 0;
    return expose(worker, word, sizeof *word,
                  BTL_ACCESS_READ | BTL_ACCESS_WRITE | BTL_ACCESS_ATOMIC);
}

/* An atomic adds one. */
static struct btl_transfer access_to(const struct exposed *exposed, enum btl_transfer_kind kind,
                                     size_t offset, void *local, size_t length)
{
    return (struct btl_transfer){.kind = kind,
                                 .local = local,
                                 .length = length,
                                 .remote_address = (uintptr_t)exposed->base + offset,
                                 .key = exposed->key,
                                 .atomic.operand = 1};
}

static weft_status carry_out(const struct end *end, struct btl_transfer transfer)
{
    struct operation operation;
    start_operation(&operation, end, transfer);
    return await_operation(&operation);
}

static void add_one(const struct end *end, const struct exposed *word)
{
    uint64_t old;
    const uint64_t before = *(volatile uint64_t *)word->base;
    REQUIRE(carry_out(end, access_to(word, BTL_FETCH_ADD, 0, &old, sizeof old)) == WEFT_OK);
    REQUIRE(old == before && *(volatile uint64_t *)word->base == before + 1);
}

/* Each bad access has good ones before and behind it, and frames in flight both ways. The target
 * stays outside the library. */
static void refusals(void)
{
    static uint8_t memory[REGION], closed[64], copy[REGION];
    static uint64_t count;
    struct worker *origin = start_worker(false, PATIENT), *target = start_worker(false, PATIENT);
    struct end *end = origin->ends;
    join(origin, target, 0);
    const struct exposed stale = expose(target, memory, REGION, BTL_ACCESS_READ | BTL_ACCESS_WRITE);
    ops->withdraw(target->module, stale.region);
    const struct exposed open = expose(target, memory, REGION, BTL_ACCESS_READ | BTL_ACCESS_WRITE);
    const struct exposed read_only = expose(target, closed, sizeof closed, BTL_ACCESS_READ);
    const struct exposed word = expose_word(target, &count);
    struct exposed wrong = open, recycled = open;
    memset(wrong.key.bytes + 8, 0x5a, 16);
    memcpy(recycled.key.bytes, stale.key.bytes, 8); /* as if the adapter had reused the rkeys */
    const struct btl_transfer bad[] = {access_to(&stale, BTL_WRITE, 100, pattern + 1, 8),
                                       access_to(&recycled, BTL_WRITE, 100, pattern + 1, 8),
                                       access_to(&wrong, BTL_READ, 0, copy, REGION),
                                       access_to(&open, BTL_READ, REGION - 4, copy, 8),
                                       access_to(&read_only, BTL_WRITE, 0, pattern + 1, 64),
                                       access_to(&open, BTL_FETCH_ADD, 0, copy, 8)};
    for (size_t i = 0; i < opal_count_of(bad); i++) {
        struct operation before, culprit, behind;
        uint8_t seen[8];
        send_some(target->ends, 5);
        target->is_away = true;
        send_some(end, 5);
        start_operation(&before, end, access_to(&open, BTL_WRITE, 0, pattern + i, 8));
        start_operation(&culprit, end, bad[i]);
        start_operation(&behind, end, access_to(&open, BTL_READ, 1000, seen, 8));
        send_some(end, 5);
        REQUIRE(await_operation(&culprit) == WEFT_ERR_DENIED);
        REQUIRE(await_operation(&before) == WEFT_OK && await_operation(&behind) == WEFT_OK);
        REQUIRE(memcmp(memory, pattern + i, 8) == 0 && memory[100] == 0 && closed[0] == 0);
        add_one(end, &word);
        target->is_away = false;
        await_frames(origin, target, 0);
    }
}

static void atomic_in_doubt(void)
{
    static uint64_t count;
    uint64_t old;
    struct worker *origin = start_worker(true, PATIENT), *target = start_worker(true, PATIENT);
    join(origin, target, 0);
    const struct exposed word = expose_word(target, &count);
    command("lose-answer", 0);
    REQUIRE(carry_out(origin->ends, access_to(&word, BTL_FETCH_ADD, 0, &old, 8)) ==
            WEFT_ERR_TIMEOUT);
    add_one(origin->ends, &word);
    REQUIRE(count == 2);
}

/* One origin loses the first rail, and the other keeps it. Then it returns. */
static void atomics_move(void)
{
    static uint64_t count;
    struct worker *unlucky = start_worker(true, PATIENT), *lucky = start_worker(true, PATIENT);
    struct worker *target = start_worker(true, PATIENT);
    join(unlucky, target, 0);
    join(lucky, target, 1);
    const struct exposed word = expose_word(target, &count);
    add_one(&lucky->ends[1], &word);
    command("mute", 0);
    command("break", 1);
    REQUIRE(try_to_send(&unlucky->ends[0], 8));
    await_frames(unlucky, target, 0);
    target->is_away = true;
    add_one(&unlucky->ends[0], &word);
    const uint64_t before = counter("reconnections");
    add_one(&lucky->ends[1], &word);
    REQUIRE(counter("reconnections") > before); /* so the first rail has refused it */
    target->is_away = false;

    command("mute", -1);
    const uint64_t degraded = before + 4;
    TURNS_UNTIL (counter("reconnections") >= degraded)
        add_one(&unlucky->ends[0], &word);
}

/* Frames, reads and writes, in both directions on three links, until the counter has risen. */
static void mixed_traffic(const char *goal, uint64_t rise, bool has_atomics)
{
    enum { LINKS = 3 };
    static uint8_t memory[2][REGION], copy[REGION], source[REGION];
    static uint64_t counts[2];
    struct worker *sides[] = {start_worker(true, PATIENT), start_worker(true, PATIENT)};
    struct exposed regions[2], words[2];
    for (unsigned link = 0; link < LINKS; link++)
        join(sides[link % 2], sides[1 - link % 2], link);
    has_atomics &= (sides[0]->ends->endpoint->capabilities & BTL_CAN_ATOMIC) != 0;
    for (int side = 0; side < 2; side++) {
        regions[side] =
            expose(sides[side], memory[side], REGION, BTL_ACCESS_READ | BTL_ACCESS_WRITE);
        if (has_atomics)
            words[side] = expose_word(sides[side], &counts[side]);
    }
    const uint64_t end = counter(goal) + rise;
    TURNS_UNTIL (counter(goal) >= end) {
        const size_t side = random_below(2), link = random_below(LINKS);
        const size_t length = 1 + random_below(random_below(4) ? 1000 : REGION);
        struct end *near = &sides[side]->ends[link];
        send_some(near, 30);
        send_some(&sides[!side]->ends[link], 3);
        if (has_atomics)
            add_one(near, &words[!side]);
        memset(source, (int)random_below(256), length);
        REQUIRE(carry_out(near, access_to(&regions[!side], BTL_WRITE, 0, source, length)) ==
                WEFT_OK);
        REQUIRE(memcmp(memory[!side], source, length) == 0);
        REQUIRE(carry_out(near, access_to(&regions[!side], BTL_READ, 0, copy, length)) == WEFT_OK);
        REQUIRE(memcmp(copy, source, length) == 0);
    }
    for (unsigned link = 0; link < LINKS; link++) {
        TURNS_UNTIL (ops->flush(sides[0]->ends[link].endpoint) == WEFT_OK)
            ;
        await_frames(sides[0], sides[1], link);
    }
}

static void idle_closing(void)
{
    mixed_traffic("idle_closes", 30, true);
}

static void plain_traffic(void)
{
    mixed_traffic("reads", 10, true);
}

static void random_breaks(void)
{
    mixed_traffic("reconnections", 30, false);
}

static void lost_frame(void)
{
    struct worker *sender = start_worker(true, PATIENT), *receiver = start_worker(true, PATIENT);
    join(sender, receiver, 0);
    REQUIRE(try_to_send(sender->ends, 8));
    await_frames(sender, receiver, 0);
    REQUIRE(try_to_send(sender->ends, 8));
    receiver->is_away = true;
    TURNS_UNTIL (ops->flush(sender->ends->endpoint) == WEFT_OK)
        ;
    command("lose-frame", 0);
    receiver->is_away = false;
    TURNS_UNTIL (receiver->ends->failure != WEFT_OK)
        ;
    REQUIRE(receiver->ends->received == 1);
}

/* Datagrams pass, and the read never does. */
static void futile(void)
{
    struct worker *sender = start_worker(true, PATIENT), *receiver = start_worker(true, PATIENT);
    static uint64_t word;
    join(sender, receiver, 0);
    const struct exposed exposed = expose(receiver, pattern, 8, BTL_ACCESS_READ);
    static struct operation read;
    command("lose-answer", 0);
    start_operation(&read, sender->ends, access_to(&exposed, BTL_READ, 0, &word, 8));
    TURNS_UNTIL (sender->ends->failure != WEFT_OK)
        command("lose-answer", 0);
    REQUIRE(!read.is_done);
}

/* How many long frames go to a receiver that is away. */
static uint64_t fill_window(struct end *end)
{
    const uint64_t before = end->sent;
    do
        TURNS_UNTIL (ops->flush(end->endpoint) == WEFT_OK)
            ;
    while (try_to_send(end, LONG_FRAME));
    return end->sent - before;
}

static void stream(struct worker *sender, struct worker *receiver, unsigned link, unsigned frames)
{
    for (unsigned i = 0; i < frames; i++)
        TURNS_UNTIL (try_to_send(&sender->ends[link], 1000))
            ;
    await_frames(sender, receiver, link);
}

/* A shared queue of 64 buffers, for more senders than one pool of it serves. */
static void credits(void)
{
    enum { SENDERS = 40, SHARED = 64 };
    struct worker *sender = start_worker(true, PATIENT), *busy = start_worker(true, PATIENT);
    struct worker *other = start_worker(true, PATIENT);
    for (unsigned link = 0; link < SENDERS; link++)
        join(sender, busy, link);
    join(sender, other, SENDERS);
    for (unsigned link = 1; link < 8; link++)
        stream(sender, busy, link, 20);

    busy->is_away = true;
    uint64_t total = 0;
    for (unsigned link = 0; link < SENDERS; link++) {
        const uint64_t count = fill_window(&sender->ends[link]);
        REQUIRE(count > 0);
        total += count;
    }
    REQUIRE(total <= 2 * SHARED);
    stream(sender, other, SENDERS, 100);
    busy->is_away = false;
    for (unsigned link = 0; link < SENDERS; link++)
        await_frames(sender, busy, link);

    /* The idle ones have borrowed nearly everything, and have to give it back. */
    stream(sender, busy, 0, 300);
    busy->is_away = true;
    REQUIRE(fill_window(&sender->ends[0]) > SHARED / 8);
}

/* Without a turn no send completes, as if the peers' adapters were silent. Their credits would
 * cover all send buffers twice. */
static void stuck_peers(void)
{
    enum { STUCK = 4 };
    struct worker *sender = start_worker(true, PATIENT), *receiver = start_worker(true, PATIENT);
    for (unsigned link = 0; link <= STUCK; link++)
        join(sender, receiver, link);
    for (unsigned link = 0; link < STUCK; link++)
        while (try_to_send(&sender->ends[link], LONG_FRAME))
            continue;
    REQUIRE(try_to_send(&sender->ends[STUCK], LONG_FRAME));
    for (unsigned link = 0; link <= STUCK; link++)
        await_frames(sender, receiver, link);
}

/* With room for two rings, each link in turn is the busiest. Then the receiver sleeps. */
static void rings(void)
{
    enum { LINKS = 4 };
    struct worker *sender = start_worker(true, PATIENT), *receiver = start_worker(true, PATIENT);
    for (unsigned link = 0; link < LINKS; link++)
        join(sender, receiver, link);
    for (unsigned turn = 0; turn < 2 * LINKS; turn++) {
        const uint64_t before = counter("rings");
        struct end *end = &sender->ends[turn % LINKS];
        TURNS_UNTIL (counter("rings") > before)
            try_to_send(end, random_below(480));
        for (int i = 0; i < 40; i++) {
            TURNS_UNTIL (try_to_send(end, random_below(480)))
                ;
            take_turns();
        }
        await_frames(sender, receiver, turn % LINKS);
        struct pollfd readable = {.fd = receiver->module->wait_fd, .events = POLLIN};
        receiver->is_away = true;
        TURNS_UNTIL (ops->arm(receiver->module) && ops->progress(receiver->module) == 0 &&
                     poll(&readable, 1, 100) == 0)
            ops->progress(receiver->module);
        REQUIRE(try_to_send(end, 8) && poll(&readable, 1, 1000 * PATIENT) == 1);
        receiver->is_away = false;
    }
}

/* For strict.so to count. */
static void burst(void)
{
    struct worker *sender = start_worker(true, PATIENT), *receiver = start_worker(true, PATIENT);
    join(sender, receiver, 0);
    for (int i = 0; i < 64; i++) {
        REQUIRE(try_to_send(sender->ends, 8));
        await_frames(sender, receiver, 0);
        TURNS_UNTIL (ops->flush(sender->ends->endpoint) == WEFT_OK)
            ;
    }
    command("start", 0);
    for (int i = 0; i < 24; i++)
        REQUIRE(try_to_send(sender->ends, 8));
    command("stop", 0);
    await_frames(sender, receiver, 0);
}

static long status_kib(const char *field)
{
    char line[128];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtol(line + strlen(field), NULL, 10);
    REQUIRE(file && fclose(file) == 0);
    return value;
}

static unsigned number_in(const char *variable)
{
    REQUIRE(getenv(variable));
    return (unsigned)strtoul(getenv(variable), NULL, 10);
}

static bool has_on_all(const struct worker *worker, unsigned first, unsigned count, uint64_t frames)
{
    for (const struct end *end = worker->ends + first; end < worker->ends + first + count; end++) {
        REQUIRE(end->failure == WEFT_OK);
        if (!end->endpoint || end->received < frames)
            return false;
    }
    return true;
}

static void call_all_at_once(int from_server, unsigned first, unsigned count)
{
    struct contact server;
    struct worker *worker = start_worker(false, number_in("DEADLINE"));
    REQUIRE(read(from_server, &server, sizeof server) == sizeof server);
    for (unsigned link = first; link < first + count; link++)
        start_dialling(worker, &server, link);
    TURNS_UNTIL (has_on_all(worker, first, count, 0))
        usleep(50000);
    for (unsigned link = first; link < first + count; link++)
        TURNS_UNTIL (try_to_send(&worker->ends[link], 8))
            ;
    TURNS_UNTIL (has_on_all(worker, first, count, 1))
        usleep(50000);
}

/* Lets this process run for only so many hundredths of the time, as a CPU quota does. */
static pid_t start_throttle(unsigned percent)
{
    enum { PERIOD_US = 200 * 1000 };
    const pid_t worker = getpid(), throttle = fork();
    REQUIRE(throttle >= 0);
    if (throttle > 0)
        return throttle;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    const struct timespec running = opal_timespec(UINT64_C(1000) * PERIOD_US / 100 * percent);
    while (sigtimedwait(&ending, NULL, &running) < 0) {
        kill(worker, SIGSTOP);
        usleep(PERIOD_US / 100 * (100 - percent));
        kill(worker, SIGCONT);
    }
    _exit(0);
}

/* $PEERS callers in several processes, each with $DEADLINE seconds to connect. With $CPU_PERCENT,
 * the worker that they call is starved meanwhile. */
static void storm(void)
{
    enum { PROCESSES = 4 };
    const unsigned each = number_in("PEERS") / PROCESSES, peers = each * PROCESSES;
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    for (unsigned i = 0; i < PROCESSES; i++)
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            call_all_at_once(ends[0], i * each, each);
            _exit(0);
        }
    struct worker *server = start_worker(false, number_in("DEADLINE"));
    const struct contact contact = contact_of(server);
    const long pinned = status_kib("VmPin:"), resident = status_kib("VmRSS:");
    const double start = seconds_now();
    const pid_t throttle = getenv("CPU_PERCENT") ? start_throttle(number_in("CPU_PERCENT")) : 0;
    for (unsigned i = 0; i < PROCESSES; i++)
        REQUIRE(write(ends[1], &contact, sizeof contact) == sizeof contact);
    TURNS_UNTIL (has_on_all(server, 0, peers, 1))
        REQUIRE(usleep(50000) == 0 && waitpid(-1, NULL, WNOHANG) == 0);
    REQUIRE(!throttle || kill(throttle, SIGTERM) == 0);
    printf("%u peers connected in %.0f s: %ld KiB registered and %ld KiB resident for each\n",
           peers, seconds_now() - start, (status_kib("VmPin:") - pinned) / peers,
           (status_kib("VmRSS:") - resident) / peers);
    for (unsigned link = 0; link < peers; link++)
        TURNS_UNTIL (try_to_send(&server->ends[link], 8))
            ;
    for (int i = 0, status; i < PROCESSES + (throttle > 0); i++) {
        TURNS_UNTIL (waitpid(-1, &status, WNOHANG) > 0)
            usleep(50000);
        REQUIRE(status == 0);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"refusals", refusals}, {"doubt", atomic_in_doubt}, {"move", atomics_move},
                 {"idle", idle_closing}, {"breaks", random_breaks},  {"lost", lost_frame},
                 {"futile", futile},     {"credits", credits},       {"rings", rings},
                 {"burst", burst},       {"plain", plain_traffic},   {"storm", storm},
                 {"stuck", stuck_peers}};
    for (int i = 1; i < argc; i++) {
        size_t found = 0;
        while (strcmp(cases[found].name, argv[i]) != 0)
            REQUIRE(++found < opal_count_of(cases));
        cases[found].run();
        stop_workers();
        printf("ok %s\n", argv[i]);
    }
    return 0;
}
