/* Programs whose profiles are known. */
#include <pthread.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

static char bytes[1 << 20];

/* The last rank is late, and each rank sends the next 1,000 bytes for each rank before it. */
static void late(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "</script><img src=x>\"\\\n\xff\xc3\xa9&amp;");
    for (int round = 0; round < 10; round++) {
        if (me == ranks - 1)
            usleep(ranks > 8 ? 500000 : 60000);
        MPI_Allreduce(MPI_IN_PLACE, bytes, 2, MPI_DOUBLE, MPI_SUM, comm); /* hot */
    }
    MPI_Sendrecv(bytes, 1000 * me, MPI_BYTE, (me + 1) % ranks, 0, bytes + sizeof bytes / 2,
                 sizeof bytes / 2, MPI_BYTE, (me + ranks - 1) % ranks, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

static void kinds(void)
{
    MPI_Request request;
    MPI_Win window;
    MPI_File file;
    if (me == 0)
        MPI_Send_init(bytes, 25, MPI_INT, 1, 0, WORLD, &request);
    for (int i = 0; i < 3; i++) {
        if (me == 0 && !MPI_Start(&request))
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        else
            MPI_Recv(bytes, 1000, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (me == 0)
        MPI_Request_free(&request);
    MPI_Send(bytes, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Alltoallv(bytes, (int[]){1, 2}, (int[]){0, 1}, MPI_INT, bytes + 64, (int[]){me + 1, me + 1},
                  (int[]){0, 2}, MPI_INT, WORLD);
    MPI_Gather(bytes, 5, MPI_INT, bytes + 64, 5, MPI_INT, 0, WORLD);
    MPI_Win_create(bytes + 64, 64, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(bytes, 7, MPI_BYTE, 1 - me, 0, 7, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 0, bytes, 11, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* On 3 ranks, in every form that needs no message. Each call has a digit of its own in the sums. */
static void direct(void)
{
    enum { ROUNDS = 100 };
    char *in = bytes + sizeof bytes / 2, *part;
    const int next = (me + 1) % 3, starts[3] = {0};
    int out_counts[3] = {0}, in_counts[3] = {0};
    MPI_Request request;
    MPI_Win window;
    out_counts[next] = in_counts[(me + 2) % 3] = 10000;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Allreduce(bytes, in, 100, MPI_UINT8_T, MPI_MAX, WORLD);
        MPI_Ibcast(bytes, 1000, MPI_BYTE, 1, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Gather(bytes, 2000, MPI_BYTE, in, 2000, MPI_BYTE, 2, WORLD);
        MPI_Alltoallv(bytes, out_counts, starts, MPI_BYTE, in, in_counts, starts, MPI_BYTE, WORLD);
    }
    MPI_Win_allocate(100000, 1, MPI_INFO_NULL, WORLD, &part, &window);
    MPI_Win_lock_all(0, window);
    for (int round = 0; me == 0 && round < ROUNDS; round++)
        MPI_Put(bytes, 100000, MPI_BYTE, 2, 0, 100000, MPI_BYTE, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void flood(void)
{
    for (int tag = 0; tag <= 2000; tag++) {
        if (me == 0)
            MPI_Send(bytes, 1, MPI_BYTE, 1, tag, WORLD);
        else
            MPI_Recv(bytes, 1, MPI_BYTE, 0, 2000 - tag, WORLD, MPI_STATUS_IGNORE);
    }
}

static long resident_pages(void)
{
    char text[128] = "", *rest = text;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file) && !fclose(file) && strtol(text, &rest, 10));
    return strtol(rest, NULL, 10);
}

static void *call_often(void *unused)
{
    for (int i = 0; i < 100000; i++)
        MPI_Send(bytes, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD);
    return unused;
}

/* A million short calls from two threads, with a long one among them. */
static void long_run(void)
{
    long pages = 0;
    for (int round = 0; round < 5; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, call_often, NULL);
        call_often(NULL);
        pthread_join(thread, NULL);
        if (round == 2 && me == 0)
            usleep(500000);
        MPI_Barrier(WORLD);
        pages = round == 0 ? resident_pages() : pages;
    }
    CHECK(resident_pages() - pages < 128);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"late", late},         {"kinds", kinds},
                                             {"direct", direct},     {"flood", flood},
                                             {"long_run", long_run}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_MULTIPLE);
}
