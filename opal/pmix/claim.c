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

#include "opal/pmix/client.h"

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

/* A digest, because the namespace is a secret. Under some launchers it is not unique on the host,
 * but the server's port is. */
static uint64_t digest_of_rank(void)
{
    char text[1024];
    snprintf(text, sizeof text, "%s %s %s", variable("PMIX_RANK"), variable("PMIX_SERVER_URI2"),
             variable("PMIX_NAMESPACE"));
    return opal_digest(text, strlen(text));
}

bool opal_client_claim_rank(void)
{
    if (claim >= 0)
        return true;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1,
                                "weft-rank-%016" PRIx64, digest_of_rank());
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return true; /* PMIx will fail for the same shortage, and that is reported */
    if (bind(fd, (const struct sockaddr *)&name,
             offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length) != 0) {
        const bool is_taken = errno == EADDRINUSE;
        close(fd);
        return !is_taken;
    }
    claim = fd;
    fstat(fd, &claim_file);
    pthread_atfork(NULL, NULL, drop_in_child);
    return true;
}
