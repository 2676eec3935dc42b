#include "opal/pmi/link.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <poll.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/decimal.h"
#include "opal/lock.h"
#include "opal/pmi/text.h"
#include "opal/system.h"

enum { REPLY_MAX = 16 << 20, DRAIN_LIMIT_MS = 1000 };

/* The protocol has no commands during a barrier, but the launchers answer them. A rank needs that
 * if the others come to the barrier only once they have had a message from it. */
static const uint64_t patience_ns = 100000000;

static int launcher_fd = -1, wake_fd = -1;
static bool was_opened;
static pthread_t thread;

static struct opal_mutex lock = OPAL_MUTEX_INIT; /* these, and writing to the launcher */
static struct opal_list queue = {&queue, &queue};
static bool is_closing, is_over;

/* The rest is the thread's. Slurm takes whatever it can read at once for one command, so there is
 * one in flight, and besides that a barrier which it has read. */
static struct opal_pmi_request *in_flight, *barrier;
static uint64_t barrier_start_ns;
static struct {
    char *text;
    size_t length, capacity, taken;
} input;

static bool number_variable(const char *name, uint32_t *number)
{
    const char *text = getenv(name);
    return text && opal_take_decimal(&text, text + strlen(text), INT32_MAX, number) && !*text;
}

bool opal_pmi_is_offered(void)
{
    uint32_t number;
    struct stat file;
    if (number_variable("PMI_FD", &number))
        return was_opened || (fstat((int)number, &file) == 0 && S_ISSOCK(file.st_mode));
    return getenv("PMI_PORT") && number_variable("PMI_ID", &number);
}

static bool write_line(const char *line)
{
    char text[OPAL_PMI_LINE_MAX + 1];
    const int length = snprintf(text, sizeof text, "%s\n", line);
    ssize_t sent;
    do
        sent = send(launcher_fd, text, (size_t)length, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent == length;
}

/* Blocks. False if the launcher has gone, or writes no lines. */
static bool read_more(void)
{
    if (input.length == input.capacity) {
        const size_t capacity = opal_max(2 * input.capacity, OPAL_PMI_LINE_MAX);
        char *larger = capacity <= REPLY_MAX ? realloc(input.text, capacity) : NULL;
        if (!larger)
            return false;
        input.text = larger;
        input.capacity = capacity;
    }
    const ssize_t count =
        read(launcher_fd, input.text + input.length, input.capacity - input.length);
    input.length += count > 0 ? (size_t)count : 0;
    return count > 0 || (count < 0 && errno == EINTR);
}

/* NULL if no whole line has come. It lasts until the next call. */
static const char *next_line(void)
{
    if (input.length == 0)
        return NULL;
    memmove(input.text, input.text + input.taken, input.length -= input.taken);
    char *end = memchr(input.text, '\n', input.length);
    input.taken = end ? (size_t)(end - input.text) + 1 : 0;
    if (!end)
        return NULL;
    *end = '\0';
    return input.text;
}

static bool is_read(int fd, unsigned long query)
{
    int unread = 0;
    return ioctl(fd, query, &unread) != 0 || unread == 0;
}

/* The thread */

/* Needs the lock. If none is due, lowers `*wait_ns` to the time until one may be. */
static struct opal_pmi_request *take_due(uint64_t *wait_ns)
{
    const uint64_t now = opal_now_ns();
    const bool is_held =
        barrier && (now < barrier_start_ns + patience_ns || !is_read(launcher_fd, SIOCOUTQ));
    opal_list_for_each (link, &queue) {
        struct opal_pmi_request *request = opal_container_of(link, struct opal_pmi_request, link);
        if (barrier && !opal_pmi_field_is(request->line, "cmd", "get"))
            continue;
        const uint64_t due = is_held ? now + patience_ns : request->not_before_ns;
        if (due <= now) {
            opal_list_remove(link);
            return request;
        }
        *wait_ns = opal_min(*wait_ns, due - now);
    }
    return NULL;
}

/* False if the link is at its end. */
static bool send_next(int *wait_ms)
{
    uint64_t wait_ns = UINT64_MAX;
    opal_lock(&lock);
    bool goes_on = !is_closing;
    while (goes_on && !in_flight && (in_flight = take_due(&wait_ns))) {
        goes_on = write_line(in_flight->line);
        if (opal_pmi_field_is(in_flight->line, "cmd", "barrier_in")) {
            barrier = in_flight;
            barrier_start_ns = opal_now_ns();
            in_flight = NULL;
        }
    }
    opal_unlock(&lock);
    *wait_ms = wait_ns < UINT64_MAX ? (int)(wait_ns / 1000000) + 1 : -1;
    return goes_on;
}

static void answer(struct opal_pmi_request **slot, weft_status status, const char *reply)
{
    struct opal_pmi_request *request = *slot;
    *slot = NULL;
    if (request)
        request->answered(request, status, reply);
}

static void take_reply(const char *line)
{
    size_t length;
    const bool is_refusal =
        opal_pmi_field(line, "rc", &length) && !opal_pmi_field_is(line, "rc", "0");
    answer(opal_pmi_field_is(line, "cmd", "barrier_out") ? &barrier : &in_flight,
           is_refusal ? WEFT_ERR_NOT_FOUND : WEFT_OK, line);
}

static void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), OPAL_THREAD_PREFIX "pmi");
    for (int wait_ms; send_next(&wait_ms);) {
        struct pollfd fds[] = {{launcher_fd, POLLIN, 0}, {wake_fd, POLLIN, 0}};
        poll(fds, opal_count_of(fds), wait_ms);
        if (fds[1].revents)
            eventfd_read(wake_fd, &(eventfd_t){0});
        if (fds[0].revents && !read_more())
            break;
        for (const char *line; (line = next_line());)
            take_reply(line);
    }
    opal_lock(&lock);
    is_over = true;
    opal_unlock(&lock);
    answer(&in_flight, WEFT_ERR_UNREACHABLE, "");
    answer(&barrier, WEFT_ERR_UNREACHABLE, "");
    for (struct opal_list *link; (link = opal_list_pop(&queue));) {
        in_flight = opal_container_of(link, struct opal_pmi_request, link);
        answer(&in_flight, WEFT_ERR_UNREACHABLE, "");
    }
    return unused;
}

/* Opening and closing */

/* `address` is like "n1:4711". */
static void dial(const char *address)
{
    char host[NI_MAXHOST];
    const char *colon = strrchr(address, ':');
    struct addrinfo *found;
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - address) : 0, address);
    if (!colon ||
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return;
    for (const struct addrinfo *at = found; at && launcher_fd < 0; at = at->ai_next) {
        const int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, at->ai_addr, at->ai_addrlen) == 0)
            launcher_fd = fd;
        else if (fd >= 0)
            close(fd);
    }
    freeaddrinfo(found);
}

/* The launcher answers with several lines, of which the one about debugging is the last. */
static weft_status open_port(uint32_t *rank, uint32_t *size, struct opal_reason *reason)
{
    char greeting[64];
    snprintf(greeting, sizeof greeting, "cmd=initack pmiid=%.20s", getenv("PMI_ID"));
    dial(getenv("PMI_PORT"));
    for (bool is_open = launcher_fd >= 0 && write_line(greeting); is_open;) {
        const char *line = next_line();
        if (!line)
            is_open = read_more();
        else if (opal_pmi_number(line, "debug", &(uint32_t){0}))
            return WEFT_OK;
        else if (!opal_pmi_number(line, "size", size))
            opal_pmi_number(line, "rank", rank);
    }
    return opal_fail(reason, WEFT_ERR_UNREACHABLE,
                     "nothing answers at PMI_PORT=%.200s. If that job has ended, unset the PMI_ "
                     "variables",
                     getenv("PMI_PORT"));
}

static weft_status start_thread(struct opal_reason *reason)
{
    wake_fd = eventfd(0, EFD_CLOEXEC);
    const sigset_t mask = opal_block_signals();
    const int error = wake_fd < 0 ? errno : pthread_create(&thread, NULL, serve, NULL);
    opal_restore_signals(&mask);
    return error == 0 ? WEFT_OK
                      : opal_fail(reason, WEFT_ERR_SYSTEM,
                                  "cannot start a thread: %s. Check the limits (ulimit -a)",
                                  strerror(error));
}

static void release(void)
{
    close(launcher_fd);
    close(wake_fd);
    launcher_fd = wake_fd = -1;
    free(input.text);
    memset(&input, 0, sizeof input);
}

weft_status opal_pmi_open(uint32_t *rank, uint32_t *size, struct opal_reason *reason)
{
    if (was_opened)
        return opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                         "this rank has left its job, and PMI lets it join only once. Begin a "
                         "session before MPI_Finalize, or use Weft's mpirun");
    was_opened = true;
    *rank = *size = 0;
    weft_status status = WEFT_OK;
    uint32_t fd;
    if (number_variable("PMI_FD", &fd)) {
        launcher_fd = (int)fd;
        /* A child that kept it would hide our death from the launcher. */
        fcntl(launcher_fd, F_SETFD, FD_CLOEXEC);
        if (number_variable("PMI_RANK", rank))
            number_variable("PMI_SIZE", size);
    } else {
        status = open_port(rank, size, reason);
    }
    if (status == WEFT_OK && *rank >= *size)
        status = opal_fail(reason, WEFT_ERR_PROTOCOL, "PMI_RANK and PMI_SIZE name no rank");
    if (status == WEFT_OK)
        status = start_thread(reason);
    if (status != WEFT_OK)
        release();
    return status;
}

void opal_pmi_close(void)
{
    opal_lock(&lock);
    is_closing = true;
    opal_unlock(&lock);
    eventfd_write(wake_fd, 1);
    pthread_join(thread, NULL);
    release();
}

/* Requests */

void opal_pmi_submit(struct opal_pmi_request *request)
{
    opal_lock(&lock);
    const bool is_taken = !is_over;
    if (is_taken) {
        opal_list_append(&queue, &request->link);
        eventfd_write(wake_fd, 1);
    }
    opal_unlock(&lock);
    if (!is_taken)
        request->answered(request, WEFT_ERR_UNREACHABLE, "");
}

struct question {
    struct opal_pmi_request request;
    sem_t answered;
    weft_status status;
    char **reply;
};

static void wake_asker(struct opal_pmi_request *request, weft_status status, const char *reply)
{
    struct question *question = opal_container_of(request, struct question, request);
    if (status == WEFT_OK && question->reply && !(*question->reply = strdup(reply)))
        status = WEFT_ERR_NO_MEMORY;
    question->status = status;
    sem_post(&question->answered);
}

weft_status opal_pmi_ask(char **reply, const char *format, ...)
{
    struct question question = {.request.answered = wake_asker, .reply = reply};
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(question.request.line, OPAL_PMI_LINE_MAX, format, arguments);
    va_end(arguments);
    if (length >= OPAL_PMI_LINE_MAX)
        return WEFT_ERR_LIMIT;
    sem_init(&question.answered, 0, 0);
    opal_pmi_submit(&question.request);
    while (sem_wait(&question.answered) != 0)
        continue;
    sem_destroy(&question.answered);
    return question.status;
}

static bool is_drained(int output)
{
    struct stat file;
    return fstat(output, &file) != 0 || !S_ISFIFO(file.st_mode) || is_read(output, FIONREAD);
}

void opal_pmi_abort(int exit_status)
{
    char line[64];
    snprintf(line, sizeof line, "cmd=abort exitcode=%d", exit_status);
    opal_lock(&lock);
    /* Hydra drops what it has not read by then, which may be the cause. */
    for (int waited = 0; waited < DRAIN_LIMIT_MS; waited++) {
        if (is_drained(STDOUT_FILENO) && is_drained(STDERR_FILENO) &&
            is_read(launcher_fd, SIOCOUTQ))
            break;
        poll(NULL, 0, 1);
    }
    write_line(line);
    is_closing = true;
    opal_unlock(&lock);
}
