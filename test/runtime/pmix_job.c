/* A rank that uses nothing but opal/job, for the launcher's tests: pmix_job CASE [WORD] */
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/job/job.h"

static const struct opal_job *job;
static sem_t finished;
static weft_status outcome;
static char fetched_text[64];

static void require(bool condition, const char *what)
{
    if (!condition)
        opal_job_abort(99, what);
}

static void on_fenced(void *context, weft_status status)
{
    (void)context;
    outcome = status;
    sem_post(&finished);
}

static void on_fetched(void *context, weft_status status, const void *data, size_t length)
{
    snprintf(fetched_text, sizeof fetched_text, "%.*s", (int)length,
             data ? (const char *)data : "");
    on_fenced(context, status);
}

static weft_status await(void)
{
    while (sem_wait(&finished) != 0)
        continue;
    return outcome;
}

static void fence(bool collect)
{
    opal_job_fence(collect, on_fenced, NULL);
    require(await() == WEFT_OK, "a fence failed");
}

static void publish(void)
{
    char text[32];
    const int length = snprintf(text, sizeof text, "from %u", job->self.rank);
    require(opal_job_publish("test", text, (size_t)length) == WEFT_OK, "cannot publish");
}

static struct opal_name id_of(uint32_t rank)
{
    return (struct opal_name){.world = job->self.world, .rank = rank};
}

static void fetch_and_check(uint32_t rank)
{
    char expected[32];
    snprintf(expected, sizeof expected, "from %u", rank);
    opal_job_fetch(id_of(rank), "test", 60, on_fetched, NULL);
    require(await() == WEFT_OK && strcmp(fetched_text, expected) == 0, "fetched the wrong data");
}

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(50000);
}

static void describe(const char *unused)
{
    (void)unused;
    char next[256];
    opal_host_of(id_of((job->self.rank + 1) % job->size), next, sizeof next);
    printf("rank=%u size=%u universe=%u app=%u crowded=%d next=%s local=", job->self.rank,
           job->size, job->universe_size, job->app_number, job->crowded, next);
    for (uint32_t i = 0; i < job->local_size; i++)
        printf("%u%c", job->local_ranks[i], i + 1 < job->local_size ? ',' : '\n');
}

/* Each fetches from all, starting with a partner that fetches from it at the same moment. */
static void exchange(const char *how)
{
    publish();
    fence(strcmp(how, "collect") == 0);
    for (uint32_t i = 0; i < job->size; i++)
        fetch_and_check((job->size + i - job->self.rank) % job->size);
    fence(false);
    printf("exchanged %u\n", job->self.rank);
}

/* Fetches from the next rank alone, then waits for a file to appear. */
static void ring(const char *file)
{
    publish();
    fence(false);
    fetch_and_check((job->self.rank + 1) % job->size);
    fence(false);
    printf("ready %s %d\n", opal_hostname(), (int)getppid());
    if (job->self.rank == 0)
        await_file(file);
    fence(false);
}

/* The odd ranks take no part, and wait for the others at the end. */
static void fence_even_ranks(const char *unused)
{
    (void)unused;
    pmix_proc_t members[16] = {0};
    size_t count = 0;
    for (uint32_t rank = 0; rank < job->size && count < opal_count_of(members); rank += 2) {
        members[count].rank = rank;
        snprintf(members[count++].nspace, sizeof members->nspace, "%s", getenv("PMIX_NAMESPACE"));
    }
    for (int i = 0; i < 10 && job->self.rank % 2 == 0; i++)
        require(PMIx_Fence(members, count, NULL, 0) == PMIX_SUCCESS, "a partial fence failed");
    fence(false);
}

/* The last rank publishes nothing, and either leaves or stays. */
static void fetch_nothing(const char *last_rank)
{
    const bool stays = strcmp(last_rank, "stays") == 0;
    if (job->self.rank == 0) {
        opal_job_fetch(id_of(job->size - 1), "test", stays ? 0.2 : 600, on_fetched, NULL);
        const weft_status status = await();
        printf("%s\n", status == WEFT_ERR_TIMEOUT     ? "timeout"
                       : status == WEFT_ERR_NOT_FOUND ? "not found"
                                                      : weft_status_text(status));
    }
    if (stays)
        fence(false);
}

/* Rank 0 gives rank 1 three seconds to publish, which it does once a file exists. */
static void fetch_awaited(const char *file)
{
    fence(false);
    if (job->self.rank == 0) {
        opal_job_fetch(id_of(1), "test", 3, on_fetched, NULL);
        printf("asked %d\n", (int)getpid());
        require(await() == WEFT_OK, "the fetch gave up");
    } else {
        await_file(file);
        publish();
    }
    fence(false);
}

/* The others come to a fence only once rank 0, which is in it, has fetched. */
static void fetch_in_fence(const char *unused)
{
    (void)unused;
    publish();
    fence(true);
    if (job->self.rank > 0) {
        await_file("fetched");
        fence(false);
        return;
    }
    opal_job_fence(false, on_fenced, NULL);
    fetch_and_check(job->size - 1);
    require(mkdir("fetched", 0700) == 0, "cannot leave a mark");
    require(await() == WEFT_OK, "a fence failed");
}

/* The last rank comes late to a fence, and leaves a file in the working directory first. */
static void come_late(const char *unused)
{
    (void)unused;
    if (job->self.rank + 1 == job->size) {
        usleep(300000);
        require(mkdir("arrived", 0700) == 0, "cannot leave a mark");
    }
    fence(false);
    printf("%s the last rank\n", access("arrived", F_OK) == 0 ? "after" : "before");
}

static void give_notice(const char *unused)
{
    (void)unused;
    opal_log_once("shared", "a notice for the job");
    opal_log_once("shared", "a notice for the job");
}

/* The others are in a fence, or about to be, when the last rank ends in the way named. */
static void fail_in_fence(const char *how)
{
    const int number = (int)strtol(how + strcspn(how, "0123456789"), NULL, 10);
    fence(false);
    if (job->self.rank + 1 < job->size) {
        fence(false);
        pause();
    }
    fprintf(stderr, "last words\n");
    if (strncmp(how, "abort", strlen("abort")) == 0)
        opal_job_abort(number, "as the test asked");
    if (strncmp(how, "signal", strlen("signal")) == 0)
        kill(getpid(), number);
    _exit(number);
}

static void ignore_answer(pmix_status_t status, void *context)
{
    (void)status;
    (void)context;
}

/* Dies while the server is still answering it. */
static void die_asking(const char *unused)
{
    (void)unused;
    static const pmix_info_t notice = {.key = "test", .value = {PMIX_BOOL, .data.flag = true}};
    for (int i = 0; i < 2000; i++)
        PMIx_Log_nb(&notice, 1, NULL, 0, ignore_answer, NULL);
    kill(getpid(), SIGKILL);
}

static const struct {
    const char *name;
    void (*run)(const char *word);
} cases[] = {{"describe", describe},     {"exchange", exchange},     {"ring", ring},
             {"even", fence_even_ranks}, {"missing", fetch_nothing}, {"notice", give_notice},
             {"fail", fail_in_fence},    {"late", come_late},        {"awaited", fetch_awaited},
             {"asking", die_asking},     {"within", fetch_in_fence}};

/* As another MPI library starts. */
static int start_with_pmix_alone(void)
{
    pmix_proc_t self;
    return PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS ||
           PMIx_Put(PMIX_GLOBAL, "test", &(pmix_value_t){PMIX_BOOL, .data.flag = true}) !=
               PMIX_SUCCESS ||
           PMIx_Commit() != PMIX_SUCCESS || PMIx_Fence(NULL, 0, NULL, 0) != PMIX_SUCCESS ||
           PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "plain") == 0)
        return start_with_pmix_alone();
    const struct opal_job_settings settings = {0};
    if (argc < 2 || sem_init(&finished, 0, 0) != 0 || opal_job_join(&settings, &job) != WEFT_OK)
        return 2;
    size_t i = 0;
    while (i < opal_count_of(cases) && strcmp(cases[i].name, argv[1]) != 0)
        i++;
    if (i == opal_count_of(cases))
        opal_job_abort(2, "no such case");
    cases[i].run(argc > 2 ? argv[2] : "");
    opal_job_leave();
    return 0;
}
