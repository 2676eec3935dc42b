/* What ranks have to say to the user: notices, what they wait for, and what they sent. */
#include <stdlib.h>
#include <string.h>

#include "orte/daemon/tree.h"
#include "orte/head/head.h"

enum { TOPICS_MAX = 1024 };
static const double answer_seconds = 1;

static struct orte_words topics;

static bool is_inquiring;
static size_t awaited_answers;
static struct event *inquiry_timer;
static void (*after_inquiry)(void);

void orte_reports_on_notice(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const char *topic = orte_take_text(message);
    const char *line = orte_take_text(message);
    for (size_t i = 0; i < topics.count; i++)
        if (strcmp(topics.words[i], topic) == 0)
            return;
    if (*topic && topics.count < TOPICS_MAX)
        orte_words_add(&topics, orte_must(strdup(topic)));
    orte_output_say("%s", line);
}

void orte_reports_on_traffic(uint32_t host, struct orte_reader *message)
{
    (void)host;
    uint32_t rank;
    struct orte_head_job *job = orte_head_take_process(message, &rank);
    if (!job)
        return;
    if (!job->traffic)
        job->traffic = orte_new(job->rank_count, sizeof *job->traffic);
    orte_print(&job->traffic[rank], "%s", orte_take_text(message));
}

void orte_reports_on_abi(uint32_t host, struct orte_reader *message)
{
    (void)host;
    uint32_t rank;
    struct orte_head_job *job = orte_head_take_process(message, &rank);
    if (!job)
        return;
    if (!job->abis)
        job->abis = orte_new(job->rank_count, sizeof *job->abis);
    free(job->abis[rank]);
    job->abis[rank] = orte_must(strdup(orte_take_text(message)));
}

/* One line for each ABI. */
static void print_abis(struct orte_head_job *job)
{
    uint32_t *ranks = orte_new(job->rank_count, sizeof *ranks);
    for (uint32_t first = 0; first < job->rank_count; first++) {
        if (!job->abis[first])
            continue;
        struct orte_bytes text = {0};
        size_t count = 0;
        for (uint32_t rank = first; rank < job->rank_count; rank++)
            if (job->abis[rank] && strcmp(job->abis[rank], job->abis[first]) == 0)
                ranks[count++] = rank;
        orte_print(&text, "mpirun: ABI of rank%s ", count > 1 ? "s" : "");
        orte_print_ranges(&text, ranks, count);
        if (job->id != ORTE_FIRST_JOB)
            orte_print(&text, " of job %u", job->id);
        orte_output_say("%s: %s\n", text.data, job->abis[first]);
        orte_bytes_free(&text);
        for (size_t i = 0; i < count; i++) {
            free(job->abis[ranks[i]]);
            job->abis[ranks[i]] = NULL;
        }
    }
    free(ranks);
}

void orte_reports_print_traffic(void)
{
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->abis)
            print_abis(orte_head_job_of(link));
    bool has_traffic = false;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *job = orte_head_job_of(link);
        if (job->traffic && !has_traffic)
            orte_output_say("mpirun: transports used, and the bytes sent over each:\n");
        has_traffic |= job->traffic != NULL;
        for (uint32_t rank = 0; job->traffic && rank < job->rank_count; rank++)
            if (job->traffic[rank].length > 0)
                orte_output_say("%s", job->traffic[rank].data);
    }
    if (!has_traffic)
        orte_output_say("mpirun: no rank has reported any traffic\n");
}

static void print_state(const struct orte_head_job *job, uint32_t first, uint32_t last,
                        const char *state)
{
    struct orte_bytes text = {0};
    if (first == last)
        orte_print(&text, "  rank %u", first);
    else
        orte_print(&text, "  ranks %u-%u", first, last);
    if (job->id != ORTE_FIRST_JOB)
        orte_print(&text, " of job %u", job->id);
    orte_print(&text, " on %s:", orte_host_name(job->ranks[first].host));
    for (const char *indent = " "; *state; indent = "\n      ") {
        const size_t length = strcspn(state, "\n");
        orte_print(&text, "%s%.*s", indent, (int)length, state);
        state += length + strspn(state + length, "\n");
    }
    orte_output_say("%s\n", text.data);
    orte_bytes_free(&text);
}

static const char *state_of(const struct orte_head_job *job, uint32_t rank)
{
    return job->states[rank] ? job->states[rank] : "outside MPI, or stopped (no answer)";
}

/* Neighbouring ranks of a host that say the same share a line. */
static void print_states(struct orte_head_job *job)
{
    for (uint32_t first = 0, last = 0; first < job->rank_count; first = ++last) {
        while (last + 1 < job->rank_count && job->ranks[last + 1].host == job->ranks[first].host &&
               strcmp(state_of(job, last + 1), state_of(job, first)) == 0)
            last++;
        print_state(job, first, last, state_of(job, first));
    }
    for (uint32_t rank = 0; rank < job->rank_count; rank++)
        free(job->states[rank]);
    free(job->states);
    job->states = NULL;
}

static void on_inquiry_over(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    orte_output_say("mpirun: what the ranks are doing:\n");
    opal_list_for_each (link, &orte_head_jobs)
        if (orte_head_job_of(link)->states)
            print_states(orte_head_job_of(link));
    is_inquiring = false;
    if (after_inquiry)
        after_inquiry();
    after_inquiry = NULL;
}

void orte_reports_on_state(uint32_t host, struct orte_reader *message)
{
    (void)host;
    uint32_t rank;
    const struct orte_head_job *job = orte_head_take_process(message, &rank);
    const char *state = orte_take_text(message);
    if (!job || message->damaged || !job->states || job->states[rank])
        return;
    job->states[rank] = orte_must(strdup(state));
    if (--awaited_answers == 0)
        orte_arm(inquiry_timer, 0);
}

void orte_reports_inquire(void (*done)(void))
{
    if (done)
        after_inquiry = done;
    if (is_inquiring)
        return;
    if (!inquiry_timer)
        inquiry_timer = orte_timer(on_inquiry_over, NULL);
    is_inquiring = true;
    awaited_answers = 0;
    opal_list_for_each (link, &orte_head_jobs) {
        struct orte_head_job *job = orte_head_job_of(link);
        job->states = orte_new(job->rank_count, sizeof *job->states);
        awaited_answers += job->rank_count;
    }
    orte_send_down(ORTE_INQUIRE, NULL);
    orte_arm(inquiry_timer, answer_seconds);
}
