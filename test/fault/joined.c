/* `joined accepts`, alone, revokes its intercommunicator with two ranks of another mpirun. Their
 * first is the one that it tells, but that `frees` the communicator before, or `dies` unaware. */
#include <mpi-ext.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

static char port[MPI_MAX_PORT_NAME];

static void await(const char *file)
{
    for (int flag; lstat(file, &(struct stat){0}) != 0; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
}

static void announce(const char *file)
{
    CHECK(symlink(*port ? port : "none", file) == 0);
}

static void accept_and_revoke(void)
{
    MPI_Comm inter;
    MPI_Open_port(MPI_INFO_NULL, port);
    announce("port");
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
    await("ready");
    MPIX_Comm_revoke(inter);
    announce("revoked");
    await("heard");
}

static void connect_and_wait(bool first_dies)
{
    MPI_Comm inter;
    int first = getpid();
    await("port");
    CHECK(readlink("port", port, sizeof port - 1) > 0);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter);
    if (me == 0 && !first_dies)
        MPI_Comm_free(&inter);
    MPI_Bcast(&first, 1, MPI_INT, 0, WORLD);
    if (me == 0) {
        await("heard");
        return;
    }
    if (first_dies)
        kill(first, SIGSTOP);
    announce("ready");
    await("revoked");
    if (first_dies)
        kill(first, SIGKILL);
    FAILS(MPIX_ERR_REVOKED, MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE));
    announce("heard");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    me = rank_in(WORLD);
    return_errors();
    if (strcmp(argv[1], "accepts") == 0)
        accept_and_revoke();
    else
        connect_and_wait(strcmp(argv[1], "dies") == 0);
    return MPI_Finalize();
}
