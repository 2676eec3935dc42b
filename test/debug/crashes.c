/* Ways to die. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

static volatile int *volatile wild = (int *)16; /* NOLINT(performance-no-int-to-ptr) */

static inline __attribute__((always_inline)) void store(void)
{
    *wild = 1; /* store */
}

static void compute(void)
{
    store(); /* compute */
}

/* The end of the job must not take a rank before it has crashed too. */
static void odd_ranks(void)
{
    (void)signal(SIGTERM, me % 2 ? SIG_IGN : SIG_DFL);
    MPI_Barrier(WORLD);
    if (me % 2)
        compute(); /* odd */
    pause();
}

static void bad_buffer(void)
{
    void *gone = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Allreduce(gone, &(int){0}, 1, MPI_INT, MPI_SUM, WORLD); /* buffer */
}

static void bad_rank(void)
{
    MPI_Send(&me, 1, MPI_INT, 99, 0, WORLD); /* rank */
}

static void gives_up(void)
{
    MPI_Abort(WORLD, 3); /* gives up */
}

static void descend(void)
{
    volatile char room[1024];
    room[0] = 1;
    if (wild)
        descend(); /* descend */
    (void)room[0];
}

static void null_call(void)
{
    void (*volatile function)(void) = NULL;
    /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage) */
    function(); /* null */
}

/* The C library aborts while it holds the heap's lock. */
static void damaged_heap(void)
{
    char *volatile block = malloc(2000), *volatile next = malloc(2000);
    free(block);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    free(block); /* heap */
    free(next);
}

static void *crash_thread(void *unused)
{
    compute(); /* thread */
    return unused;
}

static void in_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, crash_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

static void in_child(void)
{
    int status;
    if (fork() == 0)
        compute();
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void sent(void)
{
    kill(getpid(), SIGBUS);
    pause();
}

static void wild_call(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void (*volatile function)(void) = (void (*)(void))0xffff900000000000U;
    function(); /* wild */
    pause();
}

static void leaks_files(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    compute();
}

static void is_rebuilt(void)
{
    CHECK(unlink("program") == 0);
    compute();
}

static void has_no_handler(void)
{
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction found;
        CHECK(sigaction(number, NULL, &found) == 0);
        CHECK(found.sa_handler == SIG_DFL || found.sa_handler == SIG_IGN);
    }
}

static void has_no_libdw(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[1024]; fgets(line, sizeof line, maps);)
        CHECK(!strstr(line, "/libdw") && !strstr(line, "/libelf"));
    fclose(maps);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"odd_ranks", odd_ranks},       {"bad_buffer", bad_buffer},
        {"bad_rank", bad_rank},         {"gives_up", gives_up},
        {"overflow", descend},          {"null_call", null_call},
        {"damaged_heap", damaged_heap}, {"in_thread", in_thread},
        {"in_child", in_child},         {"sent", sent},
        {"wild_call", wild_call},       {"leaks_files", leaks_files},
        {"is_rebuilt", is_rebuilt},     {"has_no_handler", has_no_handler},
        {"has_no_libdw", has_no_libdw}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_FUNNELED);
}
