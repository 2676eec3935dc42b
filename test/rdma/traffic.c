/* MPI traffic that aims at btl/openib. usage: traffic CASE... */
#include <mpi-ext.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/rdma/traffic.h"

enum { THREADS = 4, STORM_MESSAGES = 3, RANKS_MAX = 64 };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle meters[COUNTERS];

static void start_counting(void)
{
    static const char *const names[] = {"btl_openib_connections",   "btl_openib_reads",
                                        "btl_openib_writes",        "btl_openib_bounces",
                                        "btl_openib_registrations", "btl_openib_reconnections",
                                        "btl_openib_idle_closes",   "btl_openib_rings"};
    int unused;
    CHECK(MPI_T_init_thread(MPI_THREAD_SINGLE, &unused) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
    for (int i = 0; i < COUNTERS; i++) {
        int index;
        CHECK(MPI_T_pvar_get_index(names[i], MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
        CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &meters[i], &unused) == MPI_SUCCESS);
        CHECK(MPI_T_pvar_start(session, meters[i]) == MPI_SUCCESS);
    }
}

unsigned long long count_of(enum counter counter)
{
    unsigned long long value;
    CHECK(MPI_T_pvar_read(session, meters[counter], &value) == MPI_SUCCESS);
    return value;
}

int own_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static int job_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= RANKS_MAX);
    return size;
}

static uint64_t word_at(size_t place, uint64_t seed)
{
    return seed * 0x9e3779b97f4a7c15U + place;
}

void fill(void *buffer, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length / 8; i++)
        ((uint64_t *)buffer)[i] = word_at(i, seed);
}

bool is_filled(const void *buffer, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length / 8; i++)
        if (((const uint64_t *)buffer)[i] != word_at(i, seed))
            return false;
    return true;
}

void pass_over(void *buffer, size_t length, uint64_t seed)
{
    if (own_rank() == 0) {
        MPI_Send(buffer, (int)length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, (int)length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(is_filled(buffer, length, seed));
    }
}

/* An inline, a read and a buffered message to everyone, before any connection exists. */
static void *send_to_all(void *argument)
{
    static const int lengths[STORM_MESSAGES] = {8, 32 * KIB, KIB};
    const int tag = *(const int *)argument;
    const int size = job_size();
    const int rank = own_rank();
    MPI_Request requests[RANKS_MAX * STORM_MESSAGES];
    char *outgoing = allocate(32 * KIB);
    char *incoming = allocate(32 * KIB);
    fill(outgoing, 32 * KIB, (uint64_t)rank * THREADS + (uint64_t)tag);
    for (int i = 0; i < size * STORM_MESSAGES; i++)
        MPI_Isend(outgoing, lengths[i / size], MPI_BYTE, i % size, tag, MPI_COMM_WORLD,
                  &requests[i]);
    int arrived[RANKS_MAX] = {0};
    for (int i = 0; i < size * STORM_MESSAGES; i++) {
        MPI_Status status;
        int length;
        MPI_Recv(incoming, 32 * KIB, MPI_BYTE, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &length);
        CHECK(arrived[status.MPI_SOURCE] < STORM_MESSAGES);
        CHECK(length == lengths[arrived[status.MPI_SOURCE]++]);
        CHECK(is_filled(incoming, (size_t)length,
                        (uint64_t)status.MPI_SOURCE * THREADS + (uint64_t)tag));
    }
    MPI_Waitall(size * STORM_MESSAGES, requests, MPI_STATUSES_IGNORE);
    free(outgoing);
    free(incoming);
    return NULL;
}

static void counts_everyone(void)
{
    CHECK(count_of(CONNECTIONS) == (unsigned)job_size() - 1);
}

static void storm(void)
{
    send_to_all(&(int){0});
}

static void storm_of_threads(void)
{
    pthread_t threads[THREADS];
    int tags[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        CHECK(pthread_create(&threads[i], NULL, send_to_all, &tags[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Nobody leaves for the closing barrier before all have counted. */
static void ring(void)
{
    const int size = job_size();
    const int rank = own_rank();
    for (int step = 0; step < 2 * size; step++) {
        int heard;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &heard, 1, MPI_INT,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(heard == (rank + size - 1) % size);
        if (step == size - 1)
            printf("rank %d has %llu connections\n", rank, count_of(CONNECTIONS));
    }
}

static void pass_large(size_t length)
{
    char *buffer = allocate(length);
    if (own_rank() == 0)
        fill(buffer, length, 1);
    const unsigned long long before = count_of(READS);
    pass_over(buffer, length, 1);
    if (own_rank() == 1)
        printf("%zu MiB took %llu reads\n", length / MIB, count_of(READS) - before);
    free(buffer);
}

static void large(void)
{
    pass_large(4 * MIB);
}

static void huge(void)
{
    pass_large(64 * MIB);
}

/* Around the limits of inline data, of a frame, of eager sending and of reading. */
static void sizes(void)
{
    static const size_t middles[] = {8, 56, 232, 4 * KIB, 12 * KIB, 16 * KIB, 64 * KIB, MIB};
    char *buffer = allocate(MIB + 8);
    for (size_t i = 0; i < sizeof middles / sizeof *middles; i++) {
        for (size_t length = middles[i] - 8; length <= middles[i] + 8; length += 8) {
            fill(buffer, length, length + (size_t)own_rank());
            pass_over(buffer, length, length);
        }
    }
    free(buffer);
}

/* Everyone overruns rank 0's credits and receive buffers, and their own send queues. */
static void flood(void)
{
    enum { MESSAGES = 400 };
    uint64_t words[128];
    int next[RANKS_MAX] = {0};
    if (own_rank() == 0)
        usleep(200000);
    for (int i = 0; own_rank() > 0 && i < MESSAGES; i++) {
        fill(words, sizeof words, (uint64_t)i);
        MPI_Send(words, i % 3 ? 1 : 128, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; own_rank() == 0 && i < MESSAGES * (job_size() - 1); i++) {
        MPI_Status status;
        MPI_Recv(words, 128, MPI_UINT64_T, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
        const int number = next[status.MPI_SOURCE]++;
        CHECK(is_filled(words, number % 3 ? 8 : sizeof words, (uint64_t)number));
    }
}

/* Each rank writes to its right neighbour's window, and reads that back. */
static void put_and_get(void)
{
    static const int lengths[] = {8, KIB, 300 * KIB};
    enum { LONGEST = 300 * KIB };
    const int target = (own_rank() + 1) % job_size();
    char *exposed = allocate(LONGEST);
    char *local = allocate(LONGEST);
    MPI_Win window;
    MPI_Win_create(exposed, LONGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        const int length = lengths[i];
        fill(local, (size_t)length, (uint64_t)length + (uint64_t)target);
        MPI_Put(local, length, MPI_BYTE, target, 0, length, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK(is_filled(exposed, (size_t)length, (uint64_t)length + (uint64_t)own_rank()));
        memset(local, 0, (size_t)length);
        MPI_Get(local, length, MPI_BYTE, target, 0, length, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK(is_filled(local, (size_t)length, (uint64_t)length + (uint64_t)target));
    }
    MPI_Win_free(&window);
    printf("rank %d made %llu writes and %llu bounces\n", own_rank(), count_of(WRITES),
           count_of(BOUNCES));
    free(exposed);
    free(local);
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(10000);
}

static void make_file(const char *name)
{
    FILE *file = fopen(name, "w");
    CHECK(file != NULL && fclose(file) == 0);
}

/* Rank 1 stays outside MPI until rank 0 has connected and sent, and the file "go" exists. */
static void connects_to_busy_rank(void)
{
    uint64_t word;
    fill(&word, sizeof word, (uint64_t)own_rank());
    if (own_rank() == 1)
        await_file("sent");
    else
        await_file("go");
    pass_over(&word, sizeof word, 0);
    make_file("sent");
}

/* The test continues it. */
static void rank_1_stops(void)
{
    if (own_rank() == 1) {
        FILE *file = fopen("pid", "w");
        CHECK(file != NULL && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0);
        raise(SIGSTOP);
    } else {
        await_file("stopped");
    }
}

/* Rank 0 has to connect to rank 1 while that is stopped; with `breaks`, for the second time. */
static void call_stopped_rank(bool breaks)
{
    uint64_t word;
    fill(&word, sizeof word, (uint64_t)own_rank());
    if (breaks)
        MPI_Barrier(MPI_COMM_WORLD);
    rank_1_stops();
    if (own_rank() == 0) {
        CHECK(!breaks || access("strict:break", 1) == 0);
        make_file("calling");
    }
    pass_over(&word, sizeof word, 0);
}

static void connects_to_stopped_rank(void)
{
    call_stopped_rank(false);
}

static void reconnects_to_stopped_rank(void)
{
    call_stopped_rank(true);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(count_of(RECONNECTIONS) > 0);
}

/* A fetch-and-add is three atomics: into the target's gate, on the element, and out again. Each in
 * turn loses its answer. */
static void atomics_in_doubt(void)
{
    for (int lost = 0; lost < 3; lost++) {
        uint64_t count = 0, one = 1, old;
        MPI_Win window;
        MPI_Win_create(&count, sizeof count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
        if (own_rank() == 0) {
            CHECK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window) == MPI_SUCCESS);
            CHECK(MPI_Win_flush(1, window) == MPI_SUCCESS);
            CHECK(access("strict:lose-answer", lost) == 0);
            const int added =
                class_of(MPI_Fetch_and_op(&one, &old, MPI_UINT64_T, 1, 0, MPI_SUM, window));
            CHECK(added == (lost == 0   ? MPIX_ERR_REVOKED
                            : lost == 1 ? MPI_ERR_OTHER
                                        : MPI_SUCCESS));
            FAILS(lost == 1 ? MPI_SUCCESS : MPIX_ERR_REVOKED, MPI_Win_unlock(1, window));
        }
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(own_rank() == 0 || *(volatile uint64_t *)&count == (lost > 0));
        FAILS(lost == 1 ? MPI_SUCCESS : MPIX_ERR_REVOKED, MPI_Win_fence(0, window));
        MPI_Win_free(&window);
    }
}

/* Rank 1 learns of the flush through a file, so that no message of rank 0 pushes the puts along. */
static void flush_places_puts(void)
{
    enum { SHORT_PUTS = 40, SHORT = 2 * KIB, LENGTH = 400 * KIB };
    char *exposed = memset(allocate(LENGTH), 0, LENGTH);
    char *local = allocate(LENGTH);
    MPI_Win window;
    MPI_Win_create(exposed, LENGTH, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    if (own_rank() == 0) {
        fill(local, LENGTH, 5);
        for (int at = 0, length; at < LENGTH; at += length) {
            length = at < SHORT_PUTS * SHORT ? SHORT : LENGTH - at;
            MPI_Put(local + at, length, MPI_BYTE, 1, at, length, MPI_BYTE, window);
        }
        MPI_Win_flush(1, window);
        CHECK(count_of(WRITES) > SHORT_PUTS);
        make_file("flushed");
    }
    while (access(own_rank() == 0 ? "checked" : "flushed", F_OK) != 0) {
        MPI_Win_sync(window);
        usleep(1000);
    }
    MPI_Win_sync(window);
    CHECK(own_rank() == 0 || is_filled(exposed, LENGTH, 5));
    make_file("checked");
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(exposed);
    free(local);
}

/* Rank 0 dials each other rank, and goes on to the next only when it has an answer. */
static void contacts_in_turn(void)
{
    int word = 0;
    for (int peer = 1; peer < job_size(); peer++) {
        if (own_rank() == 0)
            MPI_Sendrecv(&peer, 1, MPI_INT, peer, 0, &word, 1, MPI_INT, peer, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        if (own_rank() == peer) {
            MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        }
        CHECK(word == peer || (own_rank() != 0 && own_rank() != peer));
    }
}

static void ping_pong(int rounds)
{
    const int rank = own_rank();
    uint64_t word = 0;
    for (int i = 0; i < 2 * rounds; i++) {
        if (i % 2 == rank)
            MPI_Send(&word, 1, MPI_UINT64_T, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&word, 1, MPI_UINT64_T, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* For the test to break something, once the file "running" exists. */
static void runs_until_broken(void)
{
    ping_pong(1);
    if (own_rank() == 0) {
        make_file("running");
        await_file("broken");
    }
    ping_pong(1000);
}

static void pass_long_and_short(void)
{
    static char buffer[MIB];
    static uint64_t seed;
    fill(buffer, sizeof buffer, own_rank() == 0 ? ++seed : ~++seed);
    pass_over(buffer, sizeof buffer, seed);
    ping_pong(20);
}

/* Traffic goes on until the file "stop" exists. Each round removes the file "round", for the test
 * to see it pass. */
static void runs_until_stopped(void)
{
    for (int stops = 0; !stops; MPI_Bcast(&stops, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
        pass_long_and_short();
        if (own_rank() == 0)
            unlink("round");
        stops = access("stop", F_OK) == 0;
    }
}

/* The next two mark a stretch for test/rdma/strict.c to count. */
static void counted(void)
{
    ping_pong(100);
    CHECK(access("strict:start", F_OK) == 0);
    ping_pong(500);
    CHECK(access("strict:stop", F_OK) == 0);
    ping_pong(1); /* or the next barrier's message could arrive within the stretch */
}

static void counted_puts(void)
{
    enum { PUTS = 256 };
    static uint64_t exposed[PUTS], local[PUTS];
    MPI_Win window;
    MPI_Win_create(exposed, sizeof exposed, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    fill(local, sizeof local, 3);
    MPI_Win_fence(0, window);
    CHECK(own_rank() == 1 || access("strict:start", F_OK) == 0);
    for (int i = 0; own_rank() == 0 && i < PUTS; i++)
        MPI_Put(&local[i], 1, MPI_UINT64_T, 1, i, 1, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    CHECK(own_rank() == 1 ? is_filled(exposed, sizeof exposed, 3)
                          : access("strict:stop", F_OK) == 0);
    MPI_Win_free(&window);
}

/* The end of a burst arrives although its sender, who has waited only for the last, computes. */
static void burst_has_no_tail(void)
{
    enum { BURST = 12 };
    int words[BURST];
    MPI_Request requests[BURST];
    ping_pong(40);
    for (int i = 0; i < BURST; i++) {
        words[i] = own_rank() == 0 ? i : -1;
        if (own_rank() == 0)
            MPI_Isend(&words[i], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Recv(&words[i], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(words[i] == i);
    }
    if (own_rank() == 1) {
        make_file("received");
        return;
    }
    MPI_Wait(&requests[BURST - 1], MPI_STATUS_IGNORE);
    await_file("received");
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

/* Short messages of every length, there and back, so that they take rings. */
static void short_messages(void)
{
    uint64_t words[64];
    for (int i = 0; i < 256; i++) {
        const int count = i * 7 % 64 + 1;
        fill(words, sizeof words, (uint64_t)(i % 2 == own_rank() ? i : -i - 1));
        if (i % 2 == own_rank())
            MPI_Send(words, count, MPI_UINT64_T, !own_rank(), 0, MPI_COMM_WORLD);
        else
            MPI_Recv(words, count, MPI_UINT64_T, !own_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(is_filled(words, (size_t)count * 8, (uint64_t)i));
    }
    printf("rank %d made %llu rings\n", own_rank(), count_of(RINGS));
}

/* A new connection would hide a fault in the old one. */
static void has_not_reconnected(void)
{
    CHECK(count_of(RECONNECTIONS) == 0);
}

static void reports_reconnections(void)
{
    printf("rank %d closed %llu idle connections and made %llu again\n", own_rank(),
           count_of(IDLE_CLOSES), count_of(RECONNECTIONS));
}

/* Rank 0 stays in the library, without traffic, until it has closed a connection. */
static void idles(void)
{
    const unsigned long long before = count_of(IDLE_CLOSES);
    int found;
    while (own_rank() == 0 && count_of(IDLE_CLOSES) == before) {
        MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"storm", storm},
                                             {"threads", storm_of_threads},
                                             {"everyone", counts_everyone},
                                             {"ring", ring},
                                             {"large", large},
                                             {"huge", huge},
                                             {"sizes", sizes},
                                             {"flood", flood},
                                             {"window", put_and_get},
                                             {"busy", connects_to_busy_rank},
                                             {"first-call", connects_to_stopped_rank},
                                             {"second-call", reconnects_to_stopped_rank},
                                             {"doubt", atomics_in_doubt},
                                             {"broken", runs_until_broken},
                                             {"counted", counted},
                                             {"puts", counted_puts},
                                             {"short", short_messages},
                                             {"tail", burst_has_no_tail},
                                             {"stopped", runs_until_stopped},
                                             {"unbroken", has_not_reconnected},
                                             {"report", reports_reconnections},
                                             {"idle", idles},
                                             {"reuse", reuses_registrations},
                                             {"replace", follows_replaced_pages},
                                             {"beside", survives_unmap_beside_transfer},
                                             {"fork", survives_fork},
                                             {"child", forks_during_operations},
                                             {"placed", flush_places_puts},
                                             {"star", contacts_in_turn},
                                             {"evict", evicts},
                                             {0}};
    start_counting();
    const bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    const int status =
        run_cases(cases, argc, argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return status;
}
