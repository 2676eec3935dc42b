/* Feeds the input that mpirun forwards to the ranks that read it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "orte/daemon/child.h"
#include "orte/daemon/streams.h"
#include "orte/daemon/tree.h"

struct feed {
    struct event *event; /* NULL unless open; pending while the pipe is full */
    int rank_end;
    size_t written; /* of the chunk */
};

static struct feed *feeds;
static uint32_t feed_count;
static struct orte_bytes chunk;

static bool reads_input(const struct orte_plan *plan, uint32_t rank)
{
    return plan->stdin_rank == ORTE_STDIN_ALL || plan->stdin_rank == rank;
}

/* A rank is not in the terminal's foreground group, so it could not read from there. */
bool orte_feed_is_needed(const struct orte_plan *plan)
{
    const int64_t rank = plan->stdin_rank;
    return rank == ORTE_STDIN_ALL ||
           (rank >= 0 &&
            (orte_daemon.host > 0 || plan->ranks[rank].host > 0 || isatty(STDIN_FILENO)));
}

static void close_feed(struct feed *feed)
{
    const int fd = event_get_fd(feed->event);
    event_free(feed->event);
    feed->event = NULL;
    close(fd);
}

static void write_some(struct feed *feed)
{
    const ssize_t written =
        write(event_get_fd(feed->event), chunk.data + feed->written, chunk.length - feed->written);
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        close_feed(feed);
        return;
    }
    feed->written += written > 0 ? (size_t)written : 0;
    if (feed->written < chunk.length)
        orte_must(event_add(feed->event, NULL) == 0 ? feed : NULL);
}

static void ask_for_more_if_taken(void)
{
    bool anyone_reads = false;
    for (uint32_t i = 0; i < feed_count; i++) {
        if (feeds[i].event && feeds[i].written < chunk.length)
            return;
        anyone_reads |= feeds[i].event != NULL;
    }
    struct orte_bytes message = orte_message();
    orte_put_number(&message, anyone_reads);
    orte_send_up(ORTE_INPUT_TAKEN, &message);
}

static void on_writable(evutil_socket_t fd, short what, void *feed)
{
    (void)fd, (void)what;
    write_some(feed);
    ask_for_more_if_taken();
}

void orte_feed_on_input(uint32_t host, struct orte_reader *message)
{
    (void)host;
    chunk.length = 0;
    orte_put(&chunk, message->at, message->left);
    for (uint32_t i = 0; i < feed_count; i++) {
        feeds[i].written = 0;
        if (feeds[i].event && chunk.length > 0)
            write_some(&feeds[i]);
        else if (feeds[i].event)
            close_feed(&feeds[i]);
    }
    ask_for_more_if_taken();
}

/* The pipes are made ahead of the ranks, because input may come before those have started. */
weft_status orte_feed_start(const struct orte_job *job, struct opal_reason *reason)
{
    if (!orte_feed_is_needed(&job->plan))
        return WEFT_OK;
    feeds = orte_new(job->local_count, sizeof *feeds);
    for (uint32_t rank = 0; feed_count < job->local_count; rank++) {
        if (!orte_job_is_here(job, rank))
            continue;
        struct feed *feed = &feeds[feed_count++];
        if (!reads_input(&job->plan, rank))
            continue;
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return opal_fail(reason, WEFT_ERR_SYSTEM, "no pipe for the input of rank %u: %s.%s",
                             rank, strerror(errno), orte_advice_on(errno));
        evutil_make_socket_nonblocking(ends[1]);
        feed->event = orte_must(event_new(orte_daemon.base, ends[1], EV_WRITE, on_writable, feed));
        feed->rank_end = ends[0];
    }
    return WEFT_OK;
}

int orte_feed_take(const struct orte_job *job, uint32_t local, uint32_t rank)
{
    if (!reads_input(&job->plan, rank))
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    return feeds ? feeds[local].rank_end : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
}
