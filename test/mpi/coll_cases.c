/* What a comparison with a reference does not show. Two ranks or more. */
#include "test/mpi/seeded.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { RANKS_MAX = 16 };

static void wait_for(MPI_Request *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static uint64_t digest(const void *bytes, size_t length)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static void require_same_everywhere(uint64_t value)
{
    uint64_t all[RANKS_MAX];
    MPI_Allgather(&value, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, WORLD);
    for (int i = 0; i < ranks; i++)
        CHECK(all[i] == value);
}

/* Sums that depend on their order, with the ranks arriving in a different order each time. The
 * digests are printed, for comparison between runs. */
static void bits(void)
{
    enum { MOST = 70001 };
    float *input = allocate(MOST * sizeof *input), *sum = allocate(MOST * sizeof *sum);
    for (int i = 0; i < MOST; i++)
        input[i] = (float)(1 << (i * 7 + me * 5) % 23) / (float)(3 + me + i % 11);
    for (int count = 17; count <= MOST; count = count * 16 + 1) {
        MPI_Comm fresh;
        MPI_Comm_dup(WORLD, &fresh);
        uint64_t first = 0;
        for (int repetition = 0; repetition < 6; repetition++) {
            if (me == (getpid() + repetition) % ranks)
                usleep(300);
            MPI_Allreduce(input, sum, count, MPI_FLOAT, MPI_SUM, fresh);
            const uint64_t hash = digest(sum, (size_t)count * sizeof *sum);
            first = repetition == 0 ? hash : first;
            CHECK(hash == first);
        }
        require_same_everywhere(first);
        MPI_Request request;
        MPI_Iallreduce(input, sum, count, MPI_FLOAT, MPI_SUM, fresh, &request);
        wait_for(&request);
        const uint64_t immediate = digest(sum, (size_t)count * sizeof *sum);
        require_same_everywhere(immediate);
        MPI_Allreduce_init(input, sum, count, MPI_FLOAT, MPI_SUM, fresh, MPI_INFO_NULL, &request);
        for (int repetition = 0; repetition < 2; repetition++) {
            MPI_Start(&request);
            wait_for(&request);
            CHECK(digest(sum, (size_t)count * sizeof *sum) == immediate);
        }
        MPI_Request_free(&request);
        if (me == 0)
            printf("%d: %llx %llx\n", count, (unsigned long long)first,
                   (unsigned long long)immediate);
        MPI_Comm_free(&fresh);
    }
    /* Which of two equal zeros is the greater depends on the order of the operands. */
    double zero = me % 2 ? -0.0 : 0.0;
    MPI_Allreduce(MPI_IN_PLACE, &zero, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    require_same_everywhere(digest(&zero, sizeof zero));
    free(input);
    free(sum);
}

static void pairs(void)
{
    enum { MOST = 20000 };
    struct pair {
        double value;
        int index, padding;
    } *input = allocate(MOST * sizeof *input), *best = allocate(MOST * sizeof *best);
    for (int count = 2; count <= MOST; count *= 100) {
        for (int i = 0; i < count; i++) {
            input[i] = (struct pair){(me + i) % ranks, me, -1};
            best[i].padding = me;
        }
        MPI_Allreduce(input, best, count, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
        for (int i = 0; i < count; i++)
            CHECK(best[i].value == 0 && (best[i].index + i) % ranks == 0 && best[i].padding == me);
    }
    free(input);
    free(best);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the standard fixes the signature */
static void add_and_call_mpi(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes, flag;
    MPI_Type_size(*type, &bytes);
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    CHECK(bytes == sizeof(int));
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((const int *)in)[i];
}

static void *reduce_repeatedly(void *comm)
{
    MPI_Op op;
    MPI_Op_create(add_and_call_mpi, true, &op);
    for (int i = 0; i < 40; i++) {
        int sum = i, other = i;
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, &other, 1, MPI_INT, op, *(MPI_Comm *)comm, &request);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, i % 2 ? op : MPI_SUM, *(MPI_Comm *)comm);
        wait_for(&request);
        CHECK(sum == i * ranks && other == sum);
    }
    MPI_Op_free(&op);
    return NULL;
}

static void *count_ranks_repeatedly(void *unused)
{
    for (int i = 0; i < 300; i++) {
        int sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == ranks);
    }
    return unused;
}

/* The standard forbids this, but osu_latency_mt does it. */
static void share_a_communicator(void)
{
    pthread_t other;
    CHECK(pthread_create(&other, NULL, count_ranks_repeatedly, NULL) == 0);
    count_ranks_repeatedly(NULL);
    pthread_join(other, NULL);
}

/* The operation calls MPI, which would hang if it ran under the library's lock. */
static void threads(void)
{
    enum { THREADS = 3 };
    MPI_Comm comms[THREADS];
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&ids[i], NULL, reduce_repeatedly, &comms[i]) == 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(ids[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    share_a_communicator();
}

/* Many are in flight while blocking calls pass them, and everything they name has been freed. */
static void overlap(void)
{
    enum { CALLS = 40 };
    MPI_Comm comm;
    MPI_Datatype spaced, word;
    MPI_Op op;
    MPI_Request requests[CALLS];
    int data[CALLS][3];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Type_dup(MPI_INT, &word);
    MPI_Op_create(add_and_call_mpi, false, &op);
    for (int i = 0; i < CALLS; i++) {
        data[i][0] = data[i][1] = data[i][2] = me + i;
        if (i % 2)
            MPI_Ibcast(data[i], 1, spaced, i % ranks, comm, &requests[i]);
        else
            MPI_Iallreduce(MPI_IN_PLACE, data[i], 3, word, op, comm, &requests[i]);
        if (i % 8 == 0)
            MPI_Barrier(comm);
    }
    MPI_Type_free(&spaced);
    MPI_Type_free(&word);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    for (int i = CALLS - 1; i >= 0; i--) {
        wait_for(&requests[i]);
        const int wanted = i % 2 ? i % ranks + i : ranks * i + ranks * (ranks - 1) / 2;
        CHECK(data[i][0] == wanted && data[i][2] == wanted);
        CHECK(data[i][1] == (i % 2 ? me + i : wanted));
    }
}

/* More than a team has slots or a rank has rings, of every length, on a communicator that has had
 * no other call. A rank waits for them in an order of its own. */
static void queued(void)
{
    enum { CALLS = 90, MOST = 50000 };
    MPI_Comm comm;
    MPI_Request requests[CALLS];
    int *data[CALLS], counts[CALLS];
    MPI_Comm_dup(WORLD, &comm);
    if (me == 1)
        usleep(2000);
    for (int call = 0; call < CALLS; call++) {
        const int count = counts[call] = (call * 7919 % MOST) >> call % 16;
        data[call] = allocate(((size_t)count + 1) * sizeof(int));
        for (int i = 0; i < count; i++)
            data[call][i] = me + call + i;
        if (call % 3 == 2)
            MPI_Iallreduce(MPI_IN_PLACE, data[call], count, MPI_INT, MPI_MAX, comm,
                           &requests[call]);
        else
            MPI_Ibcast(data[call], count, MPI_INT, call / 45, comm, &requests[call]);
    }
    MPI_Comm_free(&comm);
    for (int turn = 0; turn < CALLS; turn++) {
        const int call = (turn * 7 + me * 13) % CALLS;
        wait_for(&requests[call]);
        for (int i = 0; i < counts[call]; i++)
            CHECK(data[call][i] == (call % 3 == 2 ? ranks - 1 : call / 45) + call + i);
        free(data[call]);
    }
}

/* All but rank 0 start long calls and stay out of MPI, until rank 0 has told them through a file
 * that its own are through. The first round has to set the communicator up too. */
static void background(void)
{
    enum { COUNT = 300000 };
    int *in = allocate(COUNT * sizeof *in), *sum = allocate(COUNT * sizeof *sum);
    MPI_Request requests[2];
    MPI_Allreduce_init(in, sum, COUNT, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    for (int round = 0; round < 4; round++) {
        char name[32];
        snprintf(name, sizeof name, "through-%d", round);
        for (int i = 0; i < COUNT; i++)
            in[i] = i + round;
        if (round % 2)
            MPI_Start(&requests[0]);
        else
            MPI_Iallreduce(in, sum, COUNT, MPI_INT, MPI_SUM, WORLD, &requests[1]);
        while (me != 0 && access(name, F_OK) != 0)
            usleep(500);
        wait_for(&requests[1 - round % 2]);
        CHECK(me != 0 || close(creat(name, 0600)) == 0);
        for (int i = 0; i < COUNT; i++)
            CHECK(sum[i] == (i + round) * ranks);
    }
    MPI_Request_free(&requests[0]);
    free(in);
    free(sum);
}

static void persistent_order(void)
{
    int values[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL,
                           &requests[i]);
    for (int round = 1; round < 5; round++) {
        values[0] = round;
        values[1] = 100 * round;
        MPI_Start(&requests[me % 2]);
        MPI_Start(&requests[1 - me % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(values[0] == round * ranks && values[1] == 100 * round * ranks);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Nobody leaves before the last has entered, and a rank that waits still serves its messages. */
static void barrier(void)
{
    enum { LONG = 1 << 20 };
    char *message = allocate(LONG);
    for (int late = 0; late < 3 * ranks; late++) {
        MPI_Request request = MPI_REQUEST_NULL;
        const int receiver = (late + 1) % ranks;
        message[LONG - 1] = (char)(me == late % ranks ? late + 1 : 0);
        if (me == receiver)
            MPI_Irecv(message, LONG, MPI_CHAR, late % ranks, 0, WORLD, &request);
        if (me == late % ranks) {
            usleep(1000);
            MPI_Ssend(message, LONG, MPI_CHAR, receiver, 0, WORLD);
        }
        /* Test hosts share this machine's clock. */
        struct timespec times[2];
        clock_gettime(CLOCK_MONOTONIC, &times[0]);
        MPI_Barrier(WORLD);
        clock_gettime(CLOCK_MONOTONIC, &times[1]);
        int64_t entered = times[0].tv_sec * 1000000000 + times[0].tv_nsec;
        MPI_Allreduce(MPI_IN_PLACE, &entered, 1, MPI_INT64_T, MPI_MAX, WORLD);
        CHECK(times[1].tv_sec * 1000000000 + times[1].tv_nsec >= entered);
        wait_for(&request);
        CHECK(me != receiver || message[LONG - 1] == (char)(late + 1));
    }
    free(message);
}

/* A root posts data of changing sizes far ahead of a slow reader, round and round its ring. */
static void run_ahead(void)
{
    enum { MOST = 70000 };
    int *data = allocate(MOST * sizeof *data);
    for (int call = 0; call < 600; call++) {
        const int count = call % 100 < 50 ? 1 + call % 29 : (call * 7919 % MOST) >> call % 7;
        const int root = call / 200 % ranks;
        for (int i = 0; i < count; i++)
            data[i] = me == root ? call + i : -1;
        if (call % 50 == 0 && me == (root + 1) % ranks)
            usleep(2000);
        MPI_Bcast(data, count, MPI_INT, root, WORLD);
        for (int i = 0; i < count; i++)
            CHECK(data[i] == call + i);
    }
    /* A short last piece after long ones, from every position in the ring. */
    for (int call = 0; call < 24; call++) {
        const int count = 65536 + 20 + call * 16;
        for (int i = 0; i < count; i++)
            data[i] = i;
        MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, WORLD);
        CHECK(data[0] == 0 && data[count - 1] == (count - 1) * ranks);
    }
    free(data);
}

/* Block i carries 100 * sender + i. In a periodic dimension of 1 or 2, both neighbours are one. */
static void grid(void)
{
    const int dims[3] = {2, 1, ranks / 2}, periods[3] = {true, true, false};
    MPI_Comm comm;
    MPI_Cart_create(WORLD, 3, dims, periods, false, &comm);
    if (comm == MPI_COMM_NULL)
        return;
    int peers[6], out[6], in[3][6];
    for (int i = 0; i < 6; i++) {
        if (i % 2 == 0)
            MPI_Cart_shift(comm, i / 2, 1, &peers[i], &peers[i + 1]);
        out[i] = 100 * me + i;
        in[0][i] = in[1][i] = in[2][i] = -1;
    }
    MPI_Request requests[2];
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in[0], 1, MPI_INT, comm);
    MPI_Ineighbor_allgather(out, 1, MPI_INT, in[1], 1, MPI_INT, comm, &requests[0]);
    const int ones[6] = {1, 1, 1, 1, 1, 1}, backwards[6] = {5, 4, 3, 2, 1, 0};
    MPI_Neighbor_allgatherv_init(out, 1, MPI_INT, in[2], ones, backwards, MPI_INT, comm,
                                 MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 6; i++) {
        const bool exists = peers[i] != MPI_PROC_NULL;
        CHECK(in[0][i] == (exists ? 100 * peers[i] + (i ^ 1) : -1));
        CHECK(in[1][i] == (exists ? 100 * peers[i] : -1) && in[2][5 - i] == in[1][i]);
    }
    MPI_Request_free(&requests[1]);
    MPI_Comm_free(&comm);
}

/* Every rank but the last has two edges to the next. */
static void graph(void)
{
    const int sources[2] = {me - 1, me - 1}, destinations[2] = {me + 1, me + 1};
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(WORLD, me > 0 ? 2 : 0, sources, MPI_UNWEIGHTED,
                                   me < ranks - 1 ? 2 : 0, destinations, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, false, &comm);
    const int out[3] = {me, me + 10, me + 20}, counts[2] = {1, 2}, starts[2] = {2, 0};
    const int in_order[2] = {0, 1};
    const MPI_Aint from[2] = {8, 0}, to[2] = {0, 4};
    const MPI_Datatype types[2] = {MPI_INT, MPI_INT};
    int in[2][3] = {{0}};
    MPI_Neighbor_alltoallv(out, counts, starts, MPI_INT, in[0], counts, in_order, MPI_INT, comm);
    MPI_Neighbor_alltoallw(out, counts, from, types, in[1], counts, to, types, comm);
    for (int i = 0; me > 0 && i < 2; i++)
        CHECK(in[i][0] == me + 19 && in[i][1] == me - 1 && in[i][2] == me + 9);
    MPI_Comm_free(&comm);
}

enum { EDGES_PER_PAIR = 3, EDGES_MAX = RANKS_MAX * EDGES_PER_PAIR };

/* The length of the `k`th edge between two ranks, or -1 if they have fewer. */
static int edge_length(int from, int to, int k, int round)
{
    static const int lengths[] = {0, 1, 7, 300, 513, 5000};
    if (k > (from * 5 + to * 3) % (EDGES_PER_PAIR + 1) - 1)
        return -1;
    return lengths[(from + 2 * to + k + round) % (round % 2 ? 4 : COUNT_OF(lengths))];
}

struct edges {
    int count, peers[EDGES_MAX], lengths[EDGES_MAX], starts[EDGES_MAX], marks[EDGES_MAX];
    int words[EDGES_MAX * 5000];
};

/* Those to one rank are not next to each other. */
static void list_edges(struct edges *edges, bool is_out, int round)
{
    edges->count = 0;
    for (int i = 0, start = 0; i < ranks * EDGES_PER_PAIR; i++) {
        const int peer = is_out ? i % ranks : ranks - 1 - i % ranks, k = i / ranks;
        const int from = is_out ? me : peer, to = is_out ? peer : me, at = edges->count;
        if ((edges->lengths[at] = edge_length(from, to, k, round)) < 0)
            continue;
        edges->count++;
        edges->peers[at] = peer;
        edges->starts[at] = start;
        edges->marks[at] = ((round * RANKS_MAX + from) * RANKS_MAX + to) * EDGES_PER_PAIR + k;
        for (int word = 0; word < edges->lengths[at]; word++)
            edges->words[start++] = is_out ? edges->marks[at] + word : -1;
    }
}

/* Up to three edges from each rank to each, itself included, with short blocks and long ones. */
static void dense_graph(void)
{
    static struct edges in, out;
    MPI_Comm comm;
    MPI_Request request = MPI_REQUEST_NULL;
    list_edges(&in, false, 0);
    list_edges(&out, true, 0);
    MPI_Dist_graph_create_adjacent(WORLD, in.count, in.peers, MPI_UNWEIGHTED, out.count, out.peers,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, false, &comm);
    for (int round = 0; round < 30; round++) {
        list_edges(&in, false, round);
        list_edges(&out, true, round);
#define ARGUMENTS \
    out.words, out.lengths, out.starts, MPI_INT, in.words, in.lengths, in.starts, MPI_INT, comm
        if (round % 5 < 2) {
            MPI_Neighbor_alltoallv(ARGUMENTS);
        } else if (round % 5 < 4) {
            MPI_Ineighbor_alltoallv(ARGUMENTS, &request);
        } else {
            MPI_Neighbor_alltoallv_init(ARGUMENTS, MPI_INFO_NULL, &request);
            MPI_Start(&request);
        }
#undef ARGUMENTS
        wait_for(&request);
        if (request != MPI_REQUEST_NULL)
            MPI_Request_free(&request);
        for (int edge = 0; edge < in.count; edge++)
            for (int word = 0; word < in.lengths[edge]; word++)
                CHECK(in.words[in.starts[edge] + word] == in.marks[edge] + word);
    }
    MPI_Comm_free(&comm);
}

/* The standard wants counts to match, but programs give a receiver more room than is sent. */
static void roomy_counts(void)
{
    enum { ROOM = 6000 };
    static int out[RANKS_MAX], in[RANKS_MAX * ROOM];
    int ones[RANKS_MAX], rooms[RANKS_MAX], each[RANKS_MAX], starts[RANKS_MAX];
    for (int i = 0; i < ranks; i++) {
        ones[i] = 1;
        rooms[i] = ROOM;
        each[i] = i;
        starts[i] = i * ROOM;
    }
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < ranks; i++)
            out[i] = round + me;
        MPI_Alltoallv(out, ones, each, MPI_INT, in, rooms, starts, MPI_INT, WORLD);
        MPI_Gatherv(out, 1, MPI_INT, in + 1, rooms, starts, MPI_INT, 0, WORLD);
        for (int i = 0; i < ranks; i++)
            CHECK(in[starts[i]] == round + i && in[starts[i] + 1] == (me == 0 ? round + i : 0) &&
                  in[starts[i] + 2] == 0);
    }
}

static void errors(void)
{
    int a[RANKS_MAX * 2] = {0}, b[RANKS_MAX * 2], negative[RANKS_MAX] = {-1};
    return_errors();
    FAILS(MPI_ERR_COUNT, MPI_Bcast(a, -1, MPI_INT, 0, WORLD));
    FAILS(MPI_ERR_ROOT, MPI_Bcast(a, 1, MPI_INT, ranks, WORLD));
    FAILS(MPI_ERR_ROOT, MPI_Bcast(a, 1, MPI_INT, MPI_ROOT, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Bcast(a, 1, MPI_DATATYPE_NULL, 0, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Ibcast(a, 1, MPI_INT, 0, WORLD, NULL));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(a, a, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BXOR, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(a, b, 1, MPI_INT, MPI_REPLACE, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Allgather(a + me, 1, MPI_INT, a, 1, MPI_INT, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Allgatherv(a, 1, MPI_INT, b, NULL, a, MPI_INT, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Allgatherv(a, 1, MPI_INT, b, negative, a, MPI_INT, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Reduce_scatter(a, b, negative, MPI_INT, MPI_SUM, WORLD));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Neighbor_allgather(a, 1, MPI_INT, b, 1, MPI_INT, WORLD));
    /* Both before and after the communicator has its shared block. */
    for (int i = 0; i < 6; i++) {
        const bool is_short = me == ranks - 1;
        b[0] = b[1] = me;
        const int error = MPI_Bcast(b, is_short ? 1 : 2, MPI_INT, 0, WORLD);
        FAILS(is_short ? MPI_ERR_TRUNCATE : MPI_SUCCESS, error);
        CHECK(b[0] == 0 && b[1] == (is_short ? me : 0));
    }
    int counts[RANKS_MAX], starts[RANKS_MAX];
    for (int i = 0; i < ranks; i++) {
        counts[i] = 1;
        starts[i] = i;
    }
    FAILS(me == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS,
          MPI_Gatherv(a, me == 1 ? 2 : 1, MPI_INT, b, counts, starts, MPI_INT, 0, WORLD));
    const int error = MPI_Allreduce(a, b, me == 0 ? 1 : 2, MPI_INT, MPI_SUM, WORLD);
    FAILS(MPI_ERR_TRUNCATE, error);
}

static void fatal(void)
{
    MPI_Bcast(&me, 1, MPI_INT, 99, WORLD);
}

static void sum_ranks(MPI_Comm comm)
{
    int sum = me;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == ranks * (ranks - 1) / 2);
}

static void fill_words(uint64_t *words, size_t count, uint64_t start)
{
    for (size_t i = 0; i < count; i++)
        words[i] = start + i;
}

static void check_words(const uint64_t *words, size_t count, uint64_t start, uint64_t step)
{
    size_t right = 0;
    while (right < count && words[right] == start + step * right)
        right++;
    CHECK(right == count);
}

/* Two ranks, with 4 GiB and a little each. */
static void huge(void)
{
    const size_t count = ((size_t)1 << 29) + 1026, half = count / 2;
    const MPI_Count bytes = (MPI_Count)(count * sizeof(uint64_t));
    uint64_t *words =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(words != MAP_FAILED && ranks == 2);
    madvise(words, (size_t)bytes, MADV_HUGEPAGE);
    sum_ranks(WORLD);
    fill_words(words, count, (uint64_t)me);
    MPI_Bcast_c(words, bytes, MPI_BYTE, 1, WORLD);
    check_words(words, count, 1, 1);
    MPI_Allreduce_c(MPI_IN_PLACE, words, (MPI_Count)count, MPI_UINT64_T, MPI_SUM, WORLD);
    check_words(words, count, 2, 2);
    fill_words(words + half * (size_t)me, half, half * (size_t)me);
    MPI_Allgather_c(MPI_IN_PLACE, 0, MPI_BYTE, words, bytes / 2, MPI_BYTE, WORLD);
    check_words(words, count, 0, 1);
    MPI_Request request;
    fill_words(words, count, (uint64_t)me + 7);
    MPI_Ibcast_c(words, bytes, MPI_BYTE, 0, WORLD, &request);
    wait_for(&request);
    check_words(words, count, 7, 1);
    munmap(words, (size_t)bytes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"bits", bits},
                                             {"pairs", pairs},
                                             {"threads", threads},
                                             {"overlap", overlap},
                                             {"queued", queued},
                                             {"background", background},
                                             {"dense_graph", dense_graph},
                                             {"roomy_counts", roomy_counts},
                                             {"persistent_order", persistent_order},
                                             {"barrier", barrier},
                                             {"run_ahead", run_ahead},
                                             {"grid", grid},
                                             {"graph", graph},
                                             {"errors", errors},
                                             {"fatal", fatal},
                                             {"huge", huge},
                                             {0}};
    const bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    return run_cases(cases, argc, argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
