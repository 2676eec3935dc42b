/* Asks the ranks what they are doing, and prints that so that a large job fits on a screen. */
#include <ctype.h>
#include <stdlib.h>

#include "orte/daemon/inspect.h"
#include "orte/daemon/tree.h"
#include "orte/head/findings.h"

/* Ranks whose answers differ only in numbers are printed apart if they, or the answers, are few. */
enum { FEW_RANKS = 8, FEW_ANSWERS = 3, PIDS_MAX = 8 };

static const double answer_seconds = 1, quiet_answer_seconds = 5;
static const double next_stack_seconds = 25;

static enum { IDLE, AWAITING_STATES, AWAITING_STACKS } phase;
static size_t awaited;
static struct event *timer;
static bool prints;
static void (*examiner)(void), (*after_printing)(void);

/* Printing */

static const char *text_of(const struct orte_rank_state *state)
{
    return state->text ? state->text : "outside MPI (no answer)";
}

static uint64_t digest_of(const char *text)
{
    return text ? opal_digest(text, strlen(text)) : 0;
}

/* Leaves out numbers and repeats. Of a collective's own messages, only the communicator counts. */
static uint64_t shape_of(const char *text)
{
    static const char collective[] = ", in a collective";
    char *copy = orte_format("%s", text), *rest = copy;
    uint64_t shape = 0, previous = 0, comm = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *in_collective = strstr(line, collective);
        if (in_collective && !comm)
            comm = digest_of(in_collective);
        if (in_collective || strncmp(line, "and more", strlen("and more")) == 0)
            continue;
        size_t length = 0;
        for (const char *at = line; *at; at++)
            if (!isdigit((unsigned char)*at))
                line[length++] = *at;
        const uint64_t digest = opal_digest(line, length);
        shape += digest != previous ? digest : 0;
        previous = digest;
    }
    free(copy);
    return shape + comm;
}

static void print_whereabouts(struct orte_bytes *text, const struct orte_head_job *job,
                              const uint32_t *ranks, size_t count)
{
    bool *is_used = orte_new(job->host_count, sizeof *is_used);
    size_t hosts = 0, pids = 0;
    for (size_t i = 0; i < count; i++) {
        hosts += !is_used[job->ranks[ranks[i]].host];
        is_used[job->ranks[ranks[i]].host] = true;
        pids += job->pids && job->pids[ranks[i]];
    }
    free(is_used);
    if (hosts == 1)
        orte_print(text, " on %s", orte_host_name(job->ranks[*ranks].host));
    else
        orte_print(text, " on %zu hosts", hosts);
    if (pids < count)
        return;
    orte_print(text, " (PID%s", count > 1 ? "s" : "");
    for (size_t i = 0; i < count && i < PIDS_MAX; i++)
        orte_print(text, "%s %s%s%u", i > 0 ? "," : "",
                   hosts > 1 ? orte_host_name(job->ranks[ranks[i]].host) : "", hosts > 1 ? ":" : "",
                   job->pids[ranks[i]]);
    orte_print(text, "%s)", count > PIDS_MAX ? ", ..." : "");
}

static void print_lines(struct orte_bytes *text, const char *first_indent, const char *lines)
{
    for (const char *indent = first_indent; lines && *lines; indent = "\n      ") {
        const size_t length = strcspn(lines, "\n");
        orte_print(text, "%s%.*s", indent, (int)length, lines);
        lines += length + strspn(lines + length, "\n");
    }
}

static void print_group(const struct orte_head_job *job, const uint32_t *ranks, size_t count,
                        bool is_example)
{
    struct orte_bytes text = {0};
    orte_print_ranks(&text, job->id, ranks, count);
    print_whereabouts(&text, job, ranks, count);
    print_lines(&text, ": ", text_of(&job->states[*ranks]));
    if (is_example)
        orte_print(&text, "\n      (that is rank %u; the others have other peers, tags or sizes)",
                   *ranks);
    print_lines(&text, "\n      ", job->states[*ranks].stack);
    orte_output_say("  %s\n", text.data);
    orte_bytes_free(&text);
}

struct likeness {
    uint64_t exact, shape;
    bool is_printed;
};

static bool has_many_forms(const struct likeness *all, uint32_t first, uint32_t rank_count)
{
    uint64_t answers[FEW_ANSWERS + 1];
    size_t answer_count = 0, ranks = 0;
    for (const struct likeness *each = &all[first]; each < all + rank_count; each++) {
        if (each->is_printed || each->shape != all[first].shape)
            continue;
        ranks++;
        size_t i = 0;
        while (i < answer_count && answers[i] != each->exact)
            i++;
        if (i == answer_count && answer_count <= FEW_ANSWERS)
            answers[answer_count++] = each->exact;
    }
    return ranks > FEW_RANKS && answer_count > FEW_ANSWERS;
}

static void print_states(const struct orte_head_job *job)
{
    struct likeness *all = orte_new(job->rank_count, sizeof *all);
    uint32_t *ranks = orte_new(job->rank_count, sizeof *ranks);
    for (uint32_t rank = 0; rank < job->rank_count; rank++) {
        const struct orte_rank_state *state = &job->states[rank];
        all[rank].exact = digest_of(text_of(state)) + digest_of(state->stack);
        all[rank].shape = shape_of(text_of(state)) + digest_of(state->stack);
    }
    for (uint32_t first = 0; first < job->rank_count; first++) {
        if (all[first].is_printed)
            continue;
        const bool by_shape = has_many_forms(all, first, job->rank_count);
        size_t count = 0;
        for (uint32_t rank = first; rank < job->rank_count; rank++) {
            if (all[rank].is_printed || (by_shape ? all[rank].shape != all[first].shape
                                                  : all[rank].exact != all[first].exact))
                continue;
            all[rank].is_printed = true;
            ranks[count++] = rank;
        }
        print_group(job, ranks, count, by_shape);
    }
    free(ranks);
    free(all);
}

/* Asking */

static void ask(enum orte_inquiry inquiry, double seconds)
{
    struct orte_bytes message = orte_message_to(ORTE_EVERY_HOST);
    orte_put_number(&message, inquiry);
    orte_send_down(ORTE_INQUIRE, &message);
    orte_arm(timer, awaited > 0 ? seconds : 0);
}

static void ask_for_stacks(void)
{
    phase = AWAITING_STACKS;
    awaited = 0;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *job = orte_head_job_of(link);
        for (uint32_t rank = 0; job->states && job->pids && rank < job->rank_count; rank++)
            awaited += job->pids[rank] != 0;
    }
    ask(ORTE_INQUIRE_STACKS, next_stack_seconds);
}

static void forget_states(struct orte_head_job *job)
{
    for (uint32_t rank = 0; job->states && rank < job->rank_count; rank++) {
        free(job->states[rank].text);
        free(job->states[rank].stack);
        free(job->states[rank].stall);
    }
    free(job->states);
    job->states = NULL;
}

static void on_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (examiner)
        examiner();
    examiner = NULL;
    if (prints && phase == AWAITING_STATES && orte_head_plan()->get_stack_traces) {
        ask_for_stacks();
        return;
    }
    event_del(timer);
    if (prints)
        orte_output_say("mpirun: what the ranks are doing:\n");
    opal_list_for_each (link, &orte_head_jobs) {
        if (prints && orte_head_job_of(link)->states)
            print_states(orte_head_job_of(link));
        forget_states(orte_head_job_of(link));
    }
    phase = IDLE;
    prints = false;
    if (after_printing)
        after_printing();
    after_printing = NULL;
}

static void ask_for_states(double seconds)
{
    if (!timer)
        timer = orte_timer(on_timer, NULL);
    phase = AWAITING_STATES;
    awaited = 0;
    opal_list_for_each (link, &orte_head_jobs) {
        struct orte_head_job *job = orte_head_job_of(link);
        if (job->hosts_done == job->host_count)
            continue;
        job->states = orte_new(job->rank_count, sizeof *job->states);
        /* A host that the job has outlived gives no answer. */
        for (uint32_t rank = 0; rank < job->rank_count; rank++) {
            if (job->host_is_done[job->ranks[rank].host])
                job->states[rank].text = orte_format(ORTE_HAS_EXITED);
            awaited += !job->states[rank].text;
            if (job->states[rank].text && job->pids)
                job->pids[rank] = 0;
        }
    }
    ask(ORTE_INQUIRE_STATES, seconds);
}

bool orte_inquire_quietly(void (*examine)(void))
{
    if (phase != IDLE)
        return false;
    examiner = examine;
    ask_for_states(quiet_answer_seconds);
    return true;
}

void orte_reports_inquire(void (*done)(void))
{
    if (done)
        after_printing = done;
    if (phase == IDLE)
        ask_for_states(answer_seconds);
    else if (!prints)
        orte_arm(timer, awaited > 0 ? answer_seconds : 0);
    prints = true;
}

void orte_reports_on_state(uint32_t host, struct orte_reader *message)
{
    (void)host;
    uint32_t rank;
    const struct orte_head_job *job = orte_head_take_process(message, &rank);
    const char *text = orte_take_text(message);
    if (!job || message->damaged || phase != AWAITING_STATES || !job->states ||
        job->states[rank].text)
        return;
    job->states[rank].text = orte_must(strdup(text));
    if (--awaited == 0)
        orte_arm(timer, 0);
}

void orte_inquiry_add_stall(struct orte_head_job *job, uint32_t rank, struct orte_reader *body)
{
    struct opal_stall stall;
    orte_take(body, &stall, sizeof stall);
    body->damaged |= stall.peer_count > OPAL_STALL_PEERS || stall.world_count > OPAL_STALL_WORLDS;
    stall.call[sizeof stall.call - 1] = '\0';
    if (!body->damaged && job->states && !job->states[rank].text && !job->states[rank].stall)
        job->states[rank].stall = memcpy(orte_new(1, sizeof stall), &stall, sizeof stall);
}

void orte_inquiry_add_stack(struct orte_head_job *job, uint32_t rank, struct orte_reader *body)
{
    if (phase != AWAITING_STACKS || !job->states || job->states[rank].stack)
        return;
    job->states[rank].stack = orte_must(strndup(body->at, body->left));
    awaited -= awaited > 0;
    orte_arm(timer, awaited > 0 ? next_stack_seconds : 0);
}
