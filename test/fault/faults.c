#include "test/fault/faults.h"

#include <dirent.h>
#include <dlfcn.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#if __has_include(<infiniband/verbs.h>)
#include <infiniband/verbs.h>

/* btl/openib calls these two in place of the library's, so we know its newest connection. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_qp *newest;

static void *real(const char *name)
{
    return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name);
}

__attribute__((visibility("default"))) int ibv_modify_qp(struct ibv_qp *qp,
                                                         struct ibv_qp_attr *attr, int attr_mask)
{
    const int error = ((__typeof__(ibv_modify_qp) *)real("ibv_modify_qp"))(qp, attr, attr_mask);
    if (qp->qp_type == IBV_QPT_RC && (attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RTS) {
        pthread_mutex_lock(&lock);
        newest = qp;
        pthread_mutex_unlock(&lock);
    }
    return error;
}

__attribute__((visibility("default"))) int ibv_destroy_qp(struct ibv_qp *qp)
{
    pthread_mutex_lock(&lock);
    newest = newest == qp ? NULL : newest;
    pthread_mutex_unlock(&lock);
    return ((__typeof__(ibv_destroy_qp) *)real("ibv_destroy_qp"))(qp);
}

static bool break_queue_pair(void)
{
    pthread_mutex_lock(&lock);
    const bool is_broken =
        newest &&
        ibv_modify_qp(newest, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) == 0;
    pthread_mutex_unlock(&lock);
    return is_broken;
}
#else
static bool break_queue_pair(void)
{
    return false;
}
#endif

/* Any connected socket of sm or tcp. The one to the PMIx server is on the loopback interface. */
static bool leads_to_a_rank(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
        struct sockaddr_un local;
    } own = {0}, peer = {0};
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0 ||
        getsockname(fd, &own.any, &(socklen_t){sizeof own}) != 0)
        return false;
    if (own.any.sa_family == AF_INET)
        return ntohl(peer.inet.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
    return own.any.sa_family == AF_UNIX && (strncmp(own.local.sun_path + 1, "weft-sm", 7) == 0 ||
                                            strncmp(peer.local.sun_path + 1, "weft-sm", 7) == 0);
}

static void break_socket(unsigned choice)
{
    int fds[64];
    unsigned count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && count < 64 && (entry = readdir(folder));) {
        fds[count] = (int)strtol(entry->d_name, NULL, 10);
        count += fds[count] > STDERR_FILENO && leads_to_a_rank(fds[count]);
    }
    if (count > 0)
        shutdown(fds[choice % count], SHUT_RDWR);
    if (folder)
        closedir(folder);
}

static void cut_host(void)
{
    struct ifreq request = {.ifr_name = "eth0"};
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    ioctl(fd, SIOCGIFFLAGS, &request);
    request.ifr_flags &= ~IFF_UP;
    ioctl(fd, SIOCSIFFLAGS, &request);
    close(fd);
}

struct strike {
    enum fault fault;
    unsigned microseconds;
    pid_t daemon; /* 0 unless this is one of the rig's further hosts */
};

static void *run(void *argument)
{
    const struct strike strike = *(struct strike *)argument;
    free(argument);
    usleep(strike.microseconds);
    if (strike.fault == KILL_RANK)
        kill(getpid(), SIGKILL);
    else if (strike.fault == BREAK_LINK && !break_queue_pair())
        break_socket(strike.microseconds);
    else if (strike.fault == CUT_HOST && strike.daemon)
        cut_host();
    else if (strike.fault == KILL_DAEMON && strike.daemon == getppid())
        kill(strike.daemon, SIGKILL);
    return NULL;
}

void strike_after(enum fault fault, unsigned microseconds)
{
    static pid_t daemon;
    char host[16] = "";
    gethostname(host, sizeof host - 1);
    if (!daemon && access("/run/rig", F_OK) == 0 && host[0] == 'n' && host[1] >= '1' &&
        host[1] <= '9' && getppid() > 1)
        daemon = getppid();
    struct strike *strike = malloc(sizeof *strike);
    pthread_t thread;
    if (!strike)
        abort();
    *strike = (struct strike){fault, microseconds, daemon};
    if (pthread_create(&thread, NULL, run, strike) != 0)
        abort();
    pthread_detach(thread);
}
