/* Long buffers from MPI_Alloc_mem, which others can map, behave as private memory does. */
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

enum { LENGTH = 1 << 20 };

static char *alloc_mem(MPI_Aint size, MPI_Info info)
{
    char *buffer;
    CHECK(MPI_Alloc_mem(size, info, &buffer) == MPI_SUCCESS);
    return buffer;
}

static bool holds_only(const char *buffer, size_t length, char value)
{
    return buffer[0] == value && memcmp(buffer, buffer + 1, length - 1) == 0;
}

/* The child looks at its buffer only after a put has changed the parent's. */
static void forks(void)
{
    static char twos[LENGTH];
    char *buffer = alloc_mem(LENGTH, MPI_INFO_NULL), token = 0;
    int ends[2], status;
    MPI_Win win;
    memset(buffer, 1, LENGTH);
    MPI_Win_create(buffer, LENGTH, 1, MPI_INFO_NULL, WORLD, &win);
    CHECK(pipe(ends) == 0);
    const pid_t child = fork();
    if (child == 0) {
        const bool is_right = read(ends[0], &token, 1) == 1 && holds_only(buffer, LENGTH, 1);
        memset(buffer, 3, LENGTH);
        _exit(!is_right);
    }
    MPI_Win_fence(0, win);
    MPI_Put(memset(twos, 2, LENGTH), LENGTH, MPI_CHAR, (me + 1) % ranks, 0, LENGTH, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    CHECK(write(ends[1], &token, 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(holds_only(buffer, LENGTH, 2));
    MPI_Win_free(&win);
    MPI_Free_mem(buffer);
    close(ends[0]);
    close(ends[1]);
}

/* A window may start anywhere in a buffer, and the next buffer may take the last one's place. */
static void slices(void)
{
    for (int round = 0; round < 6; round++) {
        const int length = LENGTH << round, start = 1 + 5000 * round, target = (me + 1) % ranks;
        char *buffer = alloc_mem(length, MPI_INFO_NULL), found[2];
        MPI_Win win;
        buffer[start] = (char)(me + round);
        buffer[length - 1] = (char)(me - round);
        MPI_Win_create(buffer + start, length - start, 1, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
        MPI_Get(&found[0], 1, MPI_CHAR, target, 0, 1, MPI_CHAR, win);
        MPI_Get(&found[1], 1, MPI_CHAR, target, length - start - 1, 1, MPI_CHAR, win);
        MPI_Win_unlock(target, win);
        CHECK(found[0] == (char)(target + round) && found[1] == (char)(target - round));
        MPI_Win_free(&win);
        MPI_Free_mem(buffer);
    }
}

static void errors(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4194304");
    char *buffer = alloc_mem(LENGTH, info);
    MPI_Info_free(&info);
    return_errors();
    CHECK((uintptr_t)buffer % 4194304 == 0);
    FAILS(MPI_ERR_BASE, MPI_Free_mem(buffer + 8));
    CHECK(MPI_Free_mem(buffer) == MPI_SUCCESS);
    FAILS(MPI_ERR_BASE, MPI_Free_mem(buffer));
    FAILS(MPI_ERR_NO_MEM, MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &buffer));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"fork", forks}, {"slices", slices}, {"errors", errors}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
