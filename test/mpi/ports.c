/* Ports and names. A server and its clients are separate jobs, and pass a port's name in a file. */
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "test/mpi/joined.h"

static char port[MPI_MAX_PORT_NAME];

static void open_port(void)
{
    if (me != ranks - 1)
        return;
    MPI_Open_port(MPI_INFO_NULL, port);
    FILE *file = fopen("port.new", "we");
    CHECK(strlen(port) < 256 && file && fprintf(file, "%s\r\n", port) > 0 && fclose(file) == 0);
    CHECK(rename("port.new", "port") == 0);
}

static void read_port(void)
{
    await_mark("port");
    FILE *file = fopen("port", "re");
    CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
}

static MPI_Comm accept_one(void)
{
    MPI_Comm inter;
    MPI_Comm_accept(me == ranks - 1 ? port : NULL, MPI_INFO_NULL, ranks - 1, WORLD, &inter);
    return inter;
}

static MPI_Comm connect_once(void)
{
    MPI_Comm inter;
    read_port();
    MPI_Comm_connect(me == 0 ? port : NULL, MPI_INFO_NULL, 0, WORLD, &inter);
    return inter;
}

static void opens(void)
{
    open_port();
}

static void serves(void)
{
    MPI_Comm inter = accept_one();
    work_together(inter, false);
    MPI_Comm_disconnect(&inter);
}

static void calls(void)
{
    MPI_Comm inter = connect_once();
    work_together(inter, true);
    MPI_Comm_disconnect(&inter);
}

static void calls_and_dies(void)
{
    calls();
    MPI_Barrier(WORLD);
    raise(SIGKILL);
}

static void serves_a_dying_client(void)
{
    MPI_Comm inter = accept_one();
    MPI_Barrier(inter);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE);
}

static void dies_connected(void)
{
    MPI_Barrier(connect_once());
    raise(SIGKILL);
}

static void fails_with(int error, int class, const char *words)
{
    CHECK(class_of(error) == class && error_says(error, words));
}

static void cannot_connect(const char *name, MPI_Info info, int class, const char *words)
{
    MPI_Comm inter = WORLD;
    fails_with(MPI_Comm_connect(name, info, 0, WORLD, &inter), class, words);
    CHECK(inter == MPI_COMM_NULL);
}

/* The server is not accepting yet. */
static void gives_up(void)
{
    MPI_Info info = info_with("timeout", "0.2");
    MPI_Comm inter;
    return_errors();
    read_port();
    cannot_connect(port, info, MPI_ERR_PORT, "within the timeout");
    fails_with(MPI_Comm_accept(port, info, 0, WORLD, &inter), MPI_ERR_PORT, "another process");
    MPI_Info_free(&info);
    if (me == 0)
        mark("gave_up");
}

static void is_busy(void)
{
    await_mark("gave_up");
}

static void *close_soon(void *name)
{
    usleep(50000);
    MPI_Close_port(name);
    return NULL;
}

static void mistakes(void)
{
    MPI_Comm inter;
    MPI_Info info = info_with("timeout", "soon");
    pthread_t closer;
    return_errors();
    MPI_Open_port(MPI_INFO_NULL, port);
    cannot_connect(NULL, MPI_INFO_NULL, MPI_ERR_PORT, "NULL");
    cannot_connect("", MPI_INFO_NULL, MPI_ERR_PORT, "mistyped");
    cannot_connect(port, info, MPI_ERR_INFO_VALUE, "soon");
    for (char *letter = port; *letter; letter++) {
        const char right = *letter;
        *letter = right == '1' ? '2' : '1';
        FAILS(MPI_ERR_PORT, MPI_Close_port(port));
        *letter = '\0';
        FAILS(MPI_ERR_PORT, MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
        *letter = right;
    }
    FAILS(MPI_ERR_ROOT, MPI_Comm_accept(port, MPI_INFO_NULL, ranks, WORLD, &inter));
    MPI_Info_set(info, "timeout", "0.05");
    fails_with(MPI_Comm_accept(port, info, 0, WORLD, &inter), MPI_ERR_PORT, "within the timeout");
    CHECK(pthread_create(&closer, NULL, close_soon, port) == 0);
    fails_with(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT,
               "closed");
    pthread_join(closer, NULL);
    cannot_connect(port, MPI_INFO_NULL, MPI_ERR_PORT, "the port is closed");
    FAILS(MPI_ERR_PORT, MPI_Close_port(port));
    FAILS(MPI_ERR_ARG, MPI_Comm_join(-1, &inter));
    MPI_Info_free(&info);
}

/* Rank 0 against the others, again and again. */
static void within_a_job(void)
{
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, me > 0, 0, &side);
    if (me == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    for (int round = 0; round < 5; round++) {
        (me == 0 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, side, &inter);
        CHECK(sum_over(inter, 1) == (me == 0 ? ranks - 1 : 1));
        MPI_Comm_disconnect(&inter);
    }
}

static int join_fd;
static bool is_forked;

/* What the two sides write afterwards is the next that each reads. */
static void joins(void)
{
    MPI_Comm inter;
    char letter = 0;
    MPI_Comm_join(join_fd, &inter);
    CHECK(write(join_fd, "x", 1) == 1 && read(join_fd, &letter, 1) == 1 && letter == 'x');
    work_together(inter, is_forked);
    MPI_Comm_disconnect(&inter);
}

static void joins_a_stranger(void)
{
    int ends[2];
    MPI_Comm inter;
    return_errors();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], port, 64) == 64);
    fails_with(MPI_Comm_join(ends[0], &inter), MPI_ERR_OTHER, "not this release of Weft");
    close(ends[1]);
    FAILS(MPI_ERR_OTHER, MPI_Comm_join(ends[0], &inter));
}

/* Names */

static const char service[] = "../a b/\xc3\xa9";

static void names(void)
{
    return_errors();
    fails_with(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME, "no running job");
    MPI_Barrier(WORLD);
    CHECK(me != 0 || MPI_Publish_name(service, MPI_INFO_NULL, "somewhere") == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(!MPI_Lookup_name(service, MPI_INFO_NULL, port) && strcmp(port, "somewhere") == 0);
    FAILS(MPI_ERR_SERVICE, MPI_Publish_name(service, MPI_INFO_NULL, "elsewhere"));
    FAILS(MPI_ERR_SERVICE, MPI_Unpublish_name(service, MPI_INFO_NULL, "elsewhere"));
    MPI_Barrier(WORLD);
    CHECK(me != ranks - 1 || MPI_Unpublish_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    FAILS(MPI_ERR_NAME, MPI_Lookup_name(service, MPI_INFO_NULL, port));
    MPI_Barrier(WORLD);
    CHECK(me != 0 || MPI_Publish_name(service, MPI_INFO_NULL, "again") == MPI_SUCCESS);
}

static void publishes(void)
{
    snprintf(port, sizeof port, "process %d", getpid());
    MPI_Publish_name(service, MPI_INFO_NULL, port);
    printf("published %s\n", port);
    fflush(stdout);
    await_mark("over");
}

static void looks_up(void)
{
    MPI_Lookup_name(service, MPI_INFO_NULL, port);
    printf("found %s\n", port);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"opens", opens},
                                             {"serves", serves},
                                             {"calls", calls},
                                             {"calls_and_dies", calls_and_dies},
                                             {"serves_a_dying_client", serves_a_dying_client},
                                             {"dies_connected", dies_connected},
                                             {"gives_up", gives_up},
                                             {"is_busy", is_busy},
                                             {"mistakes", mistakes},
                                             {"within_a_job", within_a_job},
                                             {"joins", joins},
                                             {"joins_a_stranger", joins_a_stranger},
                                             {"names", names},
                                             {"publishes", publishes},
                                             {"looks_up", looks_up},
                                             {0}};
    if (argc == 2 && strcmp(argv[1], "joins") == 0) {
        int ends[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        is_forked = fork() == 0;
        join_fd = ends[is_forked];
    }
    return run_cases(cases, argc, argv, MPI_THREAD_MULTIPLE);
}
