/* Very long messages, and very many of everything. Each case prints what it measured. Two ranks. */
#include "test/mpi/seeded.h"

#include <dirent.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { KIB = 1024 };

static void expect_series(const uint64_t *words, size_t count)
{
    size_t right = 0;
    while (right < count && words[right] == right + 1)
        right++;
    CHECK(right == count);
}

/* Just over 2 GiB and just over 4 GiB as they lie, and then the latter with its halves swapped. */
static void huge(void)
{
    const size_t count = ((size_t)1 << 29) + 1026, half = count / 2, bytes = count * 8;
    uint64_t *words = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(words != MAP_FAILED);
    madvise(words, bytes, MADV_HUGEPAGE);
    MPI_Datatype swapped;
    MPI_Type_create_indexed_block_c(2, (MPI_Count)half, (MPI_Count[]){(MPI_Count)half, 0},
                                    MPI_UINT64_T, &swapped);
    MPI_Type_commit(&swapped);
    if (me == 0) {
        for (size_t i = 0; i < count; i++)
            words[i] = i + 1;
        MPI_Send_c(words, (MPI_Count)bytes / 2, MPI_BYTE, 1, 0, WORLD);
        MPI_Send_c(words, (MPI_Count)bytes, MPI_BYTE, 1, 0, WORLD);
        MPI_Send(words, 1, swapped, 1, 0, WORLD);
    } else {
        for (size_t length = half; length <= count; length += half) {
            MPI_Status status;
            MPI_Count received;
            MPI_Recv_c(words, (MPI_Count)bytes, MPI_BYTE, 0, 0, WORLD, &status);
            MPI_Get_count_c(&status, MPI_BYTE, &received);
            CHECK((size_t)received == length * 8 && count_in(&status, MPI_BYTE) == MPI_UNDEFINED);
            expect_series(words, length);
            memset(words, 0, length * 8);
        }
        MPI_Recv(words, 1, swapped, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_series(words, count);
    }
    MPI_Type_free(&swapped);
    munmap(words, bytes);
}

struct holdings {
    long heap, descriptors, mappings;
};

static struct holdings holdings(void)
{
    const struct mallinfo2 heap = mallinfo2();
    struct holdings held = {.heap = (long)(heap.uordblks + heap.hblkhd)};
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(descriptors && maps);
    while (readdir(descriptors))
        held.descriptors++;
    for (char line[512]; fgets(line, sizeof line, maps);)
        held.mappings += strstr(line, "memfd:") != NULL;
    closedir(descriptors);
    fclose(maps);
    return held;
}

/* A reduction gives a communicator its shared memory. */
static void churn(int count)
{
    for (int i = 0; i < count; i++) {
        MPI_Comm comm;
        MPI_Request request = MPI_REQUEST_NULL;
        if (i % 3 == 0)
            MPI_Comm_dup(WORLD, &comm);
        else if (i % 3 == 1)
            MPI_Comm_split(WORLD, 0, -me, &comm);
        else
            MPI_Comm_idup(WORLD, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (i % 100 == 0)
            CHECK(sum_over(comm, 1) == ranks);
        MPI_Comm_free(&comm);
    }
}

static void communicators(void)
{
    enum { COUNT = 100000 };
    churn(1000);
    const struct holdings before = holdings();
    churn(COUNT);
    const struct holdings after = holdings();
    printf("rank %d: %d communicators left %ld bytes\n", me, COUNT, after.heap - before.heap);
    /* Less than the smallest allocation, leaked by each one that had shared memory. */
    CHECK(after.heap - before.heap < 16 * KIB);
    CHECK(after.descriptors == before.descriptors && after.mappings == before.mappings);
}

static void live_communicators(void)
{
    enum { COUNT = 70000 }; /* more than 16 bits can number */
    MPI_Comm *comms = allocate(COUNT * sizeof(MPI_Comm));
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; me == 0 && i < COUNT; i += 7)
        MPI_Send(&i, 1, MPI_INT, 1, 0, comms[i]);
    for (int i = COUNT - 1, value; i >= 0; i--) {
        if (me == 1 && i % 7 == 0) {
            MPI_Recv(&value, 1, MPI_INT, 0, 0, comms[i], MPI_STATUS_IGNORE);
            CHECK(value == i);
        }
        MPI_Comm_free(&comms[i]);
    }
    free(comms);
}

/* Whichever side is first has its whole queue in place before the other begins. */
static void match_in_reverse(bool are_posted_first)
{
    enum { COUNT = 30000 };
    static int values[COUNT];
    static MPI_Request requests[COUNT];
    const bool is_first = (me == 1) == are_posted_first;
    if (!is_first)
        MPI_Recv(NULL, 0, MPI_INT, 1 - me, COUNT, WORLD, MPI_STATUS_IGNORE);
    const double start = MPI_Wtime();
    for (int i = 0; i < COUNT; i++) {
        const int tag = is_first ? i : COUNT - 1 - i;
        values[tag] = me == 0 ? tag : -1;
        if (me == 0)
            MPI_Isend(&values[tag], 1, MPI_INT, 1, tag, WORLD, &requests[i]);
        else
            MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, WORLD, &requests[i]);
    }
    if (is_first)
        MPI_Send(NULL, 0, MPI_INT, 1 - me, COUNT, WORLD);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    if (me == 1)
        printf("%d %s matched in reverse in %.4f s\n", COUNT,
               are_posted_first ? "posted receives" : "waiting messages", MPI_Wtime() - start);
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == i);
}

static void reverse(void)
{
    MPI_Barrier(WORLD);
    match_in_reverse(true);
    match_in_reverse(false);
}

static void flood_for(double seconds, int count)
{
    enum { WORDS = KIB / sizeof(int), LIMIT_KIB = 100 * KIB };
    int words[WORDS] = {0}, is_found;
    MPI_Barrier(WORLD);
    for (const double start = MPI_Wtime(); me == 1 && MPI_Wtime() - start < seconds;) {
        MPI_Iprobe(0, 1, WORLD, &is_found, MPI_STATUS_IGNORE);
        CHECK(!is_found);
    }
    for (int i = 0; i < count; i++) {
        if (me == 0) {
            words[0] = words[WORDS - 1] = i;
            MPI_Send(words, WORDS, MPI_INT, 1, 0, WORLD);
        } else {
            MPI_Recv(words, WORDS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(words[0] == i && words[WORDS - 1] == i);
        }
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("rank %d: at most %ld MiB for %d messages\n", me, usage.ru_maxrss / KIB, count);
    CHECK(usage.ru_maxrss < LIMIT_KIB);
}

static void flood(void)
{
    flood_for(3, 1000000);
}

/* Still twice the limit, if all were kept. */
static void short_flood(void)
{
    flood_for(0.5, 200000);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"huge", huge},
                                             {"communicators", communicators},
                                             {"live_communicators", live_communicators},
                                             {"reverse", reverse},
                                             {"flood", flood},
                                             {"short_flood", short_flood},
                                             {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
