#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/job/request.h"
#include "opal/system.h"
#include "orte/head/dynamic.h"

static int owner_fd = -1;
static struct event *readable;
static struct orte_bytes received;
static bool shares_end;

void orte_owner_open(void)
{
    /* The program's other descriptors are none of the children's business. */
#ifdef SYS_close_range
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
    owner_fd = STDIN_FILENO;
}

static void on_readable(evutil_socket_t fd, short what, void *unused)
{
    (void)what, (void)unused;
    static char chunk[ORTE_CHUNK];
    const ssize_t got = read(fd, chunk, sizeof chunk);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        event_del(readable);
        orte_head_kill_all();
        return;
    }
    orte_put(&received, chunk, got > 0 ? (size_t)got : 0);
    for (struct opal_request_head head; received.length >= sizeof head;) {
        memcpy(&head, received.data, sizeof head);
        if (received.length - sizeof head < head.length)
            return;
        const struct orte_requester owner = {ORTE_EVERY_HOST, head.number, {ORTE_FIRST_JOB, 0}};
        orte_requests_take(owner, received.data + sizeof head, head.length);
        orte_drop_front(&received, sizeof head + head.length);
    }
}

void orte_owner_start(void)
{
    readable = orte_watch(owner_fd, EV_READ, on_readable, NULL);
}

/* A thread of the owner's does nothing but read these. */
void orte_owner_answer(uint32_t number, const struct orte_bytes *answer)
{
    struct orte_bytes framed = {0};
    orte_put(&framed, &(struct opal_request_head){number, (uint32_t)answer->length},
             sizeof(struct opal_request_head));
    orte_put(&framed, answer->data, answer->length);
    opal_write_all(owner_fd, framed.data, framed.length);
    orte_bytes_free(&framed);
}

void orte_owner_note_end(void)
{
    if (owner_fd < 0)
        return;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *job = orte_head_job_of(link);
        shares_end |= job->parent == ORTE_FIRST_JOB && !job->birth.port && orte_head_job_runs(job);
    }
    orte_jobs_note_done(orte_head_find_job(ORTE_FIRST_JOB), 0);
}

void orte_owner_close(int exit_status)
{
    if (!shares_end)
        return;
    struct orte_bytes answer = {0};
    orte_print(&answer, "%c%d", OPAL_DENIED, exit_status);
    orte_owner_answer(0, &answer);
    orte_bytes_free(&answer);
}
