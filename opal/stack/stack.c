/* The side of the process whose stack or places are wanted. What a signal's handler calls here
 * takes no lock and no memory. */
#include "opal/stack/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/stack/request.h"
#include "opal/system.h"
#include "opal/valgrind.h"

enum { SIGNAL_STACK_SIZE = 128 * 1024, LAST_SIGNAL = 31 };

static char program[PATH_MAX]; /* "" if it is not installed */
/* The rest of our environment might preload a tool, or make libdw ask servers. */
static char *environment[2];

static pid_t owner; /* a forked child is not the rank */
static struct opal_stack_request request;
static atomic_flag is_dying = ATOMIC_FLAG_INIT;

void opal_stack_open(const char *folder)
{
    snprintf(program, sizeof program, "%s/" OPAL_STACK_PROGRAM, folder);
    if (access(program, X_OK) != 0)
        *program = '\0';
    const char *libraries = getenv("LD_LIBRARY_PATH");
    if (libraries && !*environment && asprintf(environment, "LD_LIBRARY_PATH=%s", libraries) < 0)
        *environment = NULL;
}

/* Gives our end of a socket that is the program's standard input, or -1. Unlike fork, vfork runs
 * no handlers and copies no page tables. */
/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
static int start_program(char *mode, pid_t *child)
{
    int ends[2];
    if (!*program || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    char *const arguments[] = {program, mode, NULL};
    const sigset_t mask = opal_block_signals();
    const pid_t started = vfork();
    if (started == 0) {
        if (dup2(ends[1], STDIN_FILENO) != STDIN_FILENO)
            _exit(1);
#ifdef SYS_close_range
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
        execve(program, arguments, environment);
        _exit(1);
    }
    opal_restore_signals(&mask);
    close(ends[1]);
    *child = started;
    return ends[0];
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */

static void end_program(int socket, pid_t child)
{
    close(socket);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

/* A sanitizer's send would check the bytes, which here are any at all. */
static bool send_packet(int socket, uintptr_t bytes, size_t length)
{
    return TEMP_FAILURE_RETRY(syscall(SYS_sendto, socket, bytes, length, MSG_NOSIGNAL, NULL, 0)) >
           0;
}

/* A leak of descriptors is a common way to a crash. The process is about to end, so the two that it
 * has opened last can go. */
static void free_two_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    close((int)limit.rlim_cur - 1);
    close((int)limit.rlim_cur - 2);
}

static void show(const mcontext_t *registers)
{
    pid_t child;
    int socket = start_program("thread", &child);
    if (socket < 0 && errno == EMFILE) {
        free_two_descriptors();
        socket = start_program("thread", &child);
    }
    if (socket < 0)
        return;
    request.registers = *registers;
    send_packet(socket, (uintptr_t)&request, sizeof request);
    for (uintptr_t page; TEMP_FAILURE_RETRY(read(socket, &page, sizeof page)) == sizeof page;)
        if (!send_packet(socket, page, OPAL_STACK_PAGE))
            send_packet(socket, (uintptr_t) "", 1);
    end_program(socket, child);
}

/* The first thread to come here ends the process, and any other waits for that. */
static bool is_to_show(void)
{
    if (getpid() != owner)
        return false;
    while (atomic_flag_test_and_set(&is_dying))
        pause();
    return true;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (is_to_show()) {
        request.signal = number;
        request.has_address = info->si_code > 0 && info->si_code != SI_KERNEL;
        request.address = (uintptr_t)info->si_addr;
        show(&((const ucontext_t *)context)->uc_mcontext);
    }
    /* It strikes as we return, so a core file shows the fault itself. */
    (void)signal(number, SIG_DFL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info) != 0)
        (void)raise(number);
}

void opal_stack_show(const char *call)
{
    ucontext_t context = {0};
    if (!is_to_show() || getcontext(&context) != 0)
        return;
    const sigset_t mask = opal_block_signals();
    snprintf(request.call, sizeof request.call, "%s", call);
    show(&context.uc_mcontext);
    opal_restore_signals(&mask);
    *request.call = '\0';
    atomic_flag_clear(&is_dying);
}

weft_status opal_stack_parse_signals(const char *text, uint32_t *signals,
                                     struct opal_reason *reason)
{
    static const char suffix[] = ":complain"; /* Open MPI's, for a signal that has a handler */
    *signals = 0;
    for (char *rest = (char *)text; *rest && strcmp(text, "none") != 0; rest += *rest == ',') {
        const long number = strtol(rest, &rest, 10);
        rest += strncmp(rest, suffix, strlen(suffix)) == 0 ? strlen(suffix) : 0;
        if (number < 1 || number > LAST_SIGNAL || (*rest && *rest != ','))
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "expected none, or numbers of signals with commas");
        *signals |= UINT32_C(1) << number;
    }
    return WEFT_OK;
}

/* Without it, a thread whose stack has overflowed could not run the handler. */
static void lend_signal_stack(void)
{
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    stack = (stack_t){.ss_sp = mmap(NULL, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
                      .ss_size = SIGNAL_STACK_SIZE};
    if (stack.ss_sp != MAP_FAILED)
        sigaltstack(&stack, NULL);
}

void opal_stack_catch(uint32_t rank, uint32_t signals)
{
    /* valgrind shows stacks itself, and would complain of the pages that we send. */
    if (!*program || opal_is_under_valgrind())
        return;
    const char *pipe = opal_mpirun_wishes.listens ? getenv(OPAL_STACK_PIPE) : NULL;
    snprintf(request.pipe, sizeof request.pipe, "%s", pipe ? pipe : "");
    snprintf(request.who, sizeof request.who, "weft: rank %u on %s", rank, opal_hostname());
    owner = getpid();
    if (signals)
        lend_signal_stack();
    struct sigaction own = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&own.sa_mask);
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct sigaction found;
        if (signals >> number & 1 && sigaction(number, NULL, &found) == 0 &&
            found.sa_handler == SIG_DFL)
            sigaction(number, &own, NULL);
    }
}

/* Places */

static int find_place(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    static char own_path[PATH_MAX];
    struct opal_place *place = argument;
    const uint64_t offset = place->offset - object->dlpi_addr;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD || offset - part->p_vaddr >= part->p_memsz)
            continue;
        if (!*own_path && readlink("/proc/self/exe", own_path, sizeof own_path - 1) < 0)
            *own_path = '\0';
        *place = (struct opal_place){*object->dlpi_name ? object->dlpi_name : own_path, offset};
        return 1;
    }
    return 0;
}

struct opal_place opal_place_of(const void *address)
{
    struct opal_place place = {"", (uintptr_t)address};
    dl_iterate_phdr(find_place, &place);
    return place;
}

/* A question is the offset and the file, and its answer the name, with its zero byte. */
static bool ask_for_name(int socket, struct opal_place place, char *name, size_t size)
{
    char question[PATH_MAX + 32];
    snprintf(question, sizeof question, "%" PRIx64 " %s", place.offset, place.file);
    name[size - 1] = '\0';
    return send_packet(socket, (uintptr_t)question, strlen(question) + 1) &&
           TEMP_FAILURE_RETRY(read(socket, name, size - 1)) > 1;
}

void opal_name_places(const struct opal_place places[], size_t count, char *names[])
{
    pid_t child = 0;
    const int socket = count > 0 ? start_program("places", &child) : -1;
    for (size_t i = 0; i < count; i++) {
        char name[OPAL_REASON_MAX];
        if (!*places[i].file)
            snprintf(name, sizeof name, "an unknown place");
        else if (socket < 0 || !ask_for_name(socket, places[i], name, sizeof name))
            snprintf(name, sizeof name, "%s+%#" PRIx64, basename(places[i].file), places[i].offset);
        names[i] = strdup(name);
    }
    if (socket >= 0)
        end_program(socket, child);
}
