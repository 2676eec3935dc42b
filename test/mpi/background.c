/* What goes on, and what does not, while the program is outside MPI. Two ranks, or more for the
 * collectives. With THREADS in the environment, at MPI_THREAD_MULTIPLE. */
#include <fenv.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "test/mpi/away.h"

#define IGNORE MPI_STATUS_IGNORE

enum { SENDER, RECEIVER };
enum { SHORT = 2, MEDIUM = 5000, LONG = 1 << 18, FLOOD = 300 }; /* in ints, and in messages */

struct message {
    int *memory;
    int length, stride;
    MPI_Datatype type;
};

/* The sender's holds 1, 2, 3 and so on. */
static struct message message_of(int length, bool is_strided)
{
    struct message message = {.length = length, .stride = is_strided ? 2 : 1};
    message.memory = allocate(sizeof(int) * (size_t)(length * message.stride));
    for (int i = 0; i < length && me == SENDER; i++)
        message.memory[(size_t)i * (size_t)message.stride] = i + 1;
    MPI_Type_vector(length, 1, message.stride, MPI_INT, &message.type);
    MPI_Type_commit(&message.type);
    return message;
}

static void check_and_free(struct message message)
{
    for (int i = 0; i < message.length; i++)
        CHECK(message.memory[(size_t)i * (size_t)message.stride] == i + 1);
    MPI_Type_free(&message.type);
    free(message.memory);
}

static MPI_Request start(struct message message, bool is_synchronous)
{
    MPI_Request request;
    if (me == RECEIVER)
        MPI_Irecv(message.memory, 1, message.type, SENDER, 0, WORLD, &request);
    else if (is_synchronous)
        MPI_Issend(message.memory, 1, message.type, RECEIVER, 0, WORLD, &request);
    else
        MPI_Isend(message.memory, 1, message.type, RECEIVER, 0, WORLD, &request);
    return request;
}

static void watch_whole(struct message message)
{
    for (int i = 0; i < message.length; i++)
        watch_for(&message.memory[(size_t)i * (size_t)message.stride], i + 1);
}

/* Afterwards no timer runs, and no earlier nudge brings the stand-in back. */
static void let_stand_in_retire(void)
{
    for (int i = 0, is_there; i < 3; i++) {
        usleep(20000);
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &is_there, IGNORE);
    }
}

/* The other rank's wait ends while `away` stays outside. */
static void transfer(int away, int count, int length, bool is_strided, bool is_synchronous)
{
    struct message messages[FLOOD];
    MPI_Request requests[FLOOD];
    if (me != away)
        meet_outside();
    for (int i = 0; i < count; i++)
        requests[i] = start(messages[i] = message_of(length, is_strided), is_synchronous);
    if (me == away)
        meet_outside();
    else
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    meet_outside();
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        check_and_free(messages[i]);
}

/* As a job's first case, each of these begins with first contact. */
static void transfers(int away)
{
    transfer(away, 1, SHORT, false, away == RECEIVER);
    transfer(away, 1, SHORT, false, true);
    for (int strided = 0; strided < 4; strided++) {
        const bool is_strided = strided >> me & 1;
        transfer(away, 1, MEDIUM, is_strided, false);
        transfer(away, 2, LONG, is_strided, false);
    }
    transfer(away, FLOOD, SHORT, false, false);
    transfer(away, FLOOD, 2 * MEDIUM, false, false); /* beyond rings, sockets and credit */
}

/* Few messages, but on tcp they leave unasked and fill the socket. */
static void full_socket(void)
{
    enum { EAGER = 60000 };
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, !me, 1, !me, 1, WORLD, IGNORE);
    let_stand_in_retire();
    transfer(RECEIVER, 3, EAGER, false, false);
}

/* On a slow link, the news of a nudge passes the messages before it. */
static void send_behind_others(bool is_sender_away)
{
    const struct message others = message_of(2 * MEDIUM, false), awaited = message_of(SHORT, false);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, !me, 1, !me, 1, WORLD, IGNORE);
    let_stand_in_retire();
    if (me == RECEIVER)
        request = start(awaited, false);
    meet_outside();
    if (me == SENDER) {
        MPI_Send(others.memory, 1, others.type, RECEIVER, 1, WORLD);
        request = start(awaited, true);
        if (!is_sender_away)
            MPI_Wait(&request, IGNORE);
    }
    watch_whole(awaited);
    meet_outside();
    MPI_Wait(&request, IGNORE);
    if (me == RECEIVER)
        MPI_Recv(others.memory, 1, others.type, SENDER, 1, WORLD, IGNORE);
    check_and_free(others);
    check_and_free(awaited);
}

static void behind_others(void)
{
    send_behind_others(false);
    send_behind_others(true);
}

static void sender_away(void)
{
    transfers(SENDER);
}

static void receiver_away(void)
{
    transfers(RECEIVER);
}

static void both_away(void)
{
    for (int round = 0; round < 4; round++) {
        const struct message message = message_of(4 * LONG, round / 2);
        if (me == round % 2)
            meet_outside();
        MPI_Request request = start(message, false);
        if (me != round % 2)
            meet_outside();
        watch_whole(message);
        meet_outside();
        MPI_Wait(&request, IGNORE);
        check_and_free(message);
    }
}

/* A program that tests, and never waits, nudges too. */
static void tested(void)
{
    const struct message message = message_of(LONG, true);
    MPI_Request request = start(message, false);
    for (int is_done = me == RECEIVER; !is_done;)
        MPI_Test(&request, &is_done, IGNORE);
    meet_outside();
    MPI_Wait(&request, IGNORE);
    check_and_free(message);
}

static void cancel(void)
{
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, !me, 0, !me, 0, WORLD, IGNORE);
    meet_outside();
    if (me == SENDER) {
        MPI_Request request;
        MPI_Status status;
        int is_cancelled;
        MPI_Issend(&me, 1, MPI_INT, RECEIVER, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
    }
    meet_outside();
}

/* A late receiver finds that all has arrived, and that the sender has spent its nudge. */
static void send_partitions(bool is_receiver_late)
{
    const struct message message = message_of(LONG, false);
    MPI_Request request;
    if (me == RECEIVER && is_receiver_late) {
        meet_outside();
        let_stand_in_retire();
    }
    if (me == SENDER)
        MPI_Psend_init(message.memory, 2, LONG / 2, MPI_INT, !me, 0, WORLD, MPI_INFO_NULL,
                       &request);
    else
        MPI_Precv_init(message.memory, 2, LONG / 2, MPI_INT, !me, 0, WORLD, MPI_INFO_NULL,
                       &request);
    MPI_Start(&request);
    if (me == SENDER)
        MPI_Pready_range(0, 1, request);
    if (me == SENDER && is_receiver_late)
        meet_outside();
    watch_whole(message);
    meet_outside();
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
    check_and_free(message);
}

static void partitioned(void)
{
    send_partitions(false);
    send_partitions(true);
}

/* Rank 1 starts later, and its wait ends while rank 0 stays outside. */
static void begin_in_turn(void)
{
    let_stand_in_retire();
    if (me == RECEIVER)
        meet_outside();
}

static void end_in_turn(MPI_Request *request)
{
    if (me == SENDER)
        meet_outside();
    else
        MPI_Wait(request, IGNORE);
    meet_outside();
    MPI_Wait(request, IGNORE);
}

static void other_requests(void)
{
    const struct message message = message_of(LONG, true), reply = message_of(LONG, true);
    MPI_Request request;
    MPI_Comm copy;
    begin_in_turn();
    MPI_Comm_idup(WORLD, &copy, &request);
    end_in_turn(&request);
    MPI_Comm_free(&copy);

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (me == SENDER)
        MPI_Bsend_init(message.memory, 1, message.type, RECEIVER, 0, WORLD, &request);
    else
        MPI_Recv_init(message.memory, 1, message.type, SENDER, 0, WORLD, &request);
    begin_in_turn();
    MPI_Start(&request);
    end_in_turn(&request);
    MPI_Request_free(&request);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});

    begin_in_turn();
    MPI_Isendrecv(message.memory, 1, message.type, !me, 0, reply.memory, 1, reply.type, !me, 0,
                  WORLD, &request);
    end_in_turn(&request);
    check_and_free(message);
    check_and_free(reply);
}

static void collectives(void)
{
    int *ones = allocate(LONG * sizeof(int)), *sums = allocate(LONG * sizeof(int));
    for (int i = 0; i < LONG; i++)
        ones[i] = 1;
    for (int round = 0; round < 4; round++) {
        const int count = round / 2 ? LONG : SHORT;
        MPI_Request request;
        memset(sums, 0, LONG * sizeof(int));
        if (round % 2) {
            MPI_Allreduce_init(ones, sums, count, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
            MPI_Start(&request);
        } else {
            MPI_Iallreduce(ones, sums, count, MPI_INT, MPI_SUM, WORLD, &request);
        }
        for (int i = 0; i < count; i++)
            watch_for(&sums[i], ranks);
        meet_outside();
        MPI_Wait(&request, IGNORE);
        if (round % 2)
            MPI_Request_free(&request);
    }
    free(ones);
    free(sums);
}

/* Rank 0 starts first, so it is its stand-in that adds. The mode changes while the timer runs. */
static void rounding(void)
{
    const double own = me == 0 ? 1 : 0x1p-60;
    double sum;
    MPI_Request request, earlier;
    let_stand_in_retire();
    if (me != 0)
        meet_outside();
    MPI_Ibarrier(WORLD, &earlier);
    fesetround(FE_UPWARD);
    MPI_Ireduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD, &request);
    if (me == 0) {
        meet_outside();
        const union {
            double real;
            int halves[2];
        } above_one = {1 + 0x1p-52};
        watch_for((const int *)(void *)&sum, above_one.halves[0]);
    }
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&earlier, IGNORE);
    fesetround(FE_TONEAREST);
    CHECK(me != 0 || sum > 1);
}

static pthread_t main_thread;
static int conversions;

static void add_on_main_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    CHECK(pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((const int *)in)[i];
}

/* A transfer that ends while this rank is away shows that its stand-in has been at work. */
static void be_away_in_turn(void)
{
    transfer(SENDER, 1, LONG, true, false);
    transfer(RECEIVER, 1, LONG, true, false);
}

static void user_operation(void)
{
    MPI_Op op;
    MPI_Request request;
    int sum = 1;
    MPI_Op_create(add_on_main_thread, true, &op);
    if (me == 1)
        meet_outside();
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD, &request);
    if (me == 0)
        meet_outside();
    usleep(20000);
    be_away_in_turn();
    MPI_Wait(&request, IGNORE);
    CHECK(sum == 2);
    MPI_Op_free(&op);
}

static int convert_on_main_thread(void *memory, MPI_Datatype type, int count, void *file,
                                  MPI_Offset position, void *state)
{
    (void)type, (void)state;
    CHECK(pthread_equal(pthread_self(), main_thread));
    memcpy((int *)memory + position, file, sizeof(int) * (size_t)count);
    conversions++;
    return MPI_SUCCESS;
}

static int extent_of_int(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)type, (void)state;
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

static void files(void)
{
    MPI_File file;
    MPI_Datatype every_other;
    MPI_Request request;
    int *own = allocate(LONG * sizeof(int));
    for (int i = 0; i < LONG; i++)
        own[i] = ranks * i + me + 1;
    MPI_Type_create_resized(MPI_INT, 0, ranks * (MPI_Aint)sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    MPI_File_open(WORLD, "background", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, me * (MPI_Offset)sizeof(int), MPI_INT, every_other, "native",
                      MPI_INFO_NULL);
    MPI_File_iwrite_at_all(file, 0, own, LONG, MPI_INT, &request);
    if (me == 1)
        MPI_Wait(&request, IGNORE);
    meet_outside();
    MPI_Wait(&request, IGNORE);

    memset(own, 0, LONG * sizeof(int));
    MPI_File_iread_at_all(file, 0, own, LONG, MPI_INT, &request);
    for (int i = 0; i < LONG; i++)
        watch_for(&own[i], ranks * i + me + 1);
    meet_outside();
    MPI_Wait(&request, IGNORE);

    if (me == 1)
        MPI_File_read_shared(file, own, 1, MPI_INT, IGNORE);
    meet_outside();

    /* The conversion for a freed request is the user's code too. */
    MPI_Register_datarep("plain", convert_on_main_thread, MPI_CONVERSION_FN_NULL, extent_of_int,
                         NULL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "plain", MPI_INFO_NULL);
    MPI_File_iread_at(file, 0, own, LONG, MPI_INT, &request);
    MPI_Request_free(&request);
    usleep(20000);
    be_away_in_turn();
    MPI_File_close(&file);
    CHECK(conversions > 0 && own[LONG - 1] == LONG);
    MPI_Type_free(&every_other);
    free(own);
}

/* Of all threads but the program's own. */
static long context_switches(void)
{
    glob_t tasks;
    long total = 0;
    char own[64];
    snprintf(own, sizeof own, "/proc/self/task/%d/status", (int)gettid());
    CHECK(glob("/proc/self/task/*/status", 0, NULL, &tasks) == 0 && tasks.gl_pathc > 1);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        FILE *status = strcmp(tasks.gl_pathv[i], own) != 0 ? fopen(tasks.gl_pathv[i], "r") : NULL;
        for (char line[256]; status && fgets(line, sizeof line, status);)
            if (strstr(line, "voluntary_ctxt_switches:"))
                total += strtol(strchr(line, ':') + 1, NULL, 10);
        if (status)
            fclose(status);
    }
    globfree(&tasks);
    return total;
}

/* Computes for QUIET_SECONDS, while rank 0 already waits for the next step. */
static void expect_no_switches(bool posts_receive)
{
    const char *seconds = getenv("QUIET_SECONDS");
    const struct message message = message_of(LONG, false);
    MPI_Request request = MPI_REQUEST_NULL;
    long before = -1;
    meet_outside();
    while (before != context_switches()) { /* what earlier work brought on comes to an end */
        before = context_switches();
        usleep(100000);
    }
    meet_outside();
    if (me == RECEIVER) {
        if (posts_receive)
            request = start(message, false);
        const double end = MPI_Wtime() + (seconds ? strtod(seconds, NULL) : 0.2);
        while (MPI_Wtime() < end)
            continue;
        CHECK(context_switches() == before);
    }
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, !me, 1, !me, 1, WORLD, IGNORE);
    if (request == MPI_REQUEST_NULL)
        request = start(message, false);
    MPI_Wait(&request, IGNORE);
    check_and_free(message);
}

/* Over a network the stand-in sleeps for such a receive, and nothing arrives to wake it. */
static void relieve_stand_in(void)
{
    static int buffer[2 * MEDIUM];
    MPI_Request request;
    MPI_Irecv(buffer, 2 * MEDIUM, MPI_INT, !me, 2, WORLD, &request);
    usleep(20000);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
}

static void quiet(void)
{
    be_away_in_turn();
    let_stand_in_retire();
    relieve_stand_in();
    expect_no_switches(false);
    expect_no_switches(true);
}

static void on_alarm(int signal)
{
    (void)signal;
    if (!pthread_equal(pthread_self(), main_thread))
        abort();
}

static void forks_and_signals(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    for (int round = 0; round < 4; round++) {
        const struct message message = message_of(4 * LONG, round % 2);
        MPI_Request request = start(message, false);
        for (int i = 0; i < 5; i++) {
            int status;
            fflush(stdout);
            const pid_t child = fork();
            if (child == 0)
                exit(7);
            CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
        }
        watch_whole(message);
        meet_outside();
        MPI_Wait(&request, IGNORE);
        check_and_free(message);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

static void *doomed;

/* Stands for the destructor of an array. */
static void unmap_and_linger(void)
{
    munmap(doomed, sizeof(int) * 2 * LONG);
    meet_outside();
    usleep(200000);
}

/* The job must end with the receiver's status, 5, and not with a fault. */
static void exits(void)
{
    struct message message = message_of(LONG, true);
    be_away_in_turn();
    if (me == RECEIVER) {
        message.memory = doomed = mmap(NULL, sizeof(int) * 2 * LONG, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        start(message, false);
        CHECK(atexit(unmap_and_linger) == 0); /* it runs before any handler from MPI_Init */
        exit(5);
    }
    meet_outside();
    MPI_Send(message.memory, 1, message.type, RECEIVER, 0, WORLD);
    check_and_free(message);
}

static void turned_off(void)
{
    const struct message message = message_of(SHORT, false);
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, !me, 1, !me, 1, WORLD, IGNORE);
    meet_outside();
    MPI_Request request = start(message, true);
    int is_done = false;
    for (const double end = MPI_Wtime() + 0.1; me == SENDER && MPI_Wtime() < end && !is_done;)
        MPI_Test(&request, &is_done, IGNORE);
    CHECK(!is_done);
    meet_outside();
    MPI_Wait(&request, IGNORE);
    check_and_free(message);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"sender_away", sender_away},
                                             {"receiver_away", receiver_away},
                                             {"full_socket", full_socket},
                                             {"behind_others", behind_others},
                                             {"both_away", both_away},
                                             {"tested", tested},
                                             {"cancel", cancel},
                                             {"partitioned", partitioned},
                                             {"other_requests", other_requests},
                                             {"collectives", collectives},
                                             {"rounding", rounding},
                                             {"user_operation", user_operation},
                                             {"files", files},
                                             {"quiet", quiet},
                                             {"forks_and_signals", forks_and_signals},
                                             {"exits", exits},
                                             {"turned_off", turned_off},
                                             {0}};
    main_thread = pthread_self();
    return run_cases(cases, argc, argv,
                     getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
