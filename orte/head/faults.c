#include "orte/head/faults.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opal/job/news.h"
#include "orte/daemon/job.h"
#include "orte/daemon/tree.h"
#include "orte/head/dynamic.h"

/* For which reports of failed connections are gathered, to see whom they have in common. */
static const double hearing_seconds = 0.1;

/* Many ranks revoke one communicator at about the same time. */
enum { RECENT_REVOCATIONS = 64 };

struct orte_survival {
    bool *is_dead, *has_finished; /* by rank */
    uint32_t *living;             /* by host, like the next */
    bool *is_in_fence;
    uint32_t dead_count;
};

/* Of two living ranks that cannot reach each other, one has to go. */
struct broken_link {
    struct opal_list link;
    struct orte_process reporter, suspect;
    char *reason;
};

static struct orte_bytes losses; /* the news so far, without revocations */
static struct opal_news revocations[RECENT_REVOCATIONS];
static size_t revocation_count;
static struct opal_list broken_links = {&broken_links, &broken_links};
static struct event *hearing_timer;
static int first_status;
static bool has_survivors;

/* News */

static void send_news(uint32_t host, const char *lines)
{
    struct orte_bytes message = orte_message_to(host);
    orte_put_text(&message, lines);
    orte_send_down(ORTE_NEWS, &message);
}

static void announce(enum opal_news_kind kind, uint64_t world, uint32_t rank)
{
    char *line = orte_format("%c %" PRIx64 " %" PRIx32 "\n", kind, world, rank);
    if (!losses.data || !strstr(losses.data, line)) {
        if (kind != OPAL_NEWS_REVOKED)
            orte_print(&losses, "%s", line);
        send_news(ORTE_EVERY_HOST, line);
    }
    free(line);
}

void orte_faults_add_host(uint32_t host)
{
    if (losses.data)
        send_news(host, losses.data);
}

static struct opal_news read_subject(const char *subject)
{
    char *rest;
    const uint64_t world = strtoull(subject, &rest, 16);
    return (struct opal_news){.world = world, .rank = (uint32_t)strtoul(rest, NULL, 16)};
}

void orte_faults_revoke(const char *subject)
{
    const struct opal_news news = read_subject(subject);
    for (size_t i = 0; i < opal_min(revocation_count, RECENT_REVOCATIONS); i++)
        if (revocations[i].world == news.world && revocations[i].rank == news.rank)
            return;
    revocations[revocation_count++ % RECENT_REVOCATIONS] = news;
    announce(OPAL_NEWS_REVOKED, news.world, news.rank);
}

/* Jobs and their fences */

void orte_faults_add_job(struct orte_head_job *job)
{
    struct orte_survival *survival = job->survival = orte_new(1, sizeof *survival);
    survival->is_dead = orte_new(job->rank_count, sizeof(bool));
    survival->has_finished = orte_new(job->rank_count, sizeof(bool));
    survival->living = orte_new(job->host_count, sizeof(uint32_t));
    survival->is_in_fence = orte_new(job->host_count, sizeof(bool));
    for (uint32_t rank = 0; rank < job->rank_count; rank++)
        survival->living[job->ranks[rank].host]++;
    for (uint32_t host = 0; host < job->host_count; host++) {
        job->host_is_done[host] = orte_tree_is_lost(host);
        job->hosts_done += job->host_is_done[host];
    }
}

void orte_faults_end_job(const struct orte_head_job *job)
{
    has_survivors |=
        job->survival && !job->is_ending && job->survival->dead_count < job->rank_count;
}

void orte_faults_free_job(struct orte_head_job *job)
{
    if (!job->survival)
        return;
    free(job->survival->is_dead);
    free(job->survival->has_finished);
    free(job->survival->living);
    free(job->survival->is_in_fence);
    free(job->survival);
}

bool orte_faults_is_dead(const struct orte_head_job *job, uint32_t rank)
{
    return job->survival && job->survival->is_dead[rank];
}

int orte_faults_exit_status(void)
{
    return has_survivors ? 0 : first_status;
}

static void check_fence(const struct orte_head_job *job)
{
    const struct orte_survival *survival = job->survival;
    for (uint32_t host = 0; host < job->host_count; host++)
        if (survival->living[host] > 0 && !survival->is_in_fence[host])
            return;
    memset(survival->is_in_fence, 0, job->host_count * sizeof(bool));
    revocation_count = 0; /* a script's next program has the same MPI_COMM_WORLD */
    struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
    orte_put_number(&message, job->id);
    orte_send_down(ORTE_PASS, &message);
}

void orte_faults_on_arrived(uint32_t host, struct orte_reader *message)
{
    const struct orte_head_job *job = orte_head_take_job(message);
    if (!job || !job->survival || host >= job->host_count)
        return;
    job->survival->is_in_fence[host] = true;
    check_fence(job);
}

/* Deaths */

static void declare_dead(const struct orte_head_job *job, uint32_t rank)
{
    job->survival->is_dead[rank] = true;
    job->survival->dead_count++;
    job->survival->living[job->ranks[rank].host]--;
    announce(OPAL_NEWS_DIED, job->world, rank);
}

static void report(struct orte_head_job *job, int exit_status, const char *text)
{
    if (job->is_ending)
        return;
    if (job->birth.port) {
        orte_jobs_fail(job, exit_status, text);
        return;
    }
    first_status = first_status ? first_status : exit_status;
    if (!orte_head_plan()->quiet)
        orte_output_say("mpirun: %s. The other ranks go on.\n", text);
}

void orte_faults_on_gone(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const struct orte_process process =
        orte_take_process(&(struct orte_reader){message->at, message->left, false});
    uint32_t rank;
    struct orte_head_job *job = orte_head_take_process(message, &rank);
    const int exit_status = (int)orte_take_below(message, 256);
    const char *text = orte_take_text(message);
    if (message->damaged || orte_head_is_ending())
        return;
    if (exit_status == 0) {
        announce(OPAL_NEWS_LEFT, orte_head_world_of(process.job), rank);
    } else if (job && job->survival && !orte_faults_is_dead(job, rank)) {
        declare_dead(job, rank);
        report(job, exit_status, text);
        check_fence(job);
        orte_spawn_try_again();
    }
}

void orte_faults_on_finished(uint32_t host, struct orte_reader *message)
{
    (void)host;
    uint32_t rank;
    const struct orte_head_job *job = orte_head_take_process(message, &rank);
    if (job && job->survival)
        job->survival->has_finished[rank] = true;
}

static void report_lost(struct orte_head_job *job, const uint32_t *ranks, size_t count,
                        const char *cause)
{
    struct orte_bytes text = {0};
    orte_print(&text, "rank%s ", count > 1 ? "s" : "");
    orte_print_ranges(&text, ranks, count);
    if (job->id != ORTE_FIRST_JOB)
        orte_print(&text, " of job %u", job->id);
    orte_print(&text, " %s lost, because %s", count > 1 ? "are" : "is", cause);
    report(job, ORTE_EXIT_FAILURE, text.data);
    orte_bytes_free(&text);
}

/* False if the job had no rank there any more. */
static bool lose_ranks(struct orte_head_job *job, uint32_t host, const char *cause)
{
    if (host >= job->host_count || job->host_is_done[host] || job->survival->living[host] == 0)
        return false;
    uint32_t *ranks = orte_new(job->survival->living[host], sizeof *ranks);
    size_t count = 0;
    for (uint32_t rank = 0; rank < job->rank_count; rank++) {
        if (job->ranks[rank].host != host || orte_faults_is_dead(job, rank))
            continue;
        if (job->survival->has_finished[rank])
            announce(OPAL_NEWS_LEFT, job->world, rank);
        else
            declare_dead(job, ranks[count++] = rank);
    }
    job->survival->living[host] = 0;
    if (count > 0)
        report_lost(job, ranks, count, cause);
    check_fence(job);
    free(ranks);
    return count > 0;
}

void orte_faults_on_lost(uint32_t reporter, struct orte_reader *message)
{
    (void)reporter;
    const uint32_t host = orte_take_below(message, orte_daemon.hosts.count);
    char *cause = orte_format("%s", orte_take_text(message));
    if (*cause && cause[strlen(cause) - 1] == '.')
        cause[strlen(cause) - 1] = '\0';
    if (!message->damaged && host > 0 && !orte_tree_is_lost(host)) {
        orte_tree_heal(host);
        bool is_reported = orte_head_is_ending();
        opal_list_for_each (link, &orte_head_jobs) {
            if (!orte_head_is_ending())
                is_reported |= lose_ranks(orte_head_job_of(link), host, cause);
            orte_jobs_note_done(orte_head_job_of(link), host);
        }
        if (!is_reported && !orte_head_plan()->quiet)
            orte_output_say("mpirun: %s. No rank was running there.\n", cause);
        orte_input_lose_host(host);
    }
    free(cause);
}

/* Failed connections */

/* NULL unless it may still be running. */
static const struct orte_head_job *job_of_living(struct orte_process process)
{
    const struct orte_head_job *job = orte_head_find_job(process.job);
    return job && process.rank < job->rank_count && !orte_faults_is_dead(job, process.rank) &&
                   !job->host_is_done[job->ranks[process.rank].host]
               ? job
               : NULL;
}

/* Its daemon ends it, unless it has left MPI or is spared. Then `other` is ended. */
static void expel(struct orte_process victim, struct orte_process other, enum orte_mercy mercy,
                  const char *reason)
{
    const struct orte_head_job *job = job_of_living(victim);
    if (!job)
        return;
    struct orte_bytes message = orte_message_to(job->ranks[victim.rank].host);
    orte_put_process(&message, victim);
    orte_put_process(&message, other);
    orte_put_number(&message, mercy);
    orte_put_text(&message, reason);
    orte_send_down(ORTE_EXPEL, &message);
}

void orte_faults_on_spared(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const struct orte_process spared = orte_take_process(message);
    const struct orte_process other = orte_take_process(message);
    const char *reason = orte_take_text(message);
    if (!message->damaged && job_of_living(spared))
        expel(other, spared, ORTE_SPARE_NOT, reason);
}

static struct broken_link *broken_link_of(struct opal_list *link)
{
    return opal_container_of(link, struct broken_link, link);
}

static size_t count_links_of(struct orte_process process)
{
    size_t count = 0;
    opal_list_for_each (link, &broken_links)
        count += orte_process_equal(broken_link_of(link)->reporter, process) ||
                 orte_process_equal(broken_link_of(link)->suspect, process);
    return count;
}

static void free_link(struct broken_link *broken)
{
    opal_list_remove(&broken->link);
    free(broken->reason);
    free(broken);
}

static void on_hearing_over(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    opal_list_for_each (link, &broken_links) {
        struct broken_link *broken = broken_link_of(link);
        const struct orte_head_job *job = orte_head_find_job(broken->suspect.job);
        if (!job_of_living(broken->suspect) &&
            !(job && orte_faults_is_dead(job, broken->suspect.rank)))
            announce(OPAL_NEWS_LEFT, orte_head_world_of(broken->suspect.job), broken->suspect.rank);
        if (!job_of_living(broken->suspect) || !job_of_living(broken->reporter))
            free_link(broken);
    }
    /* The end with more failed connections is the likelier cause. Both ends may have reported, so
     * the order of the processes breaks a tie. The suspect is always asked first, since its host
     * may be lost without our knowing it yet. */
    opal_list_for_each (link, &broken_links) {
        struct broken_link *broken = broken_link_of(link);
        bool is_mutual = false;
        opal_list_for_each (other, &broken_links)
            is_mutual |= orte_process_equal(broken_link_of(other)->reporter, broken->suspect) &&
                         orte_process_equal(broken_link_of(other)->suspect, broken->reporter);
        const size_t own = count_links_of(broken->reporter),
                     theirs = count_links_of(broken->suspect);
        const bool is_later = broken->reporter.job != broken->suspect.job
                                  ? broken->reporter.job > broken->suspect.job
                                  : broken->reporter.rank > broken->suspect.rank;
        const bool blames_reporter = own > theirs || (own == theirs && is_mutual && is_later);
        expel(broken->suspect, broken->reporter,
              blames_reporter ? ORTE_SPARE_IF_ALIVE : ORTE_SPARE_IF_STOPPED, broken->reason);
    }
    opal_list_for_each (link, &broken_links)
        free_link(broken_link_of(link));
}

void orte_faults_suspect(struct orte_process reporter, const char *subject, bool has_left,
                         const char *reason)
{
    const struct opal_news suspect = read_subject(subject);
    const uint32_t id = orte_head_job_with_world(suspect.world);
    const struct orte_head_job *job = orte_head_find_job(id);
    /* Of another mpirun's process we can learn no more than this. */
    if (has_left || id == 0 || (job && suspect.rank >= job->rank_count)) {
        announce(has_left ? OPAL_NEWS_LEFT : OPAL_NEWS_DIED, suspect.world, suspect.rank);
        return;
    }
    struct broken_link *broken = orte_new(1, sizeof *broken);
    *broken = (struct broken_link){
        .reporter = reporter, .suspect = {id, suspect.rank}, .reason = orte_format("%s", reason)};
    opal_list_append(&broken_links, &broken->link);
    if (!hearing_timer)
        hearing_timer = orte_timer(on_hearing_over, NULL);
    if (!evtimer_pending(hearing_timer, NULL))
        orte_arm(hearing_timer, hearing_seconds);
}
