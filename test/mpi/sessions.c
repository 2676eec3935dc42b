/* What the start and the end of a session, or of the world, wait for. Ranks tell each other how far
 * they are through directories, since MPI is not there to do it. */
#include <sys/stat.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

enum { LONG = 4 << 20, SHORT = 1000, SHORT_COUNT = 20, PAUSE_US = 10000 };

static char buffers[3][LONG];

static void mark(const char *name)
{
    CHECK(mkdir(name, 0700) == 0);
}

static void await_mark(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(PAUSE_US);
}

/* Gives a rank that must wait for us the time to show that it does not. */
static void hold_back_for(const char *name)
{
    for (int i = 0; i < 20 && access(name, F_OK) != 0; i++)
        usleep(PAUSE_US);
}

static bool holds_only(const char *buffer, size_t length, char value)
{
    return buffer[0] == value && memcmp(buffer, buffer + 1, length - 1) == 0;
}

static MPI_Session begin(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

/* Of the ranks first, first + stride, ... */
static MPI_Comm comm_of(MPI_Session session, int first, int stride)
{
    MPI_Group all, chosen;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_size(all, &ranks);
    MPI_Group_range_incl(all, 1, (int[][3]){{first, ranks - 1, stride}}, &chosen);
    MPI_Comm_create_from_group(chosen, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&chosen);
    MPI_Group_free(&all);
    return comm;
}

static void sum_in_session(int first, int stride)
{
    MPI_Session session = begin();
    MPI_Comm comm = comm_of(session, first, stride);
    CHECK(sum_over(comm, 1) == size_of(comm));
    MPI_Comm_disconnect(&comm);
    MPI_Session_finalize(&session);
}

static void start_freed_sends(MPI_Comm comm)
{
    MPI_Request request;
    memset(buffers, 1, sizeof buffers);
    MPI_Isend(buffers[0], LONG, MPI_CHAR, 1, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Send_init(buffers[1], LONG, MPI_CHAR, 1, 1, comm, &request);
    MPI_Start(&request);
    MPI_Request_free(&request);
    MPI_Isendrecv(buffers[2], LONG, MPI_CHAR, 1, 2, NULL, 0, MPI_CHAR, MPI_PROC_NULL, 0, comm,
                  &request);
    MPI_Request_free(&request);
}

static void receive_late(MPI_Comm comm)
{
    hold_back_for("overwritten");
    for (int tag = 0; tag < COUNT_OF(buffers); tag++) {
        MPI_Recv(buffers[tag], LONG, MPI_CHAR, 0, tag, comm, MPI_STATUS_IGNORE);
        CHECK(holds_only(buffers[tag], LONG, 1));
    }
}

static void overwrite(void)
{
    if (me == 0) {
        memset(buffers, 2, sizeof buffers);
        mark("overwritten");
    }
}

static void freed_sends(void)
{
    MPI_Session session = begin();
    MPI_Comm comm = comm_of(session, 0, 1);
    if (me == 0)
        start_freed_sends(comm);
    else
        receive_late(comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    overwrite();
}

static void freed_sends_of_an_inner_session(void)
{
    MPI_Session outer = begin();
    freed_sends();
    MPI_Session_finalize(&outer);
}

static void freed_sends_and_a_disconnect(void)
{
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Request receive;
    if (me == 0)
        start_freed_sends(comm);
    for (int tag = 0; me == 1 && tag < COUNT_OF(buffers); tag++) {
        MPI_Irecv(buffers[tag], LONG, MPI_CHAR, 0, tag, comm, &receive);
        MPI_Request_free(&receive);
    }
    MPI_Comm_disconnect(&comm);
    CHECK(holds_only((const char *)buffers, sizeof buffers, 1));
    overwrite();
    MPI_Finalize();
}

static void freed_sends_of_a_world_that_ends_first(void)
{
    MPI_Session session = begin();
    MPI_Init(NULL, NULL);
    if (me == 0)
        start_freed_sends(WORLD);
    else
        receive_late(WORLD);
    MPI_Finalize();
    overwrite();
    MPI_Session_finalize(&session);
}

/* Rank 1 sends only once rank 0 could have ended. */
static void start_freed_receives(MPI_Comm comm)
{
    const int lengths[] = {SHORT, LONG};
    if (me == 1) {
        memset(buffers, 1, sizeof buffers);
        hold_back_for("ended");
    }
    for (int tag = 0; tag < COUNT_OF(lengths); tag++) {
        MPI_Request request;
        if (me == 0)
            MPI_Irecv(buffers[tag], lengths[tag], MPI_CHAR, 1, tag, comm, &request);
        else
            MPI_Isend(buffers[tag], lengths[tag], MPI_CHAR, 0, tag, comm, &request);
        MPI_Request_free(&request);
    }
}

static void expect_received(void)
{
    if (me == 0)
        mark("ended");
    CHECK(holds_only(buffers[0], SHORT, 1) && holds_only(buffers[1], LONG, 1));
}

static void freed_receives(void)
{
    MPI_Session session = begin();
    start_freed_receives(comm_of(session, 0, 1));
    MPI_Session_finalize(&session);
    expect_received();
}

static void freed_receives_of_the_world(void)
{
    MPI_Init(NULL, NULL);
    start_freed_receives(WORLD);
    MPI_Finalize();
    expect_received();
}

/* Against the standard, but other libraries let such a program end. */
static void world_leaves_requests_unmatched(void)
{
    MPI_Request request;
    MPI_Init(NULL, NULL);
    if (me == 1)
        hold_back_for("nothing");
    MPI_Isend(buffers[0], LONG, MPI_CHAR, 1 - me, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Irecv(buffers[1], LONG, MPI_CHAR, 1 - me, 1, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Finalize();
}

static void window_is_not_freed(void)
{
    static int value;
    MPI_Win window;
    MPI_Session session = begin();
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, comm_of(session, 0, 1), &window);
    if (me == 1) {
        hold_back_for("ended");
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&ranks, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Session_finalize(&session);
    if (me == 0) {
        mark("ended");
        CHECK(value == ranks);
    }
}

/* Rank 1 sends its last words and is gone; the others read them, and go on in a new session. */
static void one_exits_abruptly(void)
{
    MPI_Session session = begin();
    MPI_Comm comm = comm_of(session, 0, 1);
    memset(buffers, me, sizeof buffers);
    if (me == 1) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(buffers[0], LONG, MPI_CHAR, 0, 0, comm);
        for (int i = 0; i < SHORT_COUNT; i++)
            MPI_Send(buffers[0], SHORT, MPI_CHAR, 2, 0, comm);
        MPI_Session_finalize(&session);
        mark("ended");
        _exit(0);
    }
    hold_back_for("ended");
    for (int i = 0; i < (me == 0 ? 1 : SHORT_COUNT); i++) {
        buffers[0][0] = 0;
        MPI_Recv(buffers[0], LONG, MPI_CHAR, 1, 0, comm, MPI_STATUS_IGNORE);
        CHECK(holds_only(buffers[0], me == 0 ? LONG : SHORT, 1));
    }
    MPI_Session_finalize(&session);
    await_mark("ended");
    for (int i = 0; i < 3; i++) {
        usleep(PAUSE_US);
        sum_in_session(0, 2);
    }
}

/* Rank 0 writes to a connection whose other end has closed before it reads why. */
static void writes_to_one_that_has_exited(void)
{
    MPI_Session session = begin();
    MPI_Comm comm = comm_of(session, 0, 1);
    MPI_Barrier(comm);
    if (me == 1)
        await_mark("paused");
    MPI_Session_finalize(&session);
    mark(me == 0 ? "paused" : "ended");
    if (me == 1)
        _exit(0);
    await_mark("ended");
    for (int i = 0; i < 3; i++) {
        usleep(PAUSE_US);
        sum_in_session(0, 2);
    }
}

static void all_exit_abruptly(void)
{
    sum_in_session(0, 1);
    if (me == 0)
        puts("ok all_exit_abruptly");
    fflush(stdout);
    _exit(0);
}

static void odd_ranks_never_start(void)
{
    if (me % 2 == 0)
        sum_in_session(0, 2);
}

/* The even ranks have had one session, and wait in the next, when the odd ones begin. */
static void odd_ranks_start_late(void)
{
    if (me % 2 == 0) {
        sum_in_session(0, 2);
        if (me == 0)
            mark("first");
    } else {
        await_mark("first");
        hold_back_for("nothing");
    }
    sum_in_session(0, 1);
}

static void one_has_a_session_before_the_world(void)
{
    if (me == 0) {
        hold_back_for("nothing");
        MPI_Session session = begin();
        MPI_Session_finalize(&session);
    }
    MPI_Init(NULL, NULL);
    CHECK(sum_over(WORLD, 1) == size_of(WORLD));
    MPI_Finalize();
}

/* Rank 0's worker outlasts the world, and those of the others do not. */
static void one_keeps_a_session(bool talks_in_world)
{
    MPI_Session kept = me == 0 ? begin() : MPI_SESSION_NULL;
    MPI_Init(NULL, NULL);
    if (talks_in_world)
        CHECK(sum_over(WORLD, 1) == size_of(WORLD));
    MPI_Finalize();
    sum_in_session(0, 1);
    if (me == 0)
        MPI_Session_finalize(&kept);
}

static void one_keeps_a_session_and_meets_newcomers(void)
{
    one_keeps_a_session(false);
}

/* These end the job. */

static void one_keeps_a_session_and_loses_its_peers(void)
{
    one_keeps_a_session(true);
}

/* Among three ranks nobody sends to the first before it has spoken. */
static void first_rank_misses_a_session(void)
{
    sum_in_session(0, 1);
    if (me != 0)
        sum_in_session(0, 1);
}

static void first_rank_never_starts(void)
{
    if (me != 0)
        sum_in_session(0, 1);
}

/* More sessions than a ring has slots, while the other rank takes nothing out of it. */
static void one_has_many_sessions_alone(void)
{
    sum_in_session(0, 1);
    if (me == 0) {
        for (int i = 0; i < 300; i++)
            sum_in_session(0, ranks);
        mark("through");
    }
    await_mark("through");
    sum_in_session(0, 1);
}

static void exits_in_second_session(void)
{
    sum_in_session(0, 1);
    begin();
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"freed_sends", freed_sends},
        {"freed_sends_of_an_inner_session", freed_sends_of_an_inner_session},
        {"freed_sends_of_a_world_that_ends_first", freed_sends_of_a_world_that_ends_first},
        {"freed_receives", freed_receives},
        {"freed_receives_of_the_world", freed_receives_of_the_world},
        {"world_leaves_requests_unmatched", world_leaves_requests_unmatched},
        {"window_is_not_freed", window_is_not_freed},
        {"one_exits_abruptly", one_exits_abruptly},
        {"writes_to_one_that_has_exited", writes_to_one_that_has_exited},
        {"all_exit_abruptly", all_exit_abruptly},
        {"odd_ranks_never_start", odd_ranks_never_start},
        {"odd_ranks_start_late", odd_ranks_start_late},
        {"one_has_a_session_before_the_world", one_has_a_session_before_the_world},
        {"one_keeps_a_session_and_meets_newcomers", one_keeps_a_session_and_meets_newcomers},
        {"one_keeps_a_session_and_loses_its_peers", one_keeps_a_session_and_loses_its_peers},
        {"first_rank_misses_a_session", first_rank_misses_a_session},
        {"first_rank_never_starts", first_rank_never_starts},
        {"freed_sends_and_a_disconnect", freed_sends_and_a_disconnect},
        {"one_has_many_sessions_alone", one_has_many_sessions_alone},
        {"exits_in_second_session", exits_in_second_session},
        {0}};
    const char *rank = getenv(getenv("PMI_FD") ? "PMI_RANK" : "PMIX_RANK");
    me = rank ? (int)strtol(rank, NULL, 10) : 0;
    return run_bare_case(cases, argc, argv);
}
