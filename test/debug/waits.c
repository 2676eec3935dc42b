/* Deadlocks, and jobs that only look like one: those go on once the file "go" exists. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

static char **arguments;

static void begin(int level)
{
    MPI_Init_thread(NULL, NULL, level, &level);
    me = rank_in(WORLD);
    ranks = size_of(WORLD);
}

static void say_ready(void)
{
    printf("ready %d %d\n", me, (int)getpid());
}

static void await_go(void)
{
    while (access("go", F_OK) != 0)
        usleep(20000); /* dawdles */
}

static void receive_from(int source, MPI_Comm comm)
{
    MPI_Recv(&(int){0}, 1, MPI_INT, source, 0, comm, MPI_STATUS_IGNORE); /* receives */
}

static void send_to(int dest, MPI_Comm comm)
{
    MPI_Send(&me, 1, MPI_INT, dest, 0, comm);
}

/* Deadlocks */

static void ring(void)
{
    begin(MPI_THREAD_SINGLE);
    say_ready();
    receive_from((me + 1) % ranks, WORLD);
}

/* Ranks 1 and 2 send to each other, and the rest wait for them in a barrier. */
static void head_to_head(void)
{
    enum { BYTES = 1 << 20 };
    begin(MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    MPI_Request request;
    void *bytes = allocate(BYTES);
    if (me == 1)
        MPI_Send(bytes, BYTES, MPI_BYTE, 2, 0, WORLD);
    if (me == 2 && !MPI_Issend(bytes, 1, MPI_BYTE, 1, 0, WORLD, &request))
        MPI_Waitany(1, &request, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    free(bytes);
}

static void collectives(void)
{
    begin(MPI_THREAD_SINGLE);
    for (int i = 0; i < 100; i++)
        sum_over(WORLD, 1);
    if (me == 0)
        MPI_Reduce(&me, &(int){0}, 1, MPI_INT, MPI_SUM, 0, WORLD);
    else
        MPI_Bcast(&(int){0}, 1, MPI_INT, 0, WORLD);
}

/* Rank 0 starts one round more than the others. */
static void nonblocking(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int sum = 0;
    begin(MPI_THREAD_SINGLE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "halo\n%s");
    for (int round = 0; round < (me == 0 ? 21 : 20); round++) {
        MPI_Iallreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    receive_from(0, WORLD);
}

/* The test ends the last rank. */
static void survivors(void)
{
    begin(MPI_THREAD_SINGLE);
    say_ready();
    if (me == ranks - 1)
        await_go();
    receive_from(1 - me, WORLD);
}

static void finalizes(void)
{
    begin(MPI_THREAD_SINGLE);
    if (me == 0)
        receive_from(1, WORLD);
    MPI_Finalize();
}

static void *receive_from_other(void *unused)
{
    receive_from(1 - me, WORLD);
    return unused;
}

static void *idle_for_ever(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (!unused)
        pthread_cond_wait(&never, &lock);
    return unused;
}

static void all_threads(void)
{
    pthread_t threads[3];
    begin(MPI_THREAD_MULTIPLE);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, i ? receive_from_other : idle_for_ever, NULL);
    pthread_join(threads[1], NULL);
}

/* The child runs the same case. */
static MPI_Comm join_relative(bool *is_child)
{
    MPI_Comm other;
    begin(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&other);
    *is_child = other != MPI_COMM_NULL;
    if (!*is_child)
        MPI_Comm_spawn(arguments[0], arguments + 1, 1, MPI_INFO_NULL, 0, WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    return other;
}

static void with_child(void)
{
    receive_from(0, join_relative(&(bool){false}));
}

static MPI_Comm begin_session(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "waits", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    me = rank_in(comm);
    return comm;
}

static void in_session(void)
{
    MPI_Comm comm = begin_session(&(MPI_Session){0});
    receive_from(1 - me, comm);
}

/* Slow jobs */

static void computes(void)
{
    begin(MPI_THREAD_SINGLE);
    say_ready();
    if (me == 0)
        await_go(); /* computes */
    MPI_Barrier(WORLD);
    MPI_Finalize();
}

static void *send_late(void *unused)
{
    await_go();
    send_to(1 - me, WORLD);
    return unused;
}

static void thread_computes(void)
{
    pthread_t thread;
    begin(MPI_THREAD_MULTIPLE);
    pthread_create(&thread, NULL, send_late, NULL);
    say_ready();
    receive_from(1 - me, WORLD);
    pthread_join(thread, NULL);
    MPI_Finalize();
}

static void reduce_late(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
    await_go();
}

/* A thread that has waited for long then runs the program's own operation, within its wait. */
static void operation_computes(void)
{
    pthread_t thread = {0};
    MPI_Request request;
    MPI_Op op;
    begin(MPI_THREAD_MULTIPLE);
    MPI_Op_create(reduce_late, true, &op);
    if (me == 1)
        usleep(600000);
    MPI_Ireduce(&me, &(int){0}, 1, MPI_INT, op, 0, WORLD, &request);
    say_ready();
    if (me == 0)
        pthread_create(&thread, NULL, receive_from_other, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (me == 1)
        receive_from(0, WORLD);
    send_to(1 - me, WORLD);
    if (me == 0)
        pthread_join(thread, NULL);
    MPI_Finalize();
}

static void polls(void)
{
    begin(MPI_THREAD_SINGLE);
    say_ready();
    while (me == 0 && access("go", F_OK) != 0 && usleep(1000) == 0)
        MPI_Iprobe(1, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Finalize();
}

/* The test stops rank 1 while it waits, before the message for it leaves. */
static void stopped(void)
{
    begin(MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    say_ready();
    while (me == 0 && access("stopped", F_OK) != 0)
        usleep(20000);
    if (me == 0)
        send_to(1, WORLD);
    receive_from(1 - me, WORLD);
    if (me == 1)
        send_to(0, WORLD);
    MPI_Finalize();
}

/* Run with slow_disk.c. */
static void writes(void)
{
    MPI_File file;
    MPI_Request request;
    begin(MPI_THREAD_SINGLE);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    void *bytes = allocate(1 << 20);
    MPI_File_iwrite_at(file, me << 20, bytes, 1 << 20, MPI_BYTE, &request);
    say_ready();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    free(bytes);
    MPI_Finalize();
}

static void child_computes(void)
{
    bool is_child;
    MPI_Comm other = join_relative(&is_child);
    say_ready();
    if (is_child)
        await_go();
    MPI_Barrier(other);
    MPI_Finalize();
}

static void serves(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    begin(MPI_THREAD_SINGLE);
    MPI_Open_port(MPI_INFO_NULL, port);
    printf("port %s\n", port);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    say_ready();
    MPI_Barrier(client);
    MPI_Comm_disconnect(&client);
    MPI_Finalize();
}

static void calls_late(void)
{
    MPI_Comm server;
    begin(MPI_THREAD_SINGLE);
    MPI_Comm_connect(getenv("PORT"), MPI_INFO_NULL, 0, WORLD, &server);
    await_go();
    MPI_Barrier(server);
    MPI_Comm_disconnect(&server);
    MPI_Finalize();
}

static void between_sessions(void)
{
    for (int round = 0; round < 2; round++) {
        MPI_Session session;
        MPI_Comm comm = begin_session(&session);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
        if (round == 0)
            say_ready();
        if (me == 0)
            await_go();
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"ring", ring},
                                             {"head_to_head", head_to_head},
                                             {"collectives", collectives},
                                             {"nonblocking", nonblocking},
                                             {"survivors", survivors},
                                             {"finalizes", finalizes},
                                             {"all_threads", all_threads},
                                             {"with_child", with_child},
                                             {"in_session", in_session},
                                             {"computes", computes},
                                             {"thread_computes", thread_computes},
                                             {"operation_computes", operation_computes},
                                             {"polls", polls},
                                             {"stopped", stopped},
                                             {"writes", writes},
                                             {"child_computes", child_computes},
                                             {"serves", serves},
                                             {"calls_late", calls_late},
                                             {"between_sessions", between_sessions},
                                             {0}};
    arguments = argv;
    return run_bare_case(cases, argc, argv);
}
