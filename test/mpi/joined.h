/* For the tests of dynamic processes: what any two joined groups must be able to do. */
#ifndef TEST_MPI_JOINED_H
#define TEST_MPI_JOINED_H

#include <sys/stat.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

static inline int remote_size_of(MPI_Comm inter)
{
    int size;
    MPI_Comm_remote_size(inter, &size);
    return size;
}

/* One pair; freed by the caller. */
static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Jobs that have disconnected tell each other how far they are through directories. */
static inline void mark(const char *name)
{
    CHECK(mkdir(name, 0700) == 0);
}

static inline void await_mark(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(5000);
}

static inline bool error_says(int error, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    if (!strstr(text, words))
        fprintf(stderr, "the error is: %s\n", text);
    return strstr(text, words);
}

/* Every pair exchanges a short and a long message. */
static inline void exchange_with_all(MPI_Comm inter)
{
    enum { LONG = 300000 };
    const int own = rank_in(inter), peers = remote_size_of(inter);
    int *sent = allocate(LONG * sizeof(int)), *received = allocate(LONG * sizeof(int));
    MPI_Request *sends = allocate((size_t)peers * sizeof(MPI_Request));
    for (int i = 0; i < LONG; i++)
        sent[i] = own + i;
    for (int count = 1; count <= LONG; count += LONG - 1) {
        for (int peer = 0; peer < peers; peer++)
            MPI_Isend(sent, count, MPI_INT, peer, 0, inter, &sends[peer]);
        for (int peer = 0; peer < peers; peer++) {
            MPI_Recv(received, count, MPI_INT, peer, 0, inter, MPI_STATUS_IGNORE);
            CHECK(received[0] == peer && received[count - 1] == peer + count - 1);
        }
        MPI_Waitall(peers, sends, MPI_STATUSES_IGNORE);
    }
    free(sends);
    free(received);
    free(sent);
}

static inline void use_window(MPI_Comm all)
{
    const int own = rank_in(all), size = size_of(all);
    int *cell;
    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, all, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&own, 1, MPI_INT, (own + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(*cell == (own + size - 1) % size);
    MPI_Win_free(&window);
}

static inline void use_file(MPI_Comm all)
{
    const int own = rank_in(all), next = (own + 1) % size_of(all);
    int found = -1;
    MPI_File file;
    CHECK(MPI_File_open(all, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                        MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_write_at_all(file, own * (MPI_Offset)sizeof own, &own, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(all);
    MPI_File_sync(file);
    MPI_File_read_at(file, next * (MPI_Offset)sizeof own, &found, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(found == next);
    MPI_File_close(&file);
}

/* Each rank prints its place in the merged communicator, and how many share its memory. */
static inline void work_together(MPI_Comm inter, bool is_high)
{
    MPI_Comm all, neighbors;
    char host[MPI_MAX_PROCESSOR_NAME];
    exchange_with_all(inter);
    CHECK(sum_over(inter, 1) == remote_size_of(inter));
    MPI_Intercomm_merge(inter, is_high, &all);
    const int size = size_of(all);
    CHECK(rank_in(all) == rank_in(inter) + (is_high ? remote_size_of(inter) : 0));
    CHECK(sum_over(all, rank_in(all)) == size * (size - 1) / 2);
    use_window(all);
    use_file(all);
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbors);
    MPI_Get_processor_name(host, &(int){0});
    printf("member %d of %d on %s with %d\n", rank_in(all), size, host, size_of(neighbors));
    fflush(stdout);
    MPI_Comm_free(&neighbors);
    MPI_Comm_free(&all);
}

#endif
