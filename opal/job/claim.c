/* Which process is the rank. A rank's children inherit the launcher's variables, so those cannot
 * tell. The first process to join binds an abstract socket that is named after the rank, and keeps
 * it until it exits or calls exec. Unlike a change to the environment, that is safe among threads,
 * and holds for a child that gets a copy of the variables from before MPI_Init, as in Python. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/job/holder.h"
#include "opal/job/launcher.h"
#include "opal/system.h"

static int claim = -1;
static struct stat claim_file;

/* Otherwise a child that outlives us would keep the rank from its script's next program. */
static void drop_in_child(void)
{
    /* The program may have closed the descriptor, and given its number to a file of its own. */
    struct stat now;
    if (claim >= 0 && fstat(claim, &now) == 0 && now.st_dev == claim_file.st_dev &&
        now.st_ino == claim_file.st_ino)
        close(claim);
    claim = -1;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* A rank may run its child as another user, with sudo for example. */
static bool is_user_of_ancestor(uid_t user)
{
    for (pid_t ancestor = getppid(); ancestor > 0; ancestor = opal_parent_of(ancestor)) {
        char path[32];
        struct stat about;
        snprintf(path, sizeof path, "/proc/%d", (int)ancestor);
        if (stat(path, &about) == 0 && about.st_uid == user)
            return true;
    }
    return false;
}

/* Under srun, for one, other users can work out the name. That must not take a rank from its job.
 */
static bool is_held_by_stranger(const char *name, size_t length)
{
    const uid_t user = opal_holder_of(name, length);
    if (user == geteuid() || is_user_of_ancestor(user))
        return false;
    opal_log_once(
        "claim",
        "user %u holds the socket @%s, which should mark this process as its rank. An MPI "
        "program that it starts will take itself for the same rank",
        (unsigned)user, name + 1);
    return true;
}

/* Returns the bound socket, or -1 with errno set: to EADDRINUSE only if a rank has the name. That
 * is a digest, because a namespace may be a secret. */
static int bind_name(const char *text)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1,
                                "weft-rank-%016" PRIx64, opal_digest(text, strlen(text)));
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&name,
                       offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length) == 0)
        return fd;
    const int error = errno;
    close(fd);
    errno = error == EADDRINUSE && is_held_by_stranger(name.sun_path, 1 + (size_t)length) ? EACCES
                                                                                          : error;
    return -1;
}

/* False if another process is the rank. Without the socket we join all the same. */
static bool take(const char *text)
{
    if (claim >= 0)
        return true;
    claim = bind_name(text);
    if (claim < 0)
        return errno != EADDRINUSE;
    fstat(claim, &claim_file);
    pthread_atfork(NULL, NULL, drop_in_child);
    return true;
}

/* Under some launchers the namespace is not unique on the host, but the server's port is. */
bool opal_claim_pmix_rank(void)
{
    char text[1024];
    snprintf(text, sizeof text, "%s %s %s", variable("PMIX_RANK"), variable("PMIX_SERVER_URI2"),
             variable("PMIX_NAMESPACE"));
    return take(text);
}

static const char *pmi_name(char *text, size_t size, pid_t process)
{
    snprintf(text, size, "%d %s %s %s %s", (int)process, variable("PMI_RANK"), variable("PMI_FD"),
             variable("PMI_ID"), variable("PMI_PORT"));
    return text;
}

/* PMI's variables do not name the job, so the name has the process id, and we ask each ancestor. */
bool opal_claim_pmi_rank(void)
{
    if (!getenv("PMI_FD") && !getenv("PMI_ID"))
        return true;
    char text[1024];
    for (pid_t ancestor = getppid(); ancestor > 1; ancestor = opal_parent_of(ancestor)) {
        const int fd = bind_name(pmi_name(text, sizeof text, ancestor));
        if (fd >= 0)
            close(fd);
        else if (errno == EADDRINUSE)
            return false;
    }
    /* A name that is taken belongs to a rank with our id in another PID namespace. */
    if (opal_pmi_is_offered())
        take(pmi_name(text, sizeof text, getpid()));
    return true;
}
