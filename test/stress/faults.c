/* Preloaded into a job, it makes the machine a poor one. Each variable turns on one fault:
 *
 *   FAULT_FORBID=NAME    the kernel refuses that system call, as a container's filter does
 *   FAULT_SHORT=N        reads and writes of pipes and stream sockets often move only 1 to N bytes
 *   FAULT_SIGNALS=N      a signal without SA_RESTART comes every N microseconds
 *   FAULT_ALLOCATION=N   the Nth request of Weft's own code for memory, a descriptor, a thread or a
 *                        process fails; the place goes to the file FAULT_LOG
 *
 * With FAULT_IN=mpirun, orted or a rank's number, only that process is affected. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static long longest_transfer, doomed_allocation;
static bool is_launcher;
static pid_t afflicted;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static void forbid(const char *name)
{
    static const struct {
        const char *name;
        uint32_t number;
    } calls[] = {{"process_vm_readv", SYS_process_vm_readv},
                 {"process_vm_writev", SYS_process_vm_writev},
                 {"membarrier", SYS_membarrier},
                 {"memfd_create", SYS_memfd_create},
#ifdef SYS_vfork
                 {"vfork", SYS_vfork},
#endif
                 {"sched_setaffinity", SYS_sched_setaffinity}};
    size_t i = 0;
    while (strcmp(calls[i].name, name) != 0)
        if (++i == sizeof calls / sizeof *calls)
            abort();
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        abort();
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Unlike setitimer's, this timer does not pass to a program that has no handler. */
static void start_signals(long microseconds)
{
    const struct timespec interval = {microseconds / 1000000, microseconds % 1000000 * 1000};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    timer_t timer;
    if (sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = do_nothing}, NULL) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL) != 0)
        abort();
}

__attribute__((constructor)) static void afflict(void)
{
    const char *program = program_invocation_short_name, *rank = getenv("PMIX_RANK");
    const char *chosen = getenv("FAULT_IN"), *forbidden = getenv("FAULT_FORBID");
    is_launcher = strcmp(program, "mpirun") == 0 || strcmp(program, "orted") == 0;
    if ((!is_launcher && !rank) || (chosen && strcmp(chosen, is_launcher ? program : rank) != 0))
        return;
    afflicted = getpid();
    longest_transfer = setting("FAULT_SHORT");
    doomed_allocation = setting("FAULT_ALLOCATION");
    if (forbidden)
        forbid(forbidden);
    if (setting("FAULT_SIGNALS"))
        start_signals(setting("FAULT_SIGNALS"));
}

/* Declares `real`, the function that this one stands in for. */
#define FIND_REAL(name, self)            \
    static _Atomic(void *) found;        \
    if (!found)                          \
        found = dlsym(RTLD_NEXT, #name); \
    __typeof__(&(self)) real;            \
    memcpy(&real, &(void *){atomic_load(&found)}, sizeof real)

/* The label keeps the definition apart from the C library's declaration and its attributes. */
#define STAND_IN(type, name, parameters)                                                 \
    __attribute__((visibility("default"))) type faulty_##name parameters __asm__(#name); \
    type faulty_##name parameters

/* Short reads and writes */

static size_t allowance(int fd, size_t wanted, bool writes)
{
    static _Thread_local uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    if (!longest_transfer || state >> 63)
        return wanted;
    const int saved_errno = errno;
    struct stat file;
    int type = 0;
    const bool is_stream =
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0
            ? type == SOCK_STREAM
            /* A pipe takes a short record whole, and hands it over whole. */
            : fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode) &&
                  wanted > (writes ? PIPE_BUF : PIPE_BUF / 2);
    errno = saved_errno;
    const size_t allowed = 1 + (size_t)(state >> 20) % (size_t)longest_transfer;
    return is_stream && allowed < wanted ? allowed : wanted;
}

static void shorten(int fd, const struct iovec *parts, size_t count, struct iovec *shorter,
                    bool writes)
{
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++)
        wanted += parts[i].iov_len;
    size_t allowed = allowance(fd, wanted, writes);
    for (size_t i = 0; i < count; i++) {
        shorter[i] = parts[i];
        if (shorter[i].iov_len > allowed)
            shorter[i].iov_len = allowed;
        allowed -= shorter[i].iov_len;
    }
}

STAND_IN(ssize_t, read, (int fd, void *bytes, size_t length))
{
    FIND_REAL(read, faulty_read);
    return real(fd, bytes, allowance(fd, length, false));
}

STAND_IN(ssize_t, write, (int fd, const void *bytes, size_t length))
{
    FIND_REAL(write, faulty_write);
    return real(fd, bytes, allowance(fd, length, true));
}

STAND_IN(ssize_t, recv, (int fd, void *bytes, size_t length, int flags))
{
    FIND_REAL(recv, faulty_recv);
    return real(fd, bytes, allowance(fd, length, false), flags);
}

STAND_IN(ssize_t, send, (int fd, const void *bytes, size_t length, int flags))
{
    FIND_REAL(send, faulty_send);
    return real(fd, bytes, allowance(fd, length, true), flags);
}

/* The kernel never splits a short message that carries descriptors. */
STAND_IN(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags))
{
    FIND_REAL(sendmsg, faulty_sendmsg);
    if (message->msg_controllen > 0 || message->msg_iovlen > IOV_MAX)
        return real(fd, message, flags);
    struct iovec parts[IOV_MAX];
    struct msghdr shorter = *message;
    shorten(fd, message->msg_iov, message->msg_iovlen, parts, true);
    shorter.msg_iov = parts;
    return real(fd, &shorter, flags);
}

/* Failing allocations */

struct place {
    uintptr_t address; /* becomes an offset in `object` */
    const char *object;
};

static int find_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct place *place = argument;
    const uintptr_t offset = place->address - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_LOAD &&
            offset - object->dlpi_phdr[i].p_vaddr < object->dlpi_phdr[i].p_memsz) {
            *place = (struct place){offset, object->dlpi_name};
            return 1;
        }
    }
    return 0;
}

static bool is_weft(const char *object)
{
    return *object ? strstr(object, "/libweft.so") || strstr(object, "/libmpi_abi.so") ||
                         strstr(object, "/weft/mca_")
                   : is_launcher;
}

static bool is_doomed(const void *caller, const char *call, int error)
{
    static atomic_long count;
    struct place place = {(uintptr_t)caller, NULL};
    if (count >= doomed_allocation || getpid() != afflicted ||
        !dl_iterate_phdr(find_object, &place) || !is_weft(place.object) ||
        ++count != doomed_allocation)
        return false;
    const char *path = getenv("FAULT_LOG");
    const int log = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    if (log >= 0) {
        dprintf(log, "%s in %s at %#zx\n", call,
                *place.object ? place.object : program_invocation_name, (size_t)place.address - 1);
        close(log);
    }
    errno = error;
    return true;
}

#define IS_DOOMED(name, error) is_doomed(__builtin_return_address(0), #name, error)

/* dlsym itself allocates, so these three go by glibc's other names for them. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

STAND_IN(void *, malloc, (size_t size))
{
    return IS_DOOMED(malloc, ENOMEM) ? NULL : __libc_malloc(size);
}

STAND_IN(void *, calloc, (size_t count, size_t size))
{
    return IS_DOOMED(calloc, ENOMEM) ? NULL : __libc_calloc(count, size);
}

STAND_IN(void *, realloc, (void *old, size_t size))
{
    return IS_DOOMED(realloc, ENOMEM) ? NULL : __libc_realloc(old, size);
}

STAND_IN(int, asprintf, (char **text, const char *format, ...))
{
    if (IS_DOOMED(asprintf, ENOMEM))
        return -1;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

#define FALLIBLE(type, name, failure, error, parameters, arguments) \
    STAND_IN(type, name, parameters)                                \
    {                                                               \
        FIND_REAL(name, faulty_##name);                             \
        return IS_DOOMED(name, error) ? (failure) : real arguments; \
    }

/* clang-format off */
FALLIBLE(void *, reallocarray, NULL, ENOMEM, (void *a, size_t b, size_t c), (a, b, c))
FALLIBLE(void *, aligned_alloc, NULL, ENOMEM, (size_t a, size_t b), (a, b))
FALLIBLE(int, posix_memalign, ENOMEM, ENOMEM, (void **a, size_t b, size_t c), (a, b, c))
FALLIBLE(char *, strdup, NULL, ENOMEM, (const char *a), (a))
FALLIBLE(char *, strndup, NULL, ENOMEM, (const char *a, size_t b), (a, b))
FALLIBLE(int, vasprintf, -1, ENOMEM, (char **a, const char *b, va_list c), (a, b, c))
FALLIBLE(int, setenv, -1, ENOMEM, (const char *a, const char *b, int c), (a, b, c))
FALLIBLE(FILE *, open_memstream, NULL, ENOMEM, (char **a, size_t *b), (a, b))
FALLIBLE(void *, tsearch, NULL, ENOMEM, (const void *a, void **b, void *c), (a, b, c))
FALLIBLE(int, getifaddrs, -1, ENOMEM, (void *a), (a))
FALLIBLE(void *, mmap, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f),
         (a, b, c, d, e, f))
FALLIBLE(void *, event_base_new, NULL, ENOMEM, (void), ())
FALLIBLE(void *, event_new, NULL, ENOMEM, (void *a, int b, short c, void *d, void *e),
         (a, b, c, d, e))
FALLIBLE(void *, evbuffer_new, NULL, ENOMEM, (void), ())
FALLIBLE(int, memfd_create, -1, EMFILE, (const char *a, unsigned b), (a, b))
FALLIBLE(int, socket, -1, EMFILE, (int a, int b, int c), (a, b, c))
FALLIBLE(int, accept4, -1, EMFILE, (int a, void *b, void *c, int d), (a, b, c, d))
FALLIBLE(int, pipe2, -1, EMFILE, (int *a, int b), (a, b))
FALLIBLE(int, posix_openpt, -1, EMFILE, (int a), (a))
FALLIBLE(int, signalfd, -1, EMFILE, (int a, const void *b, int c), (a, b, c))
FALLIBLE(int, eventfd, -1, EMFILE, (unsigned a, int b), (a, b))
FALLIBLE(int, timerfd_create, -1, EMFILE, (int a, int b), (a, b))
FALLIBLE(int, epoll_create1, -1, EMFILE, (int a), (a))
FALLIBLE(int, pthread_create, EAGAIN, EAGAIN, (void *a, const void *b, void *c, void *d),
         (a, b, c, d))
FALLIBLE(pid_t, fork, -1, EAGAIN, (void), ())
/* clang-format on */
