/* Forwards mpirun's standard input a chunk at a time, each once the last has been taken. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "orte/daemon/streams.h"
#include "orte/daemon/tree.h"
#include "orte/head/head.h"

/* Nothing tells a running program that it has been brought to the foreground. */
static const double background_poll_seconds = 0.25;

static struct event *readable; /* NULL for a file, which cannot be waited for, and need not be */
static struct event *retry;
static uint32_t addressee, awaited;
static bool *is_awaited; /* by host */
static bool is_forwarding, anyone_reads;

static bool is_in_background(void)
{
    const pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void wait_for_input(void)
{
    if (readable)
        orte_must(event_add(readable, NULL) == 0 ? readable : NULL);
    else
        orte_arm(retry, 0);
}

static void on_retry_or_input(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)unused;
    if (is_in_background()) {
        orte_arm(retry, background_poll_seconds);
        return;
    }
    if (readable && what == EV_TIMEOUT) {
        wait_for_input();
        return;
    }
    static char chunk[ORTE_CHUNK];
    const ssize_t got = read(STDIN_FILENO, chunk, sizeof chunk);
    if (got < 0 && (errno == EAGAIN || errno == EINTR || is_in_background())) {
        wait_for_input();
        return;
    }
    /* nohup leaves an input that cannot be read, and means an empty one. */
    if (got < 0 && errno != EBADF && !isatty(STDIN_FILENO)) {
        orte_head_fail(ORTE_EXIT_FAILURE, "cannot read standard input: %s", strerror(errno));
        return;
    }
    struct orte_bytes message = orte_message_to(addressee);
    orte_put(&message, chunk, got > 0 ? (size_t)got : 0);
    orte_send_down(ORTE_INPUT, &message);
    for (uint32_t host = 0; host < orte_head_plan()->host_count; host++) {
        is_awaited[host] =
            (addressee == ORTE_EVERY_HOST || addressee == host) && !orte_tree_is_lost(host);
        awaited += is_awaited[host];
    }
    anyone_reads = false;
}

static void note_taken(uint32_t host, bool reads)
{
    /* Hosts that spawned jobs have added hear what goes to all, too. */
    if (!is_forwarding || host >= orte_head_plan()->host_count || !is_awaited[host])
        return;
    is_awaited[host] = false;
    anyone_reads |= reads;
    if (--awaited == 0 && anyone_reads)
        wait_for_input();
}

void orte_input_on_taken(uint32_t host, struct orte_reader *message)
{
    note_taken(host, orte_take_number(message) != 0);
}

void orte_input_lose_host(uint32_t host)
{
    note_taken(host, false);
}

/* libevent would complain aloud of a descriptor that epoll refuses. */
static bool can_be_waited_for(void)
{
    const int probe = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN};
    const bool refused =
        epoll_ctl(probe, EPOLL_CTL_ADD, STDIN_FILENO, &event) != 0 && errno == EPERM;
    close(probe);
    return !refused;
}

void orte_input_start(void)
{
    if (!orte_feed_is_needed(orte_head_plan()))
        return;
    const int64_t rank = orte_head_plan()->stdin_rank;
    addressee = rank == ORTE_STDIN_ALL ? ORTE_EVERY_HOST : orte_head_plan()->ranks[rank].host;
    is_awaited = orte_new(orte_head_plan()->host_count, sizeof *is_awaited);
    retry = orte_timer(on_retry_or_input, NULL);
    if (can_be_waited_for())
        readable =
            orte_must(event_new(orte_daemon.base, STDIN_FILENO, EV_READ, on_retry_or_input, NULL));
    is_forwarding = true;
    wait_for_input();
}

void orte_input_stop(void)
{
    is_forwarding = false;
    if (readable)
        event_del(readable);
    if (retry)
        event_del(retry);
}
