/* weft_stack, which Weft runs by itself:
 *
 *   weft_stack thread                     shows the stack of its parent; see request.h
 *   weft_stack places                     names addresses; see opal_name_places
 *   weft_stack ranks PID PIPE [PID PIPE]  stops each process for a moment, and takes its stacks
 *
 * PIPE is as the variable OPAL_STACK_PIPE. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/stack/frames.h"
#include "opal/stack/request.h"
#include "opal/system.h"

/* Whoever waits for us goes on after this, even if a file server does not answer. */
enum { SECONDS_PER_TASK = 20, THREADS_MAX = 8 };

static pid_t examined; /* the process whose files are being read */

/* A program that has been built anew while it runs is still there, as the process's own. */
static int find_elf(Dwfl_Module *module, void **state, const char *name, Dwarf_Addr base,
                    char **file, Elf **elf)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", (int)examined);
    const bool is_program = readlink(link, path, sizeof path - 1) > 0 && strcmp(path, name) == 0;
    const int fd = is_program ? open(link, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return dwfl_linux_proc_find_elf(module, state, name, base, file, elf);
    *file = strdup(name);
    return fd;
}

static const Dwfl_Callbacks from_files = {.find_elf = find_elf,
                                          .find_debuginfo = dwfl_standard_find_debuginfo};

struct text {
    FILE *out;
    char *bytes;
    size_t length;
};

static void begin_text(struct text *text)
{
    text->out = open_memstream(&text->bytes, &text->length);
    if (!text->out)
        exit(EXIT_FAILURE);
    alarm(SECONDS_PER_TASK);
}

static void end_text(struct text *text)
{
    if (fclose(text->out) != 0)
        exit(EXIT_FAILURE);
}

/* In a container the path may lead to another process's file, hence the inode. */
static bool deliver(const char *pipe, enum opal_finding kind, const char *text)
{
    char *rest;
    const unsigned long job = strtoul(pipe, &rest, 10);
    const unsigned long rank = strtoul(rest, &rest, 10);
    const unsigned long inode = strtoul(rest, &rest, 10);
    const char *path = rest + (*rest == ' ');
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISFIFO(file.st_mode) || file.st_ino != inode)
        return false;
    FILE *out = fopen(path, "we");
    if (!out)
        return false;
    flock(fileno(out), LOCK_EX);
    fprintf(out, "%c%lu %lu %d\n%s%c", '\0', job, rank, kind, text, '\0');
    return fclose(out) == 0;
}

/* NULL if its mappings cannot be read. */
static Dwfl *open_process(pid_t process)
{
    examined = process;
    Dwfl *dwfl = dwfl_begin(&from_files);
    if (dwfl && dwfl_linux_proc_report(dwfl, process) == 0 &&
        dwfl_report_end(dwfl, NULL, NULL) == 0)
        return dwfl;
    dwfl_end(dwfl);
    return NULL;
}

/* The parent's thread */

/* In DWARF's order. */
struct registers {
    Dwarf_Word values[32], pc;
    unsigned count;
};

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *unused)
{
    (void)dwfl, (void)unused;
    static char page[OPAL_STACK_PAGE];
    static uintptr_t held = 1;
    const uintptr_t offset = address % sizeof page, wanted = address - offset;
    if (wanted != held) {
        const bool has_page = write(STDIN_FILENO, &wanted, sizeof wanted) == sizeof wanted &&
                              read(STDIN_FILENO, page, sizeof page) == sizeof page;
        held = has_page ? wanted : 1;
    }
    if (wanted != held || offset + sizeof *word > sizeof page)
        return false;
    memcpy(word, page + offset, sizeof *word);
    return true;
}

#if defined(__x86_64__)
static struct registers take_registers(const mcontext_t *context)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    struct registers registers = {.pc = context->gregs[REG_RIP], .count = opal_count_of(order)};
    for (size_t i = 0; i < opal_count_of(order); i++)
        registers.values[i] = context->gregs[order[i]];
    return registers;
}

static void undo_call(struct registers *registers)
{
    enum { STACK_POINTER = 7 };
    read_word(NULL, registers->values[STACK_POINTER], &registers->pc, NULL);
    registers->values[STACK_POINTER] += sizeof(Dwarf_Word);
    registers->pc--;
}
#else
static struct registers take_registers(const mcontext_t *context)
{
    struct registers registers = {.values[31] = context->sp, .pc = context->pc, .count = 32};
    memcpy(registers.values, context->regs, sizeof context->regs);
    return registers;
}

static void undo_call(struct registers *registers)
{
    enum { LINK_REGISTER = 30 };
    registers->pc = registers->values[LINK_REGISTER] - 1;
}
#endif

static pid_t only_thread(Dwfl *dwfl, void *registers, void **state)
{
    const bool is_first = !*state;
    *state = registers;
    return is_first ? dwfl_pid(dwfl) : 0;
}

static bool set_registers(Dwfl_Thread *thread, void *argument)
{
    const struct registers *registers = argument;
    dwfl_thread_state_register_pc(thread, registers->pc);
    return dwfl_thread_state_registers(thread, 0, registers->count, registers->values);
}

static void unwind_parent(Dwfl *dwfl, const mcontext_t *context, struct frames *frames)
{
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = only_thread,
                                                    .memory_read = read_word,
                                                    .set_initial_registers = set_registers};
    struct registers registers = take_registers(context);
    /* It has called through a bad pointer, where no table says how to get back. */
    if (!frames_module_at(dwfl, registers.pc)) {
        frames->at[frames->count++].address = registers.pc;
        undo_call(&registers);
    }
    if (dwfl_attach_state(dwfl, NULL, getppid(), &callbacks, &registers))
        dwfl_getthread_frames(dwfl, getppid(), frames_add, frames);
}

/* A remark's detail, which is on its first line, goes after its headline. */
static void print_remark(const char *who, char *remark)
{
    struct text text;
    begin_text(&text);
    const char *detail = strsep(&remark, "\n");
    fprintf(text.out, "%s %s%s:\n", who, strsep(&remark, "\n"), detail);
    for (const char *line; (line = strsep(&remark, "\n")) && *line;)
        fprintf(text.out, "  %s\n", line);
    end_text(&text);
    fputs(text.bytes, stderr);
    free(text.bytes);
}

static int show_parent(void)
{
    static struct opal_stack_request request;
    if (read(STDIN_FILENO, &request, sizeof request) != sizeof request)
        return EXIT_FAILURE;
    struct text text;
    struct frames frames = {0};
    begin_text(&text);
    Dwfl *dwfl = open_process(getppid());
    if (dwfl)
        unwind_parent(dwfl, &request.registers, &frames);
    if (request.has_address)
        fprintf(text.out, ", at address 0x%lx", (unsigned long)request.address);
    if (request.signal) {
        fprintf(text.out, "\ngot signal %d (%s)", request.signal, strsignal(request.signal));
        if (frames_find_call(dwfl, &frames, request.call) >= 0)
            fprintf(text.out, " in %s", request.call);
    } else {
        fprintf(text.out, "\nended in %s", request.call);
    }
    fputc('\n', text.out);
    frames_print(text.out, dwfl, &frames, request.signal ? 0 : frames_skip_weft(dwfl, &frames));
    end_text(&text);
    if (!deliver(request.pipe, OPAL_FINDING_REMARK, text.bytes))
        print_remark(request.who, text.bytes);
    free(text.bytes);
    dwfl_end(dwfl);
    return EXIT_SUCCESS;
}

/* Running ranks */

/* The different stacks of a process's threads. */
struct threads {
    size_t count;
    struct frames at[THREADS_MAX];
};

static bool is_library_thread(pid_t process, pid_t thread)
{
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/comm", (int)process, (int)thread);
    FILE *file = thread != process ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    const bool has_name = fgets(name, sizeof name, file);
    fclose(file);
    return has_name && strncmp(name, OPAL_THREAD_PREFIX, strlen(OPAL_THREAD_PREFIX)) == 0;
}

static bool are_alike(const struct frames *a, const struct frames *b)
{
    size_t same = 0;
    while (same < a->count && a->at[same].address == b->at[same].address)
        same++;
    return same == a->count && same == b->count;
}

static int add_thread(Dwfl_Thread *thread, void *argument)
{
    struct threads *threads = argument;
    if (is_library_thread(dwfl_pid(dwfl_thread_dwfl(thread)), dwfl_thread_tid(thread)))
        return DWARF_CB_OK;
    struct frames *frames = memset(&threads->at[threads->count], 0, sizeof *frames);
    dwfl_thread_getframes(thread, frames_add, frames);
    bool is_new = frames->count > 0;
    for (size_t i = 0; i < threads->count; i++)
        is_new &= !are_alike(&threads->at[i], frames);
    threads->count += is_new;
    return threads->count < THREADS_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void show_rank(pid_t process, const char *pipe)
{
    static struct threads threads;
    struct text text;
    begin_text(&text);
    threads.count = 0;
    Dwfl *dwfl = open_process(process);
    if (dwfl && dwfl_linux_proc_attach(dwfl, process, false) == 0)
        dwfl_getthreads(dwfl, add_thread, &threads);
    if (threads.count == 0)
        fputs("no stack: it may not be traced, or a debugger has it\n", text.out);
    for (size_t i = 0; i < threads.count; i++) {
        if (i > 0)
            fputs("another thread:\n", text.out);
        char call[OPAL_CALL_NAME_MAX];
        if (frames_find_call(dwfl, &threads.at[i], call) >= 0)
            fprintf(text.out, "%s, called from\n", call);
        frames_print(text.out, dwfl, &threads.at[i], frames_skip_weft(dwfl, &threads.at[i]));
    }
    end_text(&text);
    deliver(pipe, OPAL_FINDING_STACK, text.bytes);
    free(text.bytes);
    dwfl_end(dwfl);
}

/* Places */

static int name_places(void)
{
    char question[PATH_MAX + 32] = "", last_file[sizeof question] = "";
    Dwfl *dwfl = NULL;
    while (read(STDIN_FILENO, question, sizeof question - 1) > 0) {
        char *file;
        const Dwarf_Addr offset = strtoull(question, &file, 16);
        struct text text;
        begin_text(&text);
        if (strcmp(++file, last_file) != 0) {
            snprintf(last_file, sizeof last_file, "%s", file);
            dwfl_end(dwfl);
            dwfl = dwfl_begin(&from_files);
            dwfl_report_elf(dwfl, file, file, -1, 0, true);
            dwfl_report_end(dwfl, NULL, NULL);
        }
        frames_print_place(text.out, dwfl, offset - 1);
        end_text(&text);
        const bool is_heard = write(STDIN_FILENO, text.bytes, text.length + 1) > 0;
        free(text.bytes);
        if (!is_heard)
            break;
    }
    dwfl_end(dwfl);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* The other signals stay blocked, so that the end of the job does not cut a stack short. */
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    (void)signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &timer, NULL);
    if (argc == 2 && strcmp(argv[1], "thread") == 0)
        return show_parent();
    if (argc == 2 && strcmp(argv[1], "places") == 0)
        return name_places();
    if (argc < 2 || strcmp(argv[1], "ranks") != 0) {
        fputs("weft_stack is for Weft's own use. See mpirun --get-stack-traces.\n", stderr);
        return EXIT_FAILURE;
    }
    for (int i = 2; i + 1 < argc; i += 2)
        show_rank((pid_t)strtol(argv[i], NULL, 10), argv[i + 1]);
    return EXIT_SUCCESS;
}
