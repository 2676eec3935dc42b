#include "orte/daemon/inspect.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mca/base/catalog.h"
#include "opal/stack/stack.h"
#include "opal/system.h"
#include "orte/daemon/client.h"
#include "orte/daemon/environment.h"
#include "orte/daemon/guardian.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/tree.h"

/* See OPAL_STACK_PIPE. We hold both ends, so it never shows an end. */
static int stack_pipe[2] = {-1, -1};
static unsigned long pipe_inode;
static struct orte_bytes unread;
static pid_t stack_taker;

void orte_send_finding(struct orte_process process, enum opal_finding kind, const void *body,
                       size_t length)
{
    struct orte_bytes message = orte_message();
    orte_put_process(&message, process);
    orte_put_number(&message, kind);
    orte_put(&message, body, length);
    orte_send_up(ORTE_FINDING, &message);
}

/* One that was cut short may be nonsense, and is then dropped. */
static void take_record(char *record)
{
    const uint32_t id = (uint32_t)strtoul(record, &record, 10);
    const uint32_t rank = (uint32_t)strtoul(record, &record, 10);
    const unsigned long kind = strtoul(record, &record, 10);
    const struct orte_job *job = orte_job_find(id);
    if (job && rank < job->plan.rank_count && *record++ == '\n' &&
        (kind == OPAL_FINDING_REMARK || kind == OPAL_FINDING_STACK))
        orte_send_finding((struct orte_process){id, rank}, (enum opal_finding)kind, record,
                          strlen(record));
}

static void read_records(evutil_socket_t fd, short what, void *unused)
{
    (void)what, (void)unused;
    char chunk[4096];
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;)
        orte_put(&unread, chunk, (size_t)got);
    for (size_t length; unread.length > 0 && (length = strlen(unread.data)) < unread.length;) {
        take_record(unread.data);
        orte_drop_front(&unread, length + 1);
    }
}

/* NULL without a pipe; stacks then go to the rank's standard error. */
static char *address_of_pipe(struct orte_process process)
{
    struct stat file;
    if (*stack_pipe < 0 && pipe2(stack_pipe, O_CLOEXEC | O_NONBLOCK) == 0) {
        pipe_inode = fstat(*stack_pipe, &file) == 0 ? file.st_ino : 0;
        orte_watch(*stack_pipe, EV_READ, read_records, NULL);
    }
    if (*stack_pipe < 0)
        return NULL;
    return orte_format("%u %u %lu /proc/%d/fd/%d", process.job, process.rank, pipe_inode,
                       (int)getpid(), stack_pipe[1]);
}

void orte_inspect_add_variable(struct orte_words *env, struct orte_process process)
{
    char *address = address_of_pipe(process);
    orte_env_set(env,
                 orte_format(OPAL_STACK_PIPE "%s%s", address ? "=" : "", address ? address : ""));
    free(address);
}

bool orte_inspect_add_debugger(const struct orte_job *job, struct orte_child *child,
                               const char *directories)
{
    static struct orte_words kept; /* only one rank ever has a debugger */
    struct orte_words *words = &kept;
    char *const *command = job->plan.debugger;
    char *path = orte_find_program(*command, directories, child->directory);
    if (!path)
        return false;
    orte_words_add(words, path);
    while (*++command)
        orte_words_add(words, orte_format("%s", *command));
    orte_words_add(words, orte_format("%s", child->path));
    for (char *const *argument = child->argv + 1; *argument; argument++)
        orte_words_add(words, orte_format("%s", *argument));
    child->path = path;
    child->argv = words->words;
    return true;
}

bool orte_inspect_reaped(pid_t child)
{
    if (*stack_pipe >= 0)
        read_records(*stack_pipe, 0, NULL);
    if (child != stack_taker)
        return false;
    orte_guardian_forget(child);
    stack_taker = 0;
    return true;
}

/* That of the MPI program, where a script has started it. One in a container knows itself by a
 * number that means another process here. */
static pid_t process_of(const struct orte_job *job, uint32_t local)
{
    const pid_t child = orte_rank_facts(job, local).process, told = orte_client_pid(job, local);
    pid_t ancestor = child ? told : 0;
    while (ancestor > 1 && ancestor != child)
        ancestor = opal_parent_of(ancestor);
    return child && ancestor == child ? told : child;
}

void orte_inspect_send_pids(const struct orte_job *job)
{
    struct orte_bytes body = {0};
    for (uint32_t local = 0; local < job->local_count; local++) {
        const struct orte_rank_facts facts = orte_rank_facts(job, local);
        orte_put_number(&body, facts.rank);
        orte_put_number(&body, (uint32_t)process_of(job, local));
        orte_put_text(&body, facts.program ? facts.program : "");
    }
    if (body.length > 0)
        orte_send_finding((struct orte_process){job->id, 0}, OPAL_FINDING_PIDS, body.data,
                          body.length);
    orte_bytes_free(&body);
}

bool orte_inspect_is_stopped(const struct orte_job *job, uint32_t local)
{
    char text[128];
    opal_read_small_file(text, sizeof text, "/proc/%d/status", (int)process_of(job, local));
    return strstr(text, "\nState:\tT") || strstr(text, "\nState:\tt");
}

static bool start_stack_taker(char *const *arguments)
{
    const char *libraries = getenv("LD_LIBRARY_PATH");
    char *env[] = {orte_format("LD_LIBRARY_PATH=%s", libraries ? libraries : ""), NULL};
    const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    const struct orte_child child = {
        .path = *arguments, .argv = arguments, .env = env, .fds = {nowhere, nowhere, nowhere}};
    const pid_t process = orte_child_start(&child, &(const char *){NULL});
    if (nowhere >= 0)
        close(nowhere);
    free(*env);
    stack_taker = process > 0 ? process : 0;
    return process > 0;
}

/* With `arguments`, it adds each rank that runs. With `excuse`, it gives that for their stacks. */
static void for_each_running(struct orte_words *arguments, const char *excuse)
{
    opal_list_for_each (link, &orte_jobs) {
        const struct orte_job *job = orte_job_of(link);
        for (uint32_t local = 0; local < job->local_count; local++) {
            const struct orte_process process = {job->id, orte_rank_facts(job, local).rank};
            const pid_t pid = process_of(job, local);
            char *address = pid && arguments ? address_of_pipe(process) : NULL;
            if (address) {
                orte_words_add(arguments, orte_format("%d", (int)pid));
                orte_words_add(arguments, address);
            } else if (pid && excuse) {
                orte_send_finding(process, OPAL_FINDING_STACK, excuse, strlen(excuse));
            }
        }
    }
}

void orte_inspect_take_stacks(void)
{
    if (stack_taker)
        return;
    struct orte_words arguments = {0};
    orte_words_add(&arguments, orte_format("%s/" OPAL_STACK_PROGRAM, mca_component_directory()));
    orte_words_add(&arguments, orte_format("ranks"));
    for_each_running(&arguments, NULL);
    if (arguments.count > 2 && !start_stack_taker(arguments.words))
        for_each_running(NULL, "no stack: cannot start " OPAL_STACK_PROGRAM
                               ", which is built where elfutils is installed\n");
    orte_words_free(&arguments);
}

/* Whether each rank that has not ended has said so since the last time that all had. */
static bool are_all_idle(void)
{
    opal_list_for_each (link, &orte_jobs) {
        struct orte_job *job = orte_job_of(link);
        for (uint32_t local = 0; local < job->local_count; local++)
            if (!*orte_client_waits_in_vain(job, local) &&
                !orte_rank_is_gone(job, orte_rank_facts(job, local).rank))
                return false;
    }
    return true;
}

void orte_inspect_on_idle(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    const struct orte_process process = orte_take_process(message);
    struct orte_job *job = orte_job_find(process.job);
    if (!job)
        return;
    *orte_client_waits_in_vain(job, orte_rank_local_index(job, process.rank)) = true;
    if (!are_all_idle())
        return;
    opal_list_for_each (link, &orte_jobs)
        for (uint32_t local = 0; local < orte_job_of(link)->local_count; local++)
            *orte_client_waits_in_vain(orte_job_of(link), local) = false;
    orte_send_finding(process, OPAL_FINDING_IDLE, NULL, 0);
}
