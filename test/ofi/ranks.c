/* What the tests of btl/ofi need of a job beyond the common programs. Most take two ranks. */
#include "test/mpi/seeded.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sigaction actions[NSIG];

static void exchange(void)
{
    int heard;
    MPI_Sendrecv(&me, 1, MPI_INT, !me, 0, &heard, 1, MPI_INT, !me, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(heard == !me);
}

/* For the test to compare with a job that does not load libfabric. */
static void signals(void)
{
    exchange();
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction now;
        Dl_info place;
        if (me == 0 && sigaction(signal, NULL, &now) == 0 &&
            now.sa_handler != actions[signal].sa_handler)
            printf("signal %d is caught by %s\n", signal,
                   dladdr((void *)now.sa_handler, &place) ? place.dli_fname : "nothing");
    }
}

static void ignore(int signal)
{
    (void)signal;
}

static atomic_bool installs_on_listen;

/* In place of the C library's, so that a handler is installed just as the provider sets itself up.
 */
__attribute__((visibility("default"))) int listen(int fd, int n)
{
    if (atomic_load(&installs_on_listen))
        (void)signal(SIGUSR2, ignore);
    return (int)syscall(SYS_listen, fd, n);
}

static void handlers(void)
{
    if (me == 1) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
        return;
    }
    atomic_store(&installs_on_listen, true);
    MPI_Ssend(NULL, 0, MPI_INT, 1, 1, WORLD);
    CHECK(signal(SIGUSR2, SIG_DFL) == ignore);
}

static void libraries(void)
{
    exchange();
    printf("rank %d has %s libfabric\n", me,
           dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "not loaded");
}

static void make_file(const char *name)
{
    FILE *file = fopen(name, "w");
    CHECK(file && fprintf(file, "%d\n", (int)getpid()) > 0 && fclose(file) == 0);
}

/* The test does something once the files "0" and "1" hold the ranks' process ids, and then makes
 * the file "go". */
static void pause_for_test(void)
{
    exchange();
    make_file(me ? "1" : "0");
    while (access("go", F_OK) != 0)
        usleep(10000);
}

static void messages_later(void)
{
    pause_for_test();
    exchange();
}

/* Nothing but a read is under way when it matters. */
static void read_later(void)
{
    static int exposed[1000], got[1000];
    MPI_Win window;
    exposed[999] = me + 1;
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    pause_for_test();
    if (me == 0) {
        MPI_Get(got, 1000, MPI_INT, 1, 0, 1000, MPI_INT, window);
        MPI_Win_flush(1, window);
        CHECK(got[999] == 2);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* Three ranks. The last is killed while the first waits for its long message. */
static void killed_in_a_read(void)
{
    static char bytes[1 << 20];
    MPI_Request request;
    int victim = (int)getpid();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (me == 2) {
        MPI_Isend(bytes, sizeof bytes, MPI_BYTE, 0, 1, WORLD, &request);
        MPI_Ssend(&victim, 1, MPI_INT, 0, 2, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        abort();
    }
    exchange();
    if (me == 0) {
        MPI_Recv(&victim, 1, MPI_INT, 2, 2, WORLD, MPI_STATUS_IGNORE);
        CHECK(kill(victim, SIGSTOP) == 0);
        usleep(100000);
        MPI_Irecv(bytes, sizeof bytes, MPI_BYTE, 2, 1, WORLD, &request);
        CHECK(kill(victim, SIGKILL) == 0);
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    }
    CHECK(MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_BYTE, !me, 4, !me, 4, WORLD,
                               MPI_STATUS_IGNORE) == MPI_SUCCESS);
    puts("survived");
    exit(MPI_Finalize());
}

/* Many messages are under way at once, so that their completions can come in any order. */
static void flood(void)
{
    enum { ROUNDS = 20, MESSAGES = 100, LONGEST = 1000 };
    static int values[MESSAGES][LONGEST];
    MPI_Request requests[MESSAGES];
    for (int round = 0; round < ROUNDS; round++) {
        exchange();
        for (int i = 0; i < MESSAGES; i++) {
            const int length = LONGEST - 3 * i, first = (round * MESSAGES + i) * LONGEST;
            for (int j = 0; j < length && me == 0; j++)
                values[i][j] = first + j;
            if (me == 0) {
                MPI_Isend(values[i], length, MPI_INT, 1, 1, WORLD, &requests[i]);
                continue;
            }
            if (i == 0)
                usleep(2000);
            MPI_Recv(values[i], length, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
            for (int j = 0; j < length; j++)
                CHECK(values[i][j] == first + j);
        }
        MPI_Waitall(me == 0 ? MESSAGES : 0, requests, MPI_STATUSES_IGNORE);
    }
}

/* Each kind of transfer, short and long, and a long message. */
static void windows(void)
{
    enum { LONG = 300000 };
    static int64_t exposed[LONG], own[LONG], back[LONG];
    int64_t one = 1, three = 3, old;
    MPI_Win window;
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, WORLD, &window);
    for (int length = 1; length < LONG; length *= 500) {
        for (int i = 0; i < length; i++)
            own[i] = length + i;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !me, 0, window);
        MPI_Put(own, length, MPI_INT64_T, !me, 1, length, MPI_INT64_T, window);
        MPI_Win_flush(!me, window);
        MPI_Get(back, length, MPI_INT64_T, !me, 1, length, MPI_INT64_T, window);
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, !me, 0, MPI_SUM, window);
        MPI_Win_unlock(!me, window);
        CHECK(memcmp(own, back, (size_t)length * sizeof *own) == 0);
    }
    MPI_Win_lock(MPI_LOCK_SHARED, !me, 0, window);
    MPI_Compare_and_swap(&one, &three, &old, MPI_INT64_T, !me, 0, window);
    MPI_Win_unlock(!me, window);
    MPI_Win_free(&window);
    CHECK(old == 3 && exposed[0] == 1);
    MPI_Sendrecv(own, LONG, MPI_INT64_T, !me, 0, back, LONG, MPI_INT64_T, !me, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(memcmp(own, back, sizeof own) == 0);
}

/* Of the library's threads. */
static long sleeps(void)
{
    struct rusage all, own;
    CHECK(getrusage(RUSAGE_THREAD, &own) == 0 && getrusage(RUSAGE_SELF, &all) == 0);
    return all.ru_nvcsw - own.ru_nvcsw;
}

/* Once all is confirmed, no timer runs. That would end a sleep every 10 ms. */
static void quiet(void)
{
    long before;
    exchange();
    for (int tries = 0; before = sleeps(), usleep(300000), sleeps() != before; tries++)
        CHECK(tries < 20);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"signals", signals},       {"handlers", handlers},
        {"libraries", libraries},   {"messages_later", messages_later},
        {"read_later", read_later}, {"killed_in_a_read", killed_in_a_read},
        {"flood", flood},           {"quiet", quiet},
        {"windows", windows},       {0}};
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, NULL, &actions[signal]);
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
