/* MPI_THREAD_MULTIPLE. Two ranks or more. */
#include "test/mpi/seeded.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#define NEXT ((me + 1) % ranks)
#define PREVIOUS ((me + ranks - 1) % ranks)

enum { THREADS = 4, ROUNDS = 40, LONG = 50000 };

struct thread {
    pthread_t id;
    int number;
    void (*work)(int number);
    pthread_barrier_t *start;
};

static void *run_thread(void *argument)
{
    const struct thread *thread = argument;
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    pthread_barrier_wait(thread->start);
    thread->work(thread->number);
    return NULL;
}

static void together(void (*work)(int number))
{
    struct thread threads[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        threads[i] = (struct thread){.number = i, .work = work, .start = &start};
        CHECK(pthread_create(&threads[i].id, NULL, run_thread, &threads[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i].id, NULL);
    pthread_barrier_destroy(&start);
}

static int length_in(int round)
{
    return round % 10 == 9 ? LONG : 1 + round * round;
}

static void exchange(int tag)
{
    int *out = allocate(LONG * sizeof *out), *in = allocate(LONG * sizeof *in);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Status status;
        for (int i = 0; i < length_in(round); i++)
            out[i] = (i + round) * THREADS + tag;
        MPI_Sendrecv(out, length_in(round), MPI_INT, NEXT, tag, in, LONG, MPI_INT, PREVIOUS, tag,
                     WORLD, &status);
        CHECK(count_in(&status, MPI_INT) == length_in(round));
        CHECK(!memcmp(in, out, (size_t)length_in(round) * sizeof *in));
    }
    free(out);
    free(in);
}

/* As the first case of a job, the threads also race to connect. */
static void streams(void)
{
    together(exchange);
}

static atomic_int times_received[THREADS * ROUNDS];

static void claim_any(int number)
{
    int *out = allocate(LONG * sizeof *out), *in = allocate(LONG * sizeof *in);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        const int tag = out[length_in(round) - 1] = number * ROUNDS + round;
        MPI_Isend(out, length_in(round), MPI_INT, NEXT, tag, WORLD, &send);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        const int count = count_in(&status, MPI_INT);
        MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK(in[count - 1] == status.MPI_TAG);
        times_received[status.MPI_TAG]++;
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    free(out);
    free(in);
}

static void claims(void)
{
    together(claim_any);
    for (int i = 0; i < THREADS * ROUNDS; i++)
        CHECK(times_received[i] == 1);
}

static MPI_Comm parents[THREADS];

static void construct(int number)
{
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    for (int round = 0; round < 12; round++) {
        MPI_Comm comm;
        MPI_Datatype type;
        int values[3] = {me, me, me};
        if (round % 3 == 0)
            MPI_Comm_dup(parents[number], &comm);
        else if (round % 3 == 1)
            MPI_Comm_split(parents[number], 0, 0, &comm);
        else
            MPI_Comm_create_group(WORLD, group, number, &comm);
        CHECK(sum_over(comm, number) == number * ranks);
        MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Bcast(values, 1, type, 1, comm);
        CHECK(values[0] == 1 && values[1] == me && values[2] == 1);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&group);
}

static void constructors(void)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &parents[i]);
    together(construct);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&parents[i]);
}

static MPI_Request own_work, hopeless;

static int report_nothing(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

/* No traffic ends these waits. The pauses let the waiters fall asleep. */
static void wait_or_wake(int number)
{
    const struct timespec pause = {.tv_nsec = 80000000};
    MPI_Status status;
    int value = 0;
    if (number == 0) {
        MPI_Wait(&(MPI_Request){own_work}, MPI_STATUS_IGNORE);
    } else if (number == 1) {
        MPI_Wait(&(MPI_Request){hopeless}, &status);
        MPI_Test_cancelled(&status, &value);
        CHECK(value);
    } else if (number == 2) {
        MPI_Recv(&value, 1, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CHECK(value == 3);
    } else {
        nanosleep(&pause, NULL);
        MPI_Grequest_complete(own_work);
        nanosleep(&pause, NULL);
        MPI_Cancel(&(MPI_Request){hopeless});
        nanosleep(&pause, NULL);
        MPI_Ssend(&number, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    }
}

static void wakeups(void)
{
    MPI_Grequest_start(report_nothing, free_nothing, cancel_nothing, NULL, &own_work);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &hopeless);
    together(wait_or_wake);
}

static MPI_Request partitioned[2];
static int produced[THREADS][LONG], consumed[THREADS][LONG];

static void produce_and_consume(int partition)
{
    for (int i = 0; i < LONG; i++)
        produced[partition][i] = i + partition;
    MPI_Pready(partition, partitioned[0]);
    for (int has_arrived = false; !has_arrived;)
        MPI_Parrived(partitioned[1], partition, &has_arrived);
    CHECK(!memcmp(consumed[partition], produced[partition], sizeof *consumed));
}

static void partitions(void)
{
    MPI_Psend_init(produced, THREADS, LONG, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL,
                   &partitioned[0]);
    MPI_Precv_init(consumed, THREADS, LONG, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL,
                   &partitioned[1]);
    MPI_Startall(2, partitioned);
    together(produce_and_consume);
    MPI_Waitall(2, partitioned, MPI_STATUSES_IGNORE);
    MPI_Request_free(&partitioned[0]);
    MPI_Request_free(&partitioned[1]);
}

static MPI_Datatype fleeting_type;
static MPI_Op fleeting_op;

/* Stands in for a thread that frees both while the reduction is under way. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the standard's prototype */
static void add_and_free(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    if (fleeting_op != MPI_OP_NULL) {
        MPI_Op_free(&fleeting_op);
        MPI_Type_free(&fleeting_type);
    }
    for (size_t i = 0; i < (size_t)*count; i++)
        ((int *)inout)[2 * i] += ((const int *)in)[2 * i];
}

static void freed_meanwhile(void)
{
    enum { COUNT = 200000 };
    static int values[COUNT][2];
    mallopt(M_PERTURB, 0x55);
    for (int i = 0; i < COUNT; i++)
        values[i][0] = values[i][1] = i;
    MPI_Type_create_resized(MPI_INT, 0, sizeof *values, &fleeting_type);
    MPI_Type_commit(&fleeting_type);
    MPI_Op_create(add_and_free, true, &fleeting_op);
    MPI_Allreduce(MPI_IN_PLACE, values, COUNT, fleeting_type, fleeting_op, WORLD);
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i][0] == i * ranks && values[i][1] == i);
    mallopt(M_PERTURB, 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"streams", streams},
                                             {"claims", claims},
                                             {"constructors", constructors},
                                             {"wakeups", wakeups},
                                             {"partitions", partitions},
                                             {"freed_meanwhile", freed_meanwhile},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_MULTIPLE);
}
