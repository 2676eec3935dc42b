/* Communicators come and go at random, by every constructor, while collectives, windows and
 * messages use them. Each thread has a set of its own. */
#include <malloc.h>
#include <pthread.h>

#include "test/mpi/seeded.h"

enum { SLOTS = 8, STEPS = 400, THREADS = 3, RANKS_MAX = 16, ITEMS_MAX = 70000, SHARED_TAG = 7 };

/* All ranks draw the same numbers, also for a slot that is empty on some of them. */
struct churn {
    uint64_t seed;
    MPI_Comm world, slots[SLOTS];
    int in[ITEMS_MAX], out[ITEMS_MAX];
};

/* A number that depends on the two arguments alone. */
static int hash_below(uint64_t seed, int index, int limit)
{
    seed = (seed + (uint64_t)index + 1) * 0x9e3779b97f4a7c15U;
    seed = (seed ^ seed >> 31) * 0xbf58476d1ce4e5b9U;
    return (int)(seed >> 33) % limit;
}

static int draw(struct churn *churn, int limit)
{
    churn->seed += 1000;
    return hash_below(churn->seed, 0, limit);
}

static bool is_inter(MPI_Comm comm)
{
    int flag;
    MPI_Comm_test_inter(comm, &flag);
    return flag;
}

/* Gives how many ranks a message on `comm` can name, and which ranks of the world they are. */
static int list_targets(MPI_Comm comm, int targets[RANKS_MAX])
{
    MPI_Group group, world;
    int size;
    (is_inter(comm) ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &size);
    for (int i = 0; i < size; i++)
        MPI_Group_translate_ranks(group, 1, &i, world, &targets[i]);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return size;
}

static void reduce_and_spread(struct churn *churn, MPI_Comm comm, int count, int stamp)
{
    int targets[RANKS_MAX], gathered[RANKS_MAX], sum = 0;
    const int size = list_targets(comm, targets);
    MPI_Allgather(&me, 1, MPI_INT, gathered, 1, MPI_INT, comm);
    for (int i = 0; i < size; i++) {
        CHECK(gathered[i] == targets[i]);
        sum += targets[i];
    }
    for (int i = 0; i < count; i++)
        churn->in[i] = me + stamp + i;
    MPI_Allreduce(churn->in, churn->out, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < count; i++)
        CHECK(churn->out[i] == sum + size * (stamp + i));
    if (is_inter(comm))
        return;
    /* Last, since its root runs ahead, into the next step and perhaps into MPI_Comm_free. */
    MPI_Bcast(churn->in, count, MPI_INT, stamp % size, comm);
    for (int i = 0; i < count; i++)
        CHECK(churn->in[i] == targets[stamp % size] + stamp + i);
}

static void free_in_flight(struct churn *churn, MPI_Comm *comm, int count, int stamp)
{
    int targets[RANKS_MAX];
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    const int size = list_targets(*comm, targets), rank = rank_in(*comm);
    const int to = is_inter(*comm) ? rank : (rank + 1) % size;
    const int from = is_inter(*comm) ? rank : (rank + size - 1) % size;
    for (int i = 0; i < count; i++)
        churn->in[i] = me + stamp + i;
    if (rank < size) {
        MPI_Isend(churn->in, count, MPI_INT, to, 0, *comm, &requests[0]);
        MPI_Irecv(churn->out, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, *comm, &requests[1]);
    }
    MPI_Ibarrier(*comm, &requests[2]);
    MPI_Comm_free(comm);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank < size && i < count; i++)
        CHECK(churn->out[i] == targets[from] + stamp + i);
}

static void put_to_next(MPI_Comm comm, int stamp)
{
    int targets[RANKS_MAX], own, *part = &own;
    MPI_Win win;
    const int size = list_targets(comm, targets), rank = rank_in(comm);
    if (stamp % 2)
        MPI_Win_allocate(sizeof own, sizeof own, MPI_INFO_NULL, comm, &part, &win);
    else
        MPI_Win_create(part, sizeof own, sizeof own, MPI_INFO_NULL, comm, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&me, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*part == targets[(rank + size - 1) % size]);
    MPI_Win_free(&win);
}

/* Two at once, with a blocking collective on the parent between their start and their end. */
static MPI_Comm copy_without_blocking(struct churn *churn, MPI_Comm parent, int stamp)
{
    MPI_Comm copies[2];
    MPI_Request requests[2];
    MPI_Comm_idup(parent, &copies[0], &requests[0]);
    MPI_Comm_idup(parent, &copies[1], &requests[1]);
    reduce_and_spread(churn, parent, 1, stamp);
    MPI_Wait(&requests[me % 2], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1 - me % 2], MPI_STATUS_IGNORE);
    free_in_flight(churn, &copies[0], 1, stamp);
    return copies[1];
}

/* Always under one tag, and often of the same group as the time before. */
static MPI_Comm copy_of_part(MPI_Comm parent, int stamp)
{
    int members[RANKS_MAX], count = 0;
    MPI_Group whole, part;
    MPI_Comm comm;
    for (int rank = size_of(parent) - 1; rank >= 0; rank--)
        if (hash_below((uint64_t)stamp % 3, rank, 4) > 0)
            members[count++] = rank;
    MPI_Comm_group(parent, &whole);
    MPI_Group_incl(whole, count, members, &part);
    MPI_Comm_create_group(parent, part, SHARED_TAG, &comm);
    MPI_Group_free(&whole);
    if (count > 0)
        MPI_Group_free(&part);
    return comm;
}

/* The leaders and the tag stay the same, while the other ranks change sides. */
static MPI_Comm bridge_halves(MPI_Comm parent, int stamp)
{
    MPI_Comm half, inter;
    const int rank = rank_in(parent);
    if (size_of(parent) < 2)
        return MPI_COMM_NULL;
    const int side = rank < 2 ? rank : hash_below((uint64_t)stamp, rank, 2);
    MPI_Comm_split(parent, side, -rank, &half);
    MPI_Intercomm_create(half, size_of(half) - 1, parent, 1 - side, SHARED_TAG, &inter);
    MPI_Comm_free(&half);
    return inter;
}

static MPI_Comm derive(struct churn *churn, MPI_Comm parent, int way, int stamp)
{
    MPI_Comm comm;
    const int color = hash_below((uint64_t)stamp, me, 8);
    if (way == 0)
        MPI_Comm_dup(parent, &comm);
    else if (way == 1)
        comm = copy_without_blocking(churn, parent, stamp);
    else if (way == 2)
        MPI_Comm_split(parent, color == 0 ? MPI_UNDEFINED : color > 5, color % 3, &comm);
    else if (is_inter(parent))
        MPI_Intercomm_merge(parent, false, &comm);
    else
        comm = way == 3 ? copy_of_part(parent, stamp) : bridge_halves(parent, stamp);
    return comm;
}

static void *run_steps(void *argument)
{
    static const int counts[] = {1, 12, 13, 1100, 9000, ITEMS_MAX};
    struct churn *churn = argument;
    for (int step = 0; step < STEPS; step++) {
        MPI_Comm *slot = &churn->slots[draw(churn, SLOTS)];
        const int source = draw(churn, 2 * SLOTS), way = draw(churn, 10), stamp = draw(churn, 1000);
        const int count = counts[draw(churn, COUNT_OF(counts))];
        MPI_Comm parent = source < SLOTS ? churn->slots[source] : churn->world;
        if (way < 5) {
            MPI_Comm made =
                parent == MPI_COMM_NULL ? MPI_COMM_NULL : derive(churn, parent, way, stamp);
            if (*slot != MPI_COMM_NULL)
                free_in_flight(churn, slot, count, stamp);
            *slot = made;
        } else if (*slot != MPI_COMM_NULL && way == 5 && !is_inter(*slot)) {
            put_to_next(*slot, stamp);
        } else if (*slot != MPI_COMM_NULL) {
            reduce_and_spread(churn, *slot, count, stamp);
        }
    }
    for (int i = 0; i < SLOTS; i++)
        if (churn->slots[i] != MPI_COMM_NULL)
            MPI_Comm_free(&churn->slots[i]);
    MPI_Comm_free(&churn->world);
    return NULL;
}

static void churn_in_threads(int count)
{
    static uint64_t runs;
    struct churn *churns = allocate((size_t)count * sizeof *churns);
    pthread_t threads[THREADS];
    CHECK(ranks <= RANKS_MAX);
    for (int i = 0; i < count; i++) {
        churns[i].seed = ++runs << 32;
        for (int slot = 0; slot < SLOTS; slot++)
            churns[i].slots[slot] = MPI_COMM_NULL;
        MPI_Comm_dup(WORLD, &churns[i].world);
    }
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, run_steps, &churns[i]) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(churns);
}

static void alone(void)
{
    churn_in_threads(1);
}

static void in_threads(void)
{
    churn_in_threads(THREADS);
}

/* Rank 0 leaves this on a communicator that is freed. */
enum leftover { UNSTARTED_PARTITIONS, CANCELLED_SEND, UNRECEIVED_SENDS, LEFTOVERS };

static void leave(enum leftover leftover, MPI_Comm comm)
{
    static const char bytes[20000]; /* more than one frame of btl/sm */
    MPI_Request request;
    if (leftover == UNSTARTED_PARTITIONS) {
        MPI_Psend_init(bytes, 1, 1, MPI_CHAR, 1, 0, comm, MPI_INFO_NULL, &request);
        MPI_Request_free(&request);
    } else if (leftover == CANCELLED_SEND) {
        MPI_Issend(bytes, 1, MPI_CHAR, 1, 0, comm, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(bytes, 1, MPI_CHAR, 1, 0, comm);
        MPI_Send(bytes, sizeof bytes, MPI_CHAR, 1, 0, comm);
    }
}

/* What nobody can receive any more holds neither memory nor the sender's credit, whether it comes
 * before or after MPI_Comm_free. */
static void leftovers(void)
{
    enum { WARM_UP = 60, ROUNDS = 600 };
    size_t before = 0;
    for (int round = -WARM_UP; round < ROUNDS; round++) {
        const bool comes_late = round % 2;
        MPI_Comm comm;
        if (round == 0)
            before = mallinfo2().uordblks;
        MPI_Comm_dup(WORLD, &comm);
        if (me != 0 && comes_late)
            MPI_Comm_free(&comm);
        MPI_Barrier(WORLD);
        if (me == 0) {
            leave((round + WARM_UP) % LEFTOVERS, comm);
            MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        } else if (me == 1) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
        if (comm != MPI_COMM_NULL)
            MPI_Comm_free(&comm);
    }
    CHECK(mallinfo2().uordblks < before + 32768);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"alone", alone}, {"in_threads", in_threads}, {"leftovers", leftovers}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_MULTIPLE);
}
