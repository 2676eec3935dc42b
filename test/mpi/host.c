/* What the ranks of one host share: descriptors, segments and the pool. Two ranks or more. */
#include "test/mpi/seeded.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

static void exchange_with_all(void)
{
    int *in = allocate((size_t)ranks * sizeof *in), *out = allocate((size_t)ranks * sizeof *out);
    MPI_Request *requests = allocate(2 * (size_t)ranks * sizeof(MPI_Request));
    for (int i = 0; i < ranks; i++) {
        const int peer = (me + i) % ranks;
        out[peer] = me * ranks + peer;
        MPI_Irecv(&in[peer], 1, MPI_INT, peer, 0, WORLD, &requests[i]);
        MPI_Isend(&out[peer], 1, MPI_INT, peer, 0, WORLD, &requests[ranks + i]);
    }
    MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < ranks; i++)
        CHECK(in[i] == i * ranks + me);
    free(requests);
    free(out);
    free(in);
}

static int count_descriptors(int from, int below)
{
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory != NULL);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const long fd = strtol(entry->d_name, NULL, 10);
        count += entry->d_name[0] != '.' && fd >= from && fd < below;
    }
    closedir(directory);
    return count;
}

static rlim_t soft_limit(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit.rlim_cur;
}

static rlim_t first_limit;

/* All ranks connect at once. The hard limit has room for them above the soft one. */
static void many_peers(void)
{
    const int few = first_limit < 128 ? (int)first_limit / 2 : 64;
    const int before = count_descriptors(0, INT32_MAX);
    const int inherited = count_descriptors(few, FD_SETSIZE);
    exchange_with_all();
    MPI_Barrier(WORLD);
    /* A socket that lost the race to connect may still be on its way in and out. */
    for (int tries = 0;
         soft_limit() != first_limit || count_descriptors(0, FD_SETSIZE) > few + inherited + 1 ||
         count_descriptors(0, INT32_MAX) > before + ranks + 16;
         tries++) {
        CHECK(tries < 1000);
        usleep(10000);
    }
}

/* Rank 0 is asleep when each of the others sends, whichever way that one has to wake it. */
static void sleeping_root(void)
{
    for (int peer = 1; peer < ranks; peer++) {
        int value = peer;
        if (me == 0) {
            MPI_Send(NULL, 0, MPI_INT, peer, 0, WORLD);
            MPI_Recv(&value, 1, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(value == -peer);
        } else if (me == peer) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            usleep(10000);
            MPI_Send(&(int){-me}, 1, MPI_INT, 0, 0, WORLD);
        }
    }
}

/* Prints the size of the host's communicator. */
static void shared_window(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win window;
    int *part;
    MPI_Win_allocate_shared(4096, sizeof *part, MPI_INFO_NULL, host, &part, &window);
    *part = 100 + rank_in(host);
    MPI_Win_fence(0, window);
    for (int i = 0; i < size_of(host); i++) {
        MPI_Win_shared_query(window, i, &(MPI_Aint){0}, &(int){0}, &part);
        CHECK(*part == 100 + i);
    }
    CHECK(sum_over(host, 1) == size_of(host));
    if (rank_in(host) == 0)
        printf("a host of %d\n", size_of(host));
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
}

/* Leaves descriptors in a socket pair until the kernel takes no more from this user. */
static void fill_flight(int pair[2])
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(16 * sizeof(int))]; /* copies of descriptor 0 */
    } rights = {.space = {0}};
    rights.header = (struct cmsghdr){sizeof rights, SOL_SOCKET, SCM_RIGHTS};
    const struct msghdr message = {.msg_iov = &(struct iovec){pair, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = &rights,
                                   .msg_controllen = sizeof rights};
    while (sendmsg(pair[0], &message, 0) == 1)
        continue;
    CHECK(errno == ETOOMANYREFS);
}

static void *land_later(void *pair)
{
    usleep(200000);
    close(((int *)pair)[0]);
    close(((int *)pair)[1]);
    return NULL;
}

static void with_full_flight(void (*work)(void))
{
    int pair[2];
    pthread_t thread;
    fill_flight(pair);
    CHECK(pthread_create(&thread, NULL, land_later, pair) == 0);
    work();
    pthread_join(thread, NULL);
}

static void flight_full_for_a_while(void)
{
    with_full_flight(exchange_with_all);
    with_full_flight(shared_window);
}

/* Only the hard limit has room. */
static void flight_full_for_good(void)
{
    int pair[2];
    fill_flight(pair);
    exchange_with_all();
    shared_window();
}

/* With a PID namespace each, all ranks have one PID. A copy by that PID would find the reader's own
 * buffer, which `setarch -R` puts at the same address. */
static void long_messages(void)
{
    enum { COUNT = 1 << 21 };
    static int out[COUNT], in[COUNT];
    const int source = (me + ranks - 1) % ranks;
    for (int i = 0; i < COUNT; i++)
        out[i] = i ^ me;
    MPI_Sendrecv(out, COUNT, MPI_INT, (me + 1) % ranks, 0, in, COUNT, MPI_INT, source, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(in[i] == (i ^ source));
}

/* Rank r's share is `unit` * (r + 1) items. A short first share makes rank 1's input overlap its
 * result. */
static void check_in_place_tail(int unit, int first_share)
{
    int *counts = allocate((size_t)ranks * sizeof *counts), total = 0, start = 0;
    for (int i = 0; i < ranks; i++) {
        counts[i] = i == 0 ? first_share : unit * (i + 1);
        start = i == me ? total : start;
        total += counts[i];
    }
    int *sums = allocate((size_t)total * sizeof *sums);
    struct {
        double value;
        int index;
    } *pairs = allocate((size_t)total * sizeof *pairs);
    for (int i = 0; i < total; i++) {
        pairs[i].value = sums[i] = i + me;
        pairs[i].index = me;
    }
    MPI_Reduce_scatter(MPI_IN_PLACE, sums, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, pairs, counts, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    for (int i = 0; i < total; i++) {
        const bool is_result = i < counts[me];
        CHECK(sums[i] == (is_result ? (start + i) * ranks + ranks * (ranks - 1) / 2 : i + me));
        CHECK(pairs[i].value == (is_result ? start + i : i + me));
        CHECK(pairs[i].index == (is_result ? 0 : me));
    }
    free(pairs);
    free(sums);
    free(counts);
}

static void in_place_tail(void)
{
    for (int unit = 1; unit <= 100000; unit *= 10) {
        check_in_place_tail(unit, unit);
        check_in_place_tail(unit, 1);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"many_peers", many_peers},
                                             {"all_to_all", exchange_with_all},
                                             {"sleeping_root", sleeping_root},
                                             {"shared_window", shared_window},
                                             {"flight_full_for_a_while", flight_full_for_a_while},
                                             {"flight_full_for_good", flight_full_for_good},
                                             {"long_messages", long_messages},
                                             {"in_place_tail", in_place_tail},
                                             {0}};
    first_limit = soft_limit();
    return run_cases(cases, argc, argv, MPI_THREAD_FUNNELED);
}
