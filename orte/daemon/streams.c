#include "orte/daemon/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "opal/list.h"
#include "opal/system.h"
#include "orte/daemon/child.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/replace.h"
#include "orte/daemon/tree.h"

/* More than the largest pipe holds, yet a bound on a writer that never stops. */
enum { DRAIN_CHUNKS = 20 };

struct stream {
    struct event *event; /* NULL unless open */
    struct orte_job *job;
    uint32_t rank;
    int number;        /* 1 or 2 */
    int copy;          /* the file of --output-filename, or -1 */
    char *explanation; /* of a failure, should one follow */
    struct opal_list waiting;
};

struct orte_streams {
    size_t open_count;
    struct stream at[]; /* two for each rank */
};

static int64_t credit = ORTE_OUTPUT_WINDOW;
/* In the order they ran out of credit, so that no rank can starve the others. */
static struct opal_list waiting = {&waiting, &waiting};

static void write_copy(struct stream *stream, const char *data, size_t length)
{
    const int error = opal_write_all(stream->copy, data, length);
    if (error == 0)
        return;
    orte_fail(ORTE_EXIT_FAILURE, "cannot write the output file of %s on %s: %s",
              orte_label(stream->job->id, stream->rank).text, orte_host_name(orte_daemon.host),
              strerror(error));
    close(stream->copy);
    stream->copy = -1;
}

static void forward(struct stream *stream, const char *data, size_t length)
{
    if (stream->copy >= 0)
        write_copy(stream, data, length);
    if (stream->job->plan.output.files_only)
        return;
    struct orte_bytes message = orte_message();
    orte_put_process(&message, (struct orte_process){stream->job->id, stream->rank});
    orte_put_number(&message, (uint32_t)stream->number);
    orte_put(&message, data, length);
    orte_send_up(ORTE_OUTPUT, &message);
    credit -= (int64_t)length;
}

static void close_stream(struct stream *stream)
{
    const int fd = event_get_fd(stream->event);
    forward(stream, NULL, 0);
    event_free(stream->event);
    stream->event = NULL;
    close(fd);
    if (stream->copy >= 0)
        close(stream->copy);
    opal_list_remove(&stream->waiting);
    stream->job->streams->open_count--;
}

/* Returns whether there may be more to read. A terminal gives only a few kilobytes a time. */
static bool relay_chunk(struct stream *stream)
{
    static char chunk[ORTE_CHUNK];
    size_t length = 0;
    ssize_t got;
    do {
        got = read(event_get_fd(stream->event), chunk + length, sizeof chunk - length);
        length += got > 0 ? (size_t)got : 0;
    } while (got > 0 && length < sizeof chunk);
    const bool ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    const bool has_errors =
        stream->number == STDERR_FILENO || stream->job->plan.output.merge_stderr;
    if (has_errors && !stream->explanation)
        stream->explanation = orte_replace_explain(chunk, length);
    if (length > 0)
        forward(stream, chunk, length);
    if (ended)
        close_stream(stream);
    return got > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct stream *stream = argument;
    if (credit <= 0) {
        event_del(stream->event);
        opal_list_append(&waiting, &stream->waiting);
        return;
    }
    relay_chunk(stream);
    if (orte_streams_are_closed(stream->job))
        orte_ranks_check_end();
}

void orte_streams_on_credit(uint32_t host, struct orte_reader *message)
{
    (void)host;
    credit += orte_take_number(message);
    for (struct opal_list *link; credit > 0 && (link = opal_list_pop(&waiting));) {
        struct stream *stream = opal_container_of(link, struct stream, waiting);
        orte_must(event_add(stream->event, NULL) == 0 ? stream : NULL);
        relay_chunk(stream);
        if (orte_streams_are_closed(stream->job))
            orte_ranks_check_end();
    }
}

static void drain(struct stream *stream)
{
    for (int i = 0; i < DRAIN_CHUNKS && stream->event && relay_chunk(stream); i++)
        continue;
}

void orte_streams_drain(struct orte_job *job, uint32_t local)
{
    drain(&job->streams->at[2 * (size_t)local]);
    drain(&job->streams->at[2 * (size_t)local + 1]);
}

const char *orte_streams_explanation(const struct orte_job *job, uint32_t local)
{
    return job->streams->at[2 * (size_t)local + !job->plan.output.merge_stderr].explanation;
}

void orte_streams_close_all(struct orte_job *job)
{
    for (size_t i = 0; i < 2 * (size_t)job->local_count; i++) {
        struct stream *stream = &job->streams->at[i];
        drain(stream);
        if (stream->event)
            close_stream(stream);
    }
}

bool orte_streams_are_closed(const struct orte_job *job)
{
    return job->streams->open_count == 0;
}

bool orte_streams_are_held_back(void)
{
    return !opal_list_is_empty(&waiting);
}

/* To a terminal, C buffers by line: logs are prompt, and a crash loses none. */
static bool open_terminal(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    struct termios modes;
    if (unlockpt(ends[0]) == 0 && tcgetattr(ends[0], &modes) == 0) {
        cfmakeraw(&modes);
        if (tcsetattr(ends[0], TCSANOW, &modes) == 0 &&
            (ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0)
            return true;
    }
    close(ends[0]);
    return false;
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

static char *path_of_copy(const struct stream *stream)
{
    const struct orte_output *output = &stream->job->plan.output;
    const uint32_t job = stream->job->id;
    const char *name = stream->number == STDOUT_FILENO ? "out" : "err";
    if (output->directory)
        return orte_format("%s/%u/rank.%u/std%s", output->directory, job, stream->rank, name);
    if (job != ORTE_FIRST_JOB)
        return orte_format("%s.%u.%u.%s", output->file, job, stream->rank, name);
    return orte_format("%s.%u.%s", output->file, stream->rank, name);
}

static weft_status open_copy(struct stream *stream, struct opal_reason *reason)
{
    const struct orte_output *output = &stream->job->plan.output;
    if (!output->directory && !output->file)
        return WEFT_OK;
    char *path = path_of_copy(stream);
    make_parents(path);
    stream->copy = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    const weft_status status =
        stream->copy >= 0
            ? WEFT_OK
            : opal_fail(reason, WEFT_ERR_SYSTEM, "cannot create %s: %s", path, strerror(errno));
    free(path);
    return status;
}

static weft_status no_descriptor(struct opal_reason *reason)
{
    return opal_fail(reason, WEFT_ERR_SYSTEM, "no descriptor for its input or output: %s.%s",
                     strerror(errno), orte_advice_on(errno));
}

static weft_status open_stream(struct stream *stream, struct orte_job *job, uint32_t rank,
                               int number, int *rank_end, struct opal_reason *reason)
{
    *stream = (struct stream){.job = job, .rank = rank, .number = number, .copy = -1};
    opal_list_init(&stream->waiting);
    int ends[2];
    if (!(number == STDOUT_FILENO && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return no_descriptor(reason);
    evutil_make_socket_nonblocking(ends[0]);
    stream->event = orte_watch(ends[0], EV_READ, on_readable, stream);
    job->streams->open_count++;
    *rank_end = ends[1];
    return open_copy(stream, reason);
}

weft_status orte_streams_open(struct orte_job *job, uint32_t local, uint32_t rank, int fds[3],
                              struct opal_reason *reason)
{
    fds[0] = orte_feed_take(job, local, rank);
    fds[1] = fds[2] = -1;
    weft_status status = fds[0] >= 0 ? WEFT_OK : no_descriptor(reason);
    struct stream *pair = &job->streams->at[2 * (size_t)local];
    if (status == WEFT_OK)
        status = open_stream(&pair[0], job, rank, STDOUT_FILENO, &fds[1], reason);
    if (status == WEFT_OK && job->plan.output.merge_stderr)
        fds[2] = fds[1];
    else if (status == WEFT_OK)
        status = open_stream(&pair[1], job, rank, STDERR_FILENO, &fds[2], reason);
    if (status != WEFT_OK)
        orte_streams_hand_over(fds);
    return status;
}

void orte_streams_hand_over(const int fds[3])
{
    for (int i = 0; i < 3; i++)
        if (fds[i] >= 0 && (i == 0 || fds[i] != fds[i - 1]))
            close(fds[i]);
}

void orte_streams_start(struct orte_job *job)
{
    job->streams =
        orte_new(1, sizeof *job->streams + 2 * (size_t)job->local_count * sizeof(struct stream));
}

void orte_streams_free(struct orte_job *job)
{
    for (size_t i = 0; i < 2 * (size_t)job->local_count; i++)
        free(job->streams->at[i].explanation);
    free(job->streams);
}
