/* Merges the ranks' output. A whole line goes out at once. An unfinished one goes out after a
 * moment, since it may be a prompt; its source then owns the stream, and the others wait a while
 * for the line to end. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/list.h"
#include "orte/daemon/tree.h"
#include "orte/head/head.h"
#include "orte/head/writer.h"

enum {
    BACKLOG_MAX = 1 << 20, /* beyond this, hosts get no credit */
    HELD_MAX = 16 << 20,   /* beyond this, lines are broken */
    /* Waits are counted in ticks, which pass only while the reader keeps up. */
    PROMPT_TICKS = 2,
    LINE_WAIT_TICKS = 80,   /* for a source with a whole line to show */
    PROMPT_WAIT_TICKS = 400 /* for one without */
};
static const double tick_seconds = 0.025;

struct orte_source {
    struct opal_list link; /* in its sink's `waiting`, while it holds bytes */
    struct orte_bytes held;
    uint64_t since; /* the tick at which it began to wait */
    struct orte_process process;
    bool is_error;
    bool has_line;
    bool ended;
};

struct sink {
    struct orte_writer writer;
    const struct orte_source *open_line; /* whose line the stream is in the middle of */
    bool owned;                          /* and whether others wait for it */
    struct opal_list waiting;
    size_t held;
    uint64_t now;
    struct event *tick;
};

static struct sink sinks[2];
static struct sink *error_sink; /* the first, if both streams go to the same place */
static uint32_t *owed_credit;   /* for each host */
static uint32_t host_count;
static bool credit_withheld, drops_excess;

static bool is_congested(const struct sink *sink)
{
    return sink->writer.backlog > BACKLOG_MAX;
}

static bool has_prefixes(void)
{
    const struct orte_output *options = &orte_head_plan()->output;
    return options->tag || options->timestamp || options->rank;
}

static void put_prefix(struct orte_bytes *text, const struct orte_source *source)
{
    const struct orte_output *options = &orte_head_plan()->output;
    if (options->timestamp) {
        char stamp[32];
        const time_t now = time(NULL);
        orte_print(text, "%.24s", ctime_r(&now, stamp));
    }
    if (options->tag)
        orte_print(text, "[%u,%u]", source->process.job, source->process.rank);
    if (options->tag || options->timestamp)
        orte_print(text, "<std%s>:", source->is_error ? "err" : "out");
    if (options->rank)
        orte_print(text, "[%u] ", source->process.rank);
}

/* Without prefixes not a byte is added, as the output need not be text. */
static void put_lines(struct sink *sink, const struct orte_source *source, size_t length)
{
    const char *data = source->held.data;
    if (!has_prefixes()) {
        orte_writer_put(&sink->writer, data, length);
        return;
    }
    struct orte_bytes prefix = {0};
    struct orte_bytes text = {0};
    put_prefix(&prefix, source);
    if (sink->open_line && sink->open_line != source)
        orte_put(&text, "\n", 1);
    for (const char *at = data, *end = data + length; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *next = newline ? newline + 1 : end;
        if (at > data || sink->open_line != source)
            orte_put(&text, prefix.data, prefix.length);
        orte_put(&text, at, (size_t)(next - at));
        at = next;
    }
    if (source->ended && data[length - 1] != '\n')
        orte_put(&text, "\n", 1);
    orte_writer_put(&sink->writer, text.data, text.length);
    orte_bytes_free(&text);
    orte_bytes_free(&prefix);
}

static void emit(struct sink *sink, struct orte_source *source, size_t length)
{
    if (length == 0)
        return;
    if (!drops_excess || !is_congested(sink))
        put_lines(sink, source, length);
    const bool is_open = source->held.data[length - 1] != '\n';
    sink->open_line = is_open && !(source->ended && has_prefixes()) ? source : NULL;
    sink->owned = is_open && !source->ended;
    sink->held -= length;
    orte_drop_front(&source->held, length);
    source->has_line = false;
    source->since = sink->now;
    if (source->held.length == 0) {
        opal_list_remove(&source->link);
        orte_bytes_free(&source->held);
    }
}

/* What can go out without leaving a line open for others to wait on. */
static void emit_finished(struct sink *sink, struct orte_source *source)
{
    const char *data = source->held.data;
    if (source->ended)
        emit(sink, source, source->held.length);
    else if (source->has_line)
        emit(sink, source, (size_t)((char *)memrchr(data, '\n', source->held.length) - data) + 1);
}

static void release(struct sink *sink)
{
    sink->owned = false;
    opal_list_for_each (link, &sink->waiting)
        emit_finished(sink, opal_container_of(link, struct orte_source, link));
}

static void flush(struct sink *sink)
{
    release(sink);
    opal_list_for_each (link, &sink->waiting) {
        struct orte_source *source = opal_container_of(link, struct orte_source, link);
        emit(sink, source, source->held.length);
    }
}

static bool has_waited_enough(const struct sink *sink, const struct orte_source *source)
{
    const uint64_t for_owner =
        source->has_line || source->ended ? LINE_WAIT_TICKS : PROMPT_WAIT_TICKS;
    return sink->now - source->since >= (sink->owned ? for_owner : PROMPT_TICKS);
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sink *sink = argument;
    if (!credit_withheld)
        sink->now++;
    opal_list_for_each (link, &sink->waiting) {
        struct orte_source *source = opal_container_of(link, struct orte_source, link);
        if (!has_waited_enough(sink, source))
            continue;
        if (sink->owned && (source->has_line || source->ended))
            release(sink);
        else
            emit(sink, source, source->held.length);
        break;
    }
    if (!opal_list_is_empty(&sink->waiting))
        orte_arm(sink->tick, tick_seconds);
}

static void accept_bytes(struct sink *sink, struct orte_source *source, const char *data,
                         size_t length)
{
    if (length > 0 && source->held.length == 0) {
        opal_list_append(&sink->waiting, &source->link);
        source->since = sink->now;
    }
    if (length > 0)
        orte_put(&source->held, data, length);
    sink->held += length;
    source->ended = length == 0;
    if (!source->has_line && length > 0 && memchr(data, '\n', length)) {
        source->has_line = true;
        source->since = sink->now;
    }

    if (!sink->owned) {
        emit_finished(sink, source);
    } else if (sink->open_line == source && (source->has_line || source->ended)) {
        if (source->ended && has_prefixes()) {
            orte_writer_put(&sink->writer, "\n", 1);
            sink->open_line = NULL;
        }
        emit_finished(sink, source);
        release(sink);
    } else if (sink->open_line == source) {
        emit(sink, source, source->held.length);
    }
    if (sink->held > HELD_MAX)
        flush(sink);
    if (!opal_list_is_empty(&sink->waiting) && !evtimer_pending(sink->tick, NULL))
        orte_arm(sink->tick, tick_seconds);
}

static void give_credit(uint32_t host)
{
    if (owed_credit[host] < ORTE_CHUNK)
        return;
    if (!drops_excess && (is_congested(sinks) || is_congested(error_sink))) {
        credit_withheld = true;
        return;
    }
    struct orte_bytes message = orte_message_to(host);
    orte_put_number(&message, owed_credit[host]);
    orte_send_down(ORTE_CREDIT, &message);
    owed_credit[host] = 0;
}

static void give_withheld_credit(void)
{
    if (!credit_withheld)
        return;
    credit_withheld = false;
    for (uint32_t host = 0; host < host_count; host++)
        give_credit(host);
}

void orte_output_on_output(uint32_t host, struct orte_reader *message)
{
    uint32_t rank;
    const struct orte_head_job *job = orte_head_take_process(message, &rank);
    const bool is_error = orte_take_number(message) == STDERR_FILENO;
    if (!job || message->damaged)
        return;
    accept_bytes(is_error ? error_sink : sinks, &job->sources[2 * (size_t)rank + is_error],
                 message->at, message->left);
    owed_credit[host] += (uint32_t)message->left;
    give_credit(host);
}

static void on_written(int fd, int error)
{
    if (fd == STDOUT_FILENO && error == EPIPE)
        orte_head_fail_silently(128 + SIGPIPE);
    else if (fd == STDOUT_FILENO && error != 0)
        orte_head_fail(ORTE_EXIT_FAILURE, "cannot write to standard output: %s", strerror(error));
    give_withheld_credit();
    orte_head_check_exit();
}

void orte_output_say(const char *format, ...)
{
    flush(error_sink);
    struct orte_bytes text = {0};
    if (error_sink->open_line)
        orte_put(&text, "\n", 1);
    error_sink->open_line = NULL;
    error_sink->owned = false;
    va_list arguments;
    va_start(arguments, format);
    orte_vprint(&text, format, arguments);
    va_end(arguments);
    orte_writer_put(&error_sink->writer, text.data, text.length);
    orte_bytes_free(&text);
}

void orte_output_flush(void)
{
    flush(sinks);
    flush(error_sink);
}

bool orte_output_is_written(void)
{
    return sinks->writer.backlog == 0 && error_sink->writer.backlog == 0;
}

void orte_output_stop_waiting(void)
{
    drops_excess = true;
    give_withheld_credit();
}

void orte_output_open(void)
{
    for (int i = 0; i < 2; i++) {
        orte_writer_init(&sinks[i].writer, STDOUT_FILENO + i, on_written);
        opal_list_init(&sinks[i].waiting);
        sinks[i].tick = orte_timer(on_tick, &sinks[i]);
    }
    struct stat out;
    struct stat err;
    const bool same = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                      out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    error_sink = &sinks[!same];
}

void orte_output_add_job(struct orte_head_job *job)
{
    owed_credit = orte_must(reallocarray(owed_credit, job->host_count, sizeof *owed_credit));
    while (host_count < job->host_count)
        owed_credit[host_count++] = 0;
    const size_t count = 2 * (size_t)job->rank_count;
    job->sources = orte_new(count, sizeof *job->sources);
    for (size_t i = 0; i < count; i++)
        job->sources[i] =
            (struct orte_source){.process = {job->id, (uint32_t)(i / 2)}, .is_error = i % 2};
}

bool orte_output_remove_job(struct orte_head_job *job)
{
    for (size_t i = 0; i < 2 * (size_t)job->rank_count; i++) {
        const struct orte_source *source = &job->sources[i];
        if (source->held.length > 0 || sinks[0].open_line == source || sinks[1].open_line == source)
            return false;
    }
    free(job->sources);
    return true;
}
