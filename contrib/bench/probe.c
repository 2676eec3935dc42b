/* The floors under any two-rank figure on this machine, measured without MPI.
 *
 *   probe cpus     the two CPUs used, which are on different cores if possible
 *   probe line     nanoseconds to hand one cache line to the other CPU
 *   probe socket   nanoseconds for 8 bytes through a busy-polled loopback connection
 *
 * A hypervisor may move virtual cores nearer or further apart at any time; "line" shows it. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Slots are two lines apart, which keeps the adjacent-line prefetcher out of it. */
enum { BATCHES = 15, SLOTS = 64, SLOT_BYTES = 128 };

struct channel {
    void (*send)(int side, long sequence);
    void (*receive)(int side, long sequence);
    long trips; /* in a batch */
};

static int cpus[2];
static int sockets[2];
static struct {
    alignas(SLOT_BYTES) atomic_long sequence;
} inbox[2][SLOTS];

static void line_send(int side, long sequence)
{
    atomic_store_explicit(&inbox[!side][sequence % SLOTS].sequence, sequence, memory_order_release);
}

static void line_receive(int side, long sequence)
{
    const atomic_long *slot = &inbox[side][sequence % SLOTS].sequence;
    while (atomic_load_explicit(slot, memory_order_acquire) != sequence)
        ;
}

static void socket_send(int side, long sequence)
{
    if (send(sockets[side], &sequence, sizeof sequence, MSG_NOSIGNAL) != sizeof sequence)
        err(1, "send");
}

static void socket_receive(int side, long sequence)
{
    for (size_t left = sizeof sequence; left;) {
        const ssize_t got = recv(sockets[side], &sequence, left, MSG_DONTWAIT);
        if (got > 0)
            left -= (size_t)got;
        else if (got == 0 || (errno != EAGAIN && errno != EINTR))
            err(1, "recv");
    }
}

static void connect_sockets(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *at = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    sockets[0] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, at, length) || listen(listener, 1) || getsockname(listener, at, &length) ||
        connect(sockets[0], at, length))
        err(1, "cannot connect through loopback");
    sockets[1] = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    for (int side = 0; side < 2; side++)
        if (setsockopt(sockets[side], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on))
            err(1, "TCP_NODELAY");
}

/* A core is known by the first of its CPUs. */
static long core_of(int cpu)
{
    char path[96], text[32];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    FILE *file = fopen(path, "re");
    if (!file)
        return cpu;
    const long core = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : cpu;
    fclose(file);
    return core;
}

static void choose_cpus(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) || CPU_COUNT(&allowed) < 2)
        errx(1, "two CPUs are needed");
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (found < 2)
            cpus[found++] = cpu;
        else if (core_of(cpus[0]) == core_of(cpus[1]) && core_of(cpu) != core_of(cpus[0]))
            cpus[1] = cpu;
    }
}

static void pin(int side)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpus[side], &set);
    if (sched_setaffinity(0, sizeof set, &set))
        err(1, "cannot bind to CPU %d", cpus[side]);
}

static void *echo(void *argument)
{
    const struct channel *channel = argument;
    pin(1);
    for (long sequence = 1; sequence <= BATCHES * channel->trips; sequence++) {
        channel->receive(1, sequence);
        channel->send(1, sequence);
    }
    return NULL;
}

static double nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median of short batches, so that an interruption does not count. */
static double one_way(struct channel channel)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, echo, &channel))
        errx(1, "cannot start a thread");
    pin(0);
    double times[BATCHES];
    long sequence = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        const double start = nanoseconds();
        for (long trip = 0; trip < channel.trips; trip++) {
            channel.send(0, ++sequence);
            channel.receive(0, sequence);
        }
        times[batch] = (nanoseconds() - start) / (double)channel.trips / 2;
    }
    pthread_join(thread, NULL);
    qsort(times, BATCHES, sizeof *times, ascending);
    return times[BATCHES / 2];
}

int main(int argc, char **argv)
{
    const char *what = argc == 2 ? argv[1] : "";
    choose_cpus();
    if (!strcmp(what, "cpus")) {
        printf("%d,%d\n", cpus[0], cpus[1]);
    } else if (!strcmp(what, "line")) {
        printf("%.0f\n", one_way((struct channel){line_send, line_receive, 1000}));
    } else if (!strcmp(what, "socket")) {
        connect_sockets();
        printf("%.0f\n", one_way((struct channel){socket_send, socket_receive, 400}));
    } else {
        errx(2, "usage: probe cpus|line|socket");
    }
    return 0;
}
