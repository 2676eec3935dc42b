#include "orte/daemon/child.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "orte/daemon/guardian.h"
#include "orte/plan.h"

static struct rlimit first_limit;

void orte_raise_limits(void)
{
    getrlimit(RLIMIT_NOFILE, &first_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){first_limit.rlim_max, first_limit.rlim_max});
}

/* Runs in the parent's memory, where there are no signal handlers. Returns the step that failed. */
static const char *become(const struct orte_child *child, pid_t parent)
{
    if ((child->detach ? setsid() : setpgid(0, 0)) < 0)
        return "setpgid";
    orte_guardian_watch(getpid());
    if (child->is_rank)
        orte_guardian_brand_self();
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        return "prctl";
    if (child->is_traceable)
        prctl(PR_SET_PTRACER, (unsigned long)parent, 0, 0, 0); /* fails without Yama */
    if (child->cpu_mask && sched_setaffinity(0, child->cpu_mask_size, child->cpu_mask) != 0)
        return "binding";
    if (child->directory && chdir(child->directory) != 0)
        return "chdir";
    for (int fd = 0; fd < 3; fd++)
        if (dup2(child->fds[fd], fd) < 0)
            return "dup2";
    setrlimit(RLIMIT_NOFILE, &first_limit);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Unlike execve, this runs a script that has no #! line. */
    execvpe(child->path, child->argv, child->env);
    return "exec";
}

/* posix_spawn can neither bind nor tie the child's life to ours, and fork copies page tables. */
/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
pid_t orte_child_start(const struct orte_child *child, const char **step)
{
    const char *volatile failed_step = NULL;
    volatile int error = 0;
    const pid_t parent = getpid();
    const pid_t process = vfork();
    if (process == 0) {
        failed_step = become(child, parent);
        error = errno;
        _exit(ORTE_EXIT_NOT_FOUND);
    }
    *step = process < 0 ? "fork" : failed_step;
    if (!failed_step)
        return process;
    waitpid(process, NULL, 0);
    orte_guardian_forget(process);
    errno = error;
    return -1;
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */

static char *program_in(const char *directory, size_t length, const char *name, const char *base)
{
    char *path = directory[0] == '/'
                     ? orte_format("%.*s/%s", (int)length, directory, name)
                     : orte_format("%s/%.*s/%s", base, (int)length, directory, name);
    struct stat file;
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

char *orte_find_program(const char *name, const char *directories, const char *base)
{
    if (strchr(name, '/')) {
        char *path = name[0] == '/' ? orte_format("%s", name) : orte_format("%s/%s", base, name);
        if (access(path, F_OK) == 0 || errno == EACCES)
            return path;
        free(path);
        return NULL;
    }
    for (const char *at = directories; at;) {
        const size_t length = strcspn(at, ":");
        char *path = program_in(at, length, name, base);
        if (path)
            return path;
        at = at[length] ? at + length + 1 : NULL;
    }
    return NULL;
}

void orte_print_ending(struct orte_bytes *text, int wait_status)
{
    if (WIFSIGNALED(wait_status))
        orte_print(text, "was killed by signal %d (%s)", WTERMSIG(wait_status),
                   strsignal(WTERMSIG(wait_status)));
    else
        orte_print(text, "exited with status %d", WEXITSTATUS(wait_status));
}

const char *orte_advice_on(int error)
{
    switch (error) {
    case EMFILE:
        return " Raise the hard limit on open files (ulimit -Hn).";
    case EAGAIN:
        return " Raise the limit on processes (ulimit -u).";
    case ENOENT:
        return " The interpreter or loader that the program names is missing; a script saved with "
               "CRLF line ends fails in this way.";
    default:
        return "";
    }
}
