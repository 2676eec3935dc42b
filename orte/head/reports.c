/* What ranks have to say to the user: notices, findings, and what they sent. */
#include <stdlib.h>
#include <string.h>

#include "orte/daemon/tree.h"
#include "orte/profile/profile.h"

enum { TOPICS_MAX = 1024 };

static struct orte_words topics;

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

void orte_reports_on_finding(uint32_t host, struct orte_reader *message)
{
    (void)host;
    static orte_finding_handler *const handlers[OPAL_FINDINGS] = {
        [OPAL_FINDING_IDLE] = orte_deadlock_note_idle,
        [OPAL_FINDING_STALL] = orte_inquiry_add_stall,
        [OPAL_FINDING_REMARK] = orte_remarks_add,
        [OPAL_FINDING_PROFILE] = orte_profile_add,
        [OPAL_FINDING_TRAFFIC] = orte_profile_add_traffic,
        [OPAL_FINDING_STACK] = orte_inquiry_add_stack,
        [OPAL_FINDING_PIDS] = orte_debugger_add_pids};
    uint32_t rank;
    struct orte_head_job *job = orte_head_take_process(message, &rank);
    const uint32_t kind = orte_take_below(message, OPAL_FINDINGS);
    if (job && !message->damaged)
        handlers[kind](job, rank, message);
}
