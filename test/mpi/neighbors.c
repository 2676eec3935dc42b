/* What sm does beyond its rings: long messages in memory of each kind, and peers that it has
 * stopped polling. */
#include <time.h>

#include "test/mpi/seeded.h"

enum { BUFFER = 1 << 19, BUFFERS = 11 /* more than a peer keeps mapped */, ROUNDS = 150 };

static unsigned char *new_buffer(bool is_shared)
{
    unsigned char *buffer = NULL;
    if (is_shared)
        MPI_Alloc_mem(BUFFER, MPI_INFO_NULL, &buffer);
    else
        buffer = malloc(BUFFER);
    CHECK(buffer);
    return buffer;
}

static void free_buffer(unsigned char *buffer, bool is_shared)
{
    if (is_shared)
        MPI_Free_mem(buffer);
    else
        free(buffer);
}

static unsigned char byte_at(int round, int rank, int index)
{
    return (unsigned char)(round + rank + index / 251);
}

/* Odd rounds go one way, so that the sender is free to help. Both ways of fetching get their turn.
 */
static void pass(int round, unsigned char *from, unsigned char *to)
{
    const int length = BUFFER / 2 + 1 - 1013 * (round % 7), start = 1 + 4099 * (round % 13);
    const int peer = 1 - me;
    const bool sends = round % 2 == 0 || me == 0, receives = round % 2 == 0 || me == 1;
    for (int i = 0; i < length; i++)
        from[start + i] = byte_at(round, me, i);
    to += 2 * (size_t)start;
    to[-1] = to[length] = 7;
    MPI_Sendrecv(from + start, length, MPI_BYTE, sends ? peer : MPI_PROC_NULL, 0, to, length + 1,
                 MPI_BYTE, receives ? peer : MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; receives && i < length; i++)
        CHECK(to[i] == byte_at(round, peer, i));
    CHECK(to[-1] == 7 && to[length] == 7);
}

/* One buffer in three is private, and one is replaced in every round. */
static void kinds_of_memory(void)
{
    unsigned char *buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = new_buffer(i % 3 != me);
    for (int round = 0; round < ROUNDS; round++) {
        const int from = round % BUFFERS, to = (from + 1 + round % 5) % BUFFERS;
        pass(round, buffers[from], buffers[to]);
        unsigned char *next = new_buffer(to % 3 != me);
        free_buffer(buffers[to], to % 3 != me);
        buffers[to] = next;
    }
    for (int i = 0; i < BUFFERS; i++)
        free_buffer(buffers[i], i % 3 != me);
}

/* Short questions and long answers, then the reverse, with bursts that use up one side's cells. */
static void cells(void)
{
    enum { LONGEST = 40000 };
    static unsigned char bytes[LONGEST];
    for (int round = 0; round < 600 && me < 2; round++) {
        const int sender = round % 2, is_long = (round / 100 + sender) % 2 || round >= 400;
        const int length = is_long ? LONGEST - 997 * (round % 40) : 49 + round;
        for (int message = round % 61 == 0 ? 80 : 1; message > 0; message--) {
            for (int i = 0; me == sender && i < length; i++)
                bytes[i] = byte_at(round, message, i);
            if (me == sender)
                MPI_Send(bytes, length, MPI_BYTE, 1 - me, 0, WORLD);
            else
                MPI_Recv(bytes, length, MPI_BYTE, 1 - me, 0, WORLD, MPI_STATUS_IGNORE);
            for (int i = 0; i < length; i++)
                CHECK(bytes[i] == byte_at(round, message, i));
        }
    }
}

static void poll_in_vain(int passes)
{
    int has_message;
    for (int i = 0; i < passes; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &has_message, MPI_STATUS_IGNORE);
}

/* Rank 0 polls until it has left out every ring. A message must then be found by the first probe
 * after it was sent, which its sender tells through a window. */
static void quiet_peers(void)
{
    enum { THREE_SWEEPS = 3 * 4096 };
    MPI_Win win;
    _Atomic int *sent;
    MPI_Win_allocate_shared(me == 0 ? sizeof *sent : 0, 1, MPI_INFO_NULL, WORLD, &sent, &win);
    MPI_Win_shared_query(win, 0, &(MPI_Aint){0}, &(int){0}, &sent);
    for (int peer = 1; peer < ranks; peer++)
        if (me == 0 || me == peer)
            MPI_Sendrecv(NULL, 0, MPI_INT, peer - me, 0, NULL, 0, MPI_INT, peer - me, 0, WORLD,
                         MPI_STATUS_IGNORE);
    for (int turn = 1; turn < 2 * ranks; turn++) {
        const int peer = 1 + turn % (ranks - 1);
        int value = turn, is_there;
        if (me == 0) {
            poll_in_vain(THREE_SWEEPS);
            *sent = -turn;
        }
        while ((me == 0 && *sent != turn) || (me == peer && *sent != -turn))
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        if (me == peer) {
            MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
            *sent = turn;
        } else if (me == 0) {
            MPI_Iprobe(peer, 0, WORLD, &is_there, MPI_STATUS_IGNORE);
            CHECK(is_there);
            MPI_Recv(&value, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(value == turn);
        }
    }
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"kinds_of_memory", kinds_of_memory}, {"cells", cells}, {"quiet_peers", quiet_peers}, {0}};
    return run_cases(cases, argc, argv, MPI_THREAD_SINGLE);
}
