/* The registration cache under a real device, which would send and fill the old pages without a
 * word if a stale registration were used. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/rdma/traffic.h"

enum { LENGTH = 256 * KIB, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static char *map(void *place, size_t length, int flags, int fd)
{
    char *memory = mmap(place, length, PROT_READ | PROT_WRITE, flags, fd, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void pass_fresh_bytes(char *buffer, size_t length)
{
    static uint64_t seed;
    fill(buffer, length, own_rank() == 0 ? ++seed : ~++seed);
    pass_over(buffer, length, seed);
}

static unsigned long long registrations_for(char *buffer)
{
    const unsigned long long before = count_of(REGISTRATIONS);
    for (int i = 0; i < 5; i++)
        pass_fresh_bytes(buffer, LENGTH);
    return count_of(REGISTRATIONS) - before;
}

/* A buffer from MPI_Alloc_mem that is too long to be kept for reuse gives its address to the next.
 */
void reuses_registrations(void)
{
    char *buffer = map(NULL, LENGTH, PRIVATE, -1);
    const unsigned long long count = registrations_for(buffer);
    printf("rank %d registered %llu times\n", own_rank(), count);
    munmap(buffer, LENGTH);
    for (int i = 0; i < 2; i++) {
        MPI_Alloc_mem((MPI_Aint)64 * MIB, MPI_INFO_NULL, &buffer);
        CHECK(registrations_for(buffer) <= count);
        MPI_Free_mem(buffer);
    }
}

static void by_munmap(char *buffer)
{
    CHECK(syscall(SYS_munmap, buffer, LENGTH) == 0); /* as libc does inside free */
    map(buffer, LENGTH, PRIVATE | MAP_FIXED_NOREPLACE, -1);
}

static void by_madvise(char *buffer)
{
    CHECK(madvise(buffer + LENGTH / 2, LENGTH / 4, MADV_DONTNEED) == 0);
}

static void by_map_fixed(char *buffer)
{
    map(buffer + LENGTH / 2, LENGTH / 2, PRIVATE | MAP_FIXED, -1);
}

static void by_mremap(char *buffer)
{
    char *other = map(NULL, LENGTH, PRIVATE, -1);
    CHECK(mremap(other, LENGTH, LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer);
}

/* No call names the mapping, so nothing reports this. */
static void follows_punched_file(void)
{
    const int fd = memfd_create("punched", MFD_CLOEXEC);
    CHECK(ftruncate(fd, LENGTH) == 0);
    char *buffer = map(NULL, LENGTH, MAP_SHARED, fd);
    pass_fresh_bytes(buffer, LENGTH);
    CHECK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LENGTH) == 0);
    pass_fresh_bytes(buffer, LENGTH);
    munmap(buffer, LENGTH);
    close(fd);
}

/* Untouched memory is the kernel's page of zeros until it is written. */
static void follows_first_write(void)
{
    char *buffer = map(NULL, LENGTH, PRIVATE, -1);
    if (own_rank() == 0)
        MPI_Send(buffer, LENGTH, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, LENGTH, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pass_fresh_bytes(buffer, LENGTH);
    if (own_rank() == 0) {
        by_map_fixed(buffer);
        fill(buffer, LENGTH, 7);
        CHECK(mprotect(buffer, LENGTH, PROT_READ) == 0);
    }
    pass_over(buffer, LENGTH, 7);
    munmap(buffer, LENGTH);
}

void follows_replaced_pages(void)
{
    static void (*const ways[])(char *) = {by_munmap, by_madvise, by_map_fixed, by_mremap};
    char *buffer = map(NULL, LENGTH, PRIVATE, -1);
    pass_fresh_bytes(buffer, LENGTH);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        ways[i](buffer);
        pass_fresh_bytes(buffer, LENGTH);
    }
    munmap(buffer, LENGTH);
    for (int i = 0; i < 4; i++) {
        buffer = allocate(LENGTH);
        pass_fresh_bytes(buffer, LENGTH);
        free(buffer);
    }
    follows_punched_file();
    follows_first_write();
}

void survives_unmap_beside_transfer(void)
{
    char *buffer = map(NULL, 2 * LENGTH, PRIVATE, -1);
    pass_fresh_bytes(buffer, 2 * LENGTH);
    if (own_rank() == 0) {
        MPI_Request request;
        fill(buffer, LENGTH, 9);
        MPI_Isend(buffer, LENGTH, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        munmap(buffer + LENGTH, LENGTH);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        pass_over(buffer, LENGTH, 9);
        munmap(buffer + LENGTH, LENGTH);
    }
    munmap(buffer, LENGTH);
}

static void check_descriptors_close_on_exec(void)
{
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory != NULL);
    int seen = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char target[256] = "";
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) < 0 ||
            !(strstr(target, "infiniband") || strstr(target, "userfaultfd") ||
              strstr(target, "timerfd")))
            continue;
        CHECK(fcntl((int)strtol(entry->d_name, NULL, 10), F_GETFD) == FD_CLOEXEC);
        seen++;
    }
    closedir(directory);
    CHECK(seen >= 3);
}

void survives_fork(void)
{
    char *buffer = allocate(LENGTH);
    pass_fresh_bytes(buffer, LENGTH);
    check_descriptors_close_on_exec();
    CHECK(system("true") == 0); /* NOLINT(cert-env33-c) */
    pass_fresh_bytes(buffer, LENGTH);

    /* While the child lives, a write of ours could move us off the registered pages. */
    int ends[2];
    CHECK(pipe(ends) == 0);
    fill(buffer, LENGTH, 3);
    const pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], ends, 1) != 0 || !is_filled(buffer, LENGTH, 3));
    }
    pass_fresh_bytes(buffer, LENGTH);
    close(ends[0]);
    close(ends[1]);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    free(buffer);
}

static void read_in_child(const char *buffer, size_t length, uint64_t seed)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(!is_filled(buffer, length, seed));
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The child reads a buffer that is being sent and then a window, with their neighbours in a page.
 */
void forks_during_operations(void)
{
    enum { MARGIN = 64, WHOLE = 2 * LENGTH + 2 * MARGIN };
    char *buffer = map(NULL, WHOLE, PRIVATE, -1);
    MPI_Request request;
    MPI_Barrier(MPI_COMM_WORLD);
    fill(buffer, WHOLE, 4);
    if (own_rank() == 0)
        MPI_Isend(buffer + MARGIN, 2 * LENGTH, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    read_in_child(buffer, WHOLE, 4);
    MPI_Barrier(MPI_COMM_WORLD);
    if (own_rank() == 1) {
        memset(buffer + MARGIN, 0, 2 * LENGTH);
        MPI_Irecv(buffer + MARGIN, 2 * LENGTH, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Win window;
    MPI_Win_create(buffer + MARGIN, LENGTH, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    read_in_child(buffer, WHOLE, 4);
    MPI_Win_free(&window);
    munmap(buffer, WHOLE);
}

/* More buffers than 8 MiB of locked memory hold, and then a message that is larger than that. */
void evicts(void)
{
    enum { BUFFERS = 10 };
    char *buffers = allocate(BUFFERS * MIB);
    const unsigned long long before = count_of(READS);
    for (size_t i = 0; i < BUFFERS; i++)
        pass_fresh_bytes(buffers + i * MIB, MIB);
    CHECK(own_rank() == 0 || (count_of(READS) - before >= BUFFERS && count_of(BOUNCES) == 0));
    pass_fresh_bytes(buffers, BUFFERS * MIB);
    free(buffers);
}
