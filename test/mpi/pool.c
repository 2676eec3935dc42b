/* coll/sm in the host's pool: what a communicator costs, and what happens when room runs out. Two
 * to RANKS_MAX ranks. */
#include "test/mpi/seeded.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    RANKS_MAX = 8,
    LONGEST = 100003,
    RINGS = 5,            /* that a rank has */
    MORE_THAN_FIT = 1000, /* communicators of all ranks */
    POOL_PER_RANK = 6 << 20
};

static MPI_Comm *duplicates(int count)
{
    MPI_Comm *comms = allocate((size_t)count * sizeof(MPI_Comm));
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    return comms;
}

static void free_all(MPI_Comm *comms, int count)
{
    for (int i = 0; i < count; i++)
        if (comms[i] != MPI_COMM_NULL)
            MPI_Comm_free(&comms[i]);
    free(comms);
}

static void use(MPI_Comm comm)
{
    CHECK(sum_over(comm, 1) == size_of(comm));
}

static uint64_t digest(uint64_t hash, const float *items, int count)
{
    for (size_t i = 0; i < (size_t)count * sizeof *items; i++)
        hash = (hash ^ ((const uint8_t *)items)[i]) * 0x100000001b3U;
    return hash;
}

/* A digest of sums that depend on their order, from every kind of reduction. */
static uint64_t bits_of_sums(MPI_Comm comm)
{
    float *input = allocate(LONGEST * sizeof *input), *sum = allocate(LONGEST * sizeof *sum);
    for (int i = 0; i < LONGEST; i++)
        input[i] = (float)(1 << (i * 7 + me * 5) % 23) / (float)(3 + me + i % 11);
    uint64_t hash = 0;
    for (int count = LONGEST; count > 0; count /= 7) {
        MPI_Allreduce(input, sum, count, MPI_FLOAT, MPI_SUM, comm);
        hash = digest(hash, sum, count);
        MPI_Allreduce(MPI_IN_PLACE, sum, count, MPI_FLOAT, MPI_SUM, comm);
        hash = digest(hash, sum, count);
        MPI_Request request;
        MPI_Iallreduce(input, sum, count, MPI_FLOAT, MPI_SUM, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        hash = digest(hash, sum, count);
        for (int root = 0; root < ranks; root += ranks - 1) {
            MPI_Reduce(input, sum, count, MPI_FLOAT, MPI_SUM, root, comm);
            hash = digest(hash, sum, me == root ? count : 0);
        }
        MPI_Reduce_scatter_block(input, sum, count / ranks, MPI_FLOAT, MPI_SUM, comm);
        hash = digest(hash, sum, count / ranks);
    }
    free(sum);
    free(input);
    return hash;
}

static int item(int from, int to, int index)
{
    return (index * RANKS_MAX + from) * RANKS_MAX + to;
}

static void check_block(const int *block, int count, int from, int to)
{
    for (int i = 0; i < count; i++)
        CHECK(block[i] == item(from, to, i));
}

static void check_moves(MPI_Comm comm, bool has_pool)
{
    const size_t bytes = (size_t)ranks * LONGEST * sizeof(int);
    int *out = allocate(bytes), *in = allocate(bytes);
    for (int count = LONGEST, root = 0; count > 0; count /= 40, root = (root + 1) % ranks) {
        const size_t stride = (size_t)count;
        for (int to = 0; to < ranks; to++)
            for (int i = 0; i < count; i++)
                out[to * stride + i] = item(me, to, i);
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, comm);
        for (int from = 0; from < ranks; from++)
            check_block(in + from * stride, count, from, me);
        MPI_Gather(out + stride, count, MPI_INT, in, count, MPI_INT, root, comm);
        for (int from = 0; me == root && from < ranks; from++)
            check_block(in + from * stride, count, from, 1);
        MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, comm);
        for (int from = 0; from < ranks; from++)
            check_block(in + from * stride, count, from, 0);
        MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, root, comm);
        check_block(in, count, root, me);
        MPI_Bcast(out, count, MPI_INT, root, comm);
        check_block(out, count, root, 0);
        int counts[RANKS_MAX], starts[RANKS_MAX];
        for (int to = 0; to < ranks; to++) {
            counts[to] = count;
            starts[to] = to * count;
            for (int i = 0; i < count; i++)
                out[to * stride + i] = item(me, to, i);
        }
        /* A first non-blocking call would ask for the pool again. */
        MPI_Request request = MPI_REQUEST_NULL;
        if (has_pool)
            MPI_Ialltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, comm,
                           &request);
        else
            MPI_Alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, comm);
        MPI_Barrier(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int from = 0; from < ranks; from++)
            check_block(in + from * stride, count, from, me);
    }
    free(in);
    free(out);
}

static long kib_in(const char *path, const char *key)
{
    FILE *file = fopen(path, "re");
    CHECK(file != NULL);
    long kib = -1;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtol(line + strlen(key), NULL, 10);
    fclose(file);
    CHECK(kib >= 0);
    return kib;
}

/* The mean over the ranks. Shared pages count once. */
static long kib_in_use(void)
{
    MPI_Barrier(WORLD);
    const long kib = kib_in("/proc/self/smaps_rollup", "Pss_Anon:") +
                     kib_in("/proc/self/smaps_rollup", "Pss_Shmem:") +
                     kib_in("/proc/self/status", "VmPTE:") + kib_in("/proc/self/status", "VmSize:");
    long sum;
    MPI_Allreduce(&kib, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
    return sum / ranks;
}

/* Memory, page tables and address space together. The rings are paid for once, not by each. */
static void cost(void)
{
    enum { COMMS = 800, COUNT = 20000 };
    static double input[COUNT], sum[COUNT];
    for (int i = 0; i < 100; i++)
        MPI_Allreduce(input, sum, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
    const long before = kib_in_use();
    MPI_Comm *comms = duplicates(COMMS);
    for (int i = 0; i < COMMS; i++)
        MPI_Allreduce(input, sum, COUNT, MPI_DOUBLE, MPI_SUM, comms[i]);
    const long each = (kib_in_use() - before) * 1024 / COMMS;
    if (me == 0)
        printf("%ld bytes for each communicator and rank\n", each);
    CHECK(each < 8192);
    free_all(comms, COMMS);
}

static void full(void)
{
    const uint64_t expected = bits_of_sums(WORLD);
    MPI_Comm *comms = duplicates(MORE_THAN_FIT);
    for (int i = 0; i < MORE_THAN_FIT; i++)
        use(comms[i]);
    CHECK(bits_of_sums(comms[MORE_THAN_FIT - 1]) == expected);
    check_moves(comms[MORE_THAN_FIT - 1], true);
    free_all(comms, MORE_THAN_FIT);
}

/* Far more than fit at once. Each rank frees each communicator at a time of its own. */
static void reuse(void)
{
    enum { LIVE = RANKS_MAX };
    MPI_Comm comms[LIVE];
    for (int i = 0; i < 2 * MORE_THAN_FIT + me; i++) {
        if (i < 2 * MORE_THAN_FIT) {
            MPI_Comm_dup(WORLD, &comms[i % LIVE]);
            int values[20] = {i, [19] = me};
            MPI_Allreduce(MPI_IN_PLACE, values, 20, MPI_INT, MPI_MAX, comms[i % LIVE]);
            CHECK(values[0] == i && values[19] == ranks - 1);
        }
        if (i >= me)
            MPI_Comm_free(&comms[(i - me) % LIVE]);
    }
}

/* Every rank broadcasts on more communicators than it has rings, and frees them. The readers come
 * only after other collectives, which must neither wait for them nor overwrite their posts. */
static void slow_readers(void)
{
    enum { EACH = RINGS + 2, COUNT = 500 };
    const uint64_t expected = bits_of_sums(WORLD);
    MPI_Comm *comms = duplicates(EACH * ranks);
    for (int i = 0; i < EACH * ranks; i++)
        use(comms[i]);
    int values[COUNT];
    for (int i = me; i < EACH * ranks; i += ranks) {
        for (int j = 0; j < COUNT; j++)
            values[j] = i * COUNT + j;
        MPI_Bcast(values, COUNT, MPI_INT, me, comms[i]);
        MPI_Comm_free(&comms[i]);
    }
    CHECK(bits_of_sums(WORLD) == expected);
    check_moves(WORLD, true);
    for (int i = 0; i < EACH * ranks; i++) {
        if (i % ranks == me)
            continue;
        MPI_Bcast(values, COUNT, MPI_INT, i % ranks, comms[i]);
        for (int j = 0; j < COUNT; j++)
            CHECK(values[j] == i * COUNT + j);
    }
    free_all(comms, EACH * ranks);
    CHECK(bits_of_sums(WORLD) == expected);
}

struct task {
    pthread_t thread;
    MPI_Comm comm;
    uint64_t bits;
};

static void *work(void *argument)
{
    struct task *task = argument;
    task->bits = bits_of_sums(task->comm);
    check_moves(task->comm, true);
    return NULL;
}

static MPI_Comm comm_of_range(int first, int last)
{
    MPI_Group world, group;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{first, last, 1}}, &group);
    MPI_Comm_create_group(WORLD, group, 0, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return comm;
}

/* More threads than rings, which all want the pool at the same moment. */
static void threads(void)
{
    struct task tasks[RINGS + 3];
    for (int i = 0; i < COUNT_OF(tasks); i++)
        tasks[i].comm = comm_of_range(0, ranks - 1);
    for (int i = 0; i < COUNT_OF(tasks); i++)
        CHECK(pthread_create(&tasks[i].thread, NULL, work, &tasks[i]) == 0);
    for (int i = 0; i < COUNT_OF(tasks); i++)
        pthread_join(tasks[i].thread, NULL);
    const uint64_t expected = bits_of_sums(WORLD);
    for (int i = 0; i < COUNT_OF(tasks); i++) {
        CHECK(tasks[i].bits == expected);
        MPI_Comm_free(&tasks[i].comm);
    }
}

static int count_pools(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps != NULL);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *dash;
        const unsigned long start = strtoul(line, &dash, 16), end = strtoul(dash + 1, NULL, 16);
        count += strstr(line, "memfd:") && end - start == (unsigned long)ranks * POOL_PER_RANK;
    }
    fclose(maps);
    return count;
}

/* Four ranks. Two pairs make a pool each, and then one of the two serves all. */
static void pools_meet(void)
{
    CHECK(count_pools() == 0);
    MPI_Comm pair = comm_of_range(me / 2 * 2, me / 2 * 2 + 1);
    int values[100] = {1};
    MPI_Allreduce(MPI_IN_PLACE, values, COUNT_OF(values), MPI_INT, MPI_SUM, pair);
    CHECK(count_pools() == 1);
    use(WORLD);
    check_moves(WORLD, true);
    MPI_Comm parity;
    MPI_Comm_split(WORLD, me % 2, 0, &parity);
    use(parity);
    CHECK(sum_over(WORLD, count_pools()) == 6);
    MPI_Allreduce(MPI_IN_PLACE, values, COUNT_OF(values), MPI_INT, MPI_SUM, pair);
    CHECK(values[0] == 4);
    MPI_Comm_free(&parity);
    MPI_Comm_free(&pair);
}

/* Each rank in turn can open no descriptor when a communicator asks for the pool. */
static void no_descriptors(void)
{
    int ones[RANKS_MAX], starts[RANKS_MAX], in[RANKS_MAX];
    for (int i = 0; i < ranks; i++) {
        ones[i] = 1;
        starts[i] = i;
    }
    MPI_Alltoallv(ones, ones, starts, MPI_INT, in, ones, starts, MPI_INT, WORLD);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    for (int victim = 0; victim < 2; victim++) {
        if (me == victim)
            CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
        MPI_Comm comm = comm_of_range(0, ranks - 1);
        use(comm);
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
        check_moves(comm, false);
        MPI_Comm_free(&comm);
    }
    use(WORLD);
    CHECK(count_pools() == 1);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"cost", cost},
                                             {"full", full},
                                             {"reuse", reuse},
                                             {"slow_readers", slow_readers},
                                             {"threads", threads},
                                             {"pools_meet", pools_meet},
                                             {"no_descriptors", no_descriptors},
                                             {0}};
    const bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    return run_cases(cases, argc, argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
