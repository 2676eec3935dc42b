#include "orte/daemon/guardian.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/name.h"

enum { GROUPS_MAX = 1 << 20, PATIENCE_MS = 2000 };

/* Shared with the guardian, which thus never has to wake while the job runs. Only the daemon's
 * loop writes it, and the guardian reads it when the daemon is gone. */
static struct {
    _Atomic uint32_t count;
    _Atomic pid_t groups[GROUPS_MAX]; /* 0 once found empty */
} * watched;

static pid_t guardian;
/* A variable in every rank's environment. Its name is random, rather than its value, so that the
 * ranks of a nested mpirun keep the marks of the jobs around them. */
static char mark[40];
/* A second mark, since a program that sets its title overwrites its environment: a random limit on
 * file locks, which children inherit and Linux does not enforce. */
static rlim_t lock_limit;

const char *orte_guardian_mark(void)
{
    return mark;
}

void orte_guardian_brand_self(void)
{
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){lock_limit, RLIM_INFINITY});
}

void orte_guardian_watch(pid_t group)
{
    if (watched->count == GROUPS_MAX)
        return;
    watched->groups[watched->count] = group;
    watched->count++;
}

void orte_guardian_forget(pid_t group)
{
    /* The last takes its place, so that the list stays short however many jobs come and go. */
    for (uint32_t i = watched->count; i-- > 0;) {
        if (watched->groups[i] != group)
            continue;
        watched->groups[i] = watched->groups[watched->count - 1];
        watched->count--;
    }
}

bool orte_guardian_forget_if_empty(pid_t group)
{
    if (kill(-group, 0) == 0)
        return false;
    orte_guardian_forget(group);
    return true;
}

static bool kill_groups(void)
{
    bool found = false;
    for (uint32_t i = 0; i < watched->count; i++) {
        const pid_t group = watched->groups[i];
        if (group > 0 && kill(-group, SIGKILL) == 0)
            found = true;
        else
            watched->groups[i] = 0;
    }
    return found;
}

static bool is_zombie(pid_t process)
{
    char path[32], target;
    snprintf(path, sizeof path, "/proc/%d/exe", (int)process);
    return readlink(path, &target, 1) < 0 && errno == ENOENT;
}

static bool has_mark(pid_t process)
{
    struct rlimit locks;
    if (prlimit(process, RLIMIT_LOCKS, NULL, &locks) == 0 && locks.rlim_cur == lock_limit)
        return !is_zombie(process);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/environ", (int)process);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char *entry = NULL;
    size_t size = 0;
    bool found = false;
    while (!found && getdelim(&entry, &size, '\0', file) > 0)
        found = strcmp(entry, mark) == 0;
    free(entry);
    fclose(file);
    return found;
}

static bool kill_marked(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return false;
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        const pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process > 0 && has_mark(process) && kill(process, SIGKILL) == 0)
            found = true;
    }
    closedir(processes);
    return found;
}

static _Noreturn void guard(int lifeline, pid_t daemon, bool wake_on_hang_up)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "weft-guardian");
    struct pollfd ends[] = {{.fd = lifeline},
                            {.fd = wake_on_hang_up ? STDIN_FILENO : -1, .events = POLLRDHUP}};
    while (!ends[0].revents) {
        if (poll(ends, opal_count_of(ends), -1) > 0 && ends[1].revents) {
            if (getppid() == daemon)
                kill(daemon, SIGCONT);
            ends[1].fd = -1;
        }
    }
    kill_groups();
    /* Again, because a process may have forked while the list was being read. */
    for (int ms = 0; ms < PATIENCE_MS && kill_marked(); ms += 10)
        poll(NULL, 0, 10);
    _exit(0);
}

weft_status orte_guardian_start(bool wake_on_hang_up, struct opal_reason *reason)
{
    uint64_t random;
    opal_random(&random, sizeof random);
    snprintf(mark, sizeof mark, "WEFT_JOB_%016" PRIX64 "=1", random);
    lock_limit = (rlim_t)(random >> 2 | UINT64_C(1) << 61);

    const pid_t daemon = getpid();
    int lifeline[2];
    void *shared = mmap(NULL, sizeof *watched, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    watched = shared;
    if (shared == MAP_FAILED || pipe2(lifeline, O_CLOEXEC) != 0 || (guardian = fork()) < 0)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "cannot start a process on %s: %s",
                         opal_hostname(), strerror(errno));
    if (guardian == 0) {
        close(lifeline[1]);
        guard(lifeline[0], daemon, wake_on_hang_up);
    }
    close(lifeline[0]);
    /* Out of reach of whoever kills the daemon's whole group. */
    setpgid(guardian, guardian);
    /* The ranks' orphans become our children, so we can tell when there are none. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return WEFT_OK;
}

bool orte_guardian_reaped(pid_t child)
{
    if (child != guardian)
        return false;
    guardian = 0;
    return true;
}

static bool has_children(void)
{
    pid_t child;
    while ((child = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return child == 0;
}

void orte_guardian_finish(void)
{
    if (guardian > 0 && kill(guardian, SIGKILL) == 0)
        waitpid(guardian, NULL, 0);
    for (int ms = 0; ms < PATIENCE_MS && has_children(); ms++) {
        const bool groups_left = kill_groups();
        if (!kill_marked() && !groups_left)
            return;
        poll(NULL, 0, 1);
    }
}
