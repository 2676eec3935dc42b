/* What ranks have to say to the user: notices, what they wait for, and what they sent. */
#include <stdlib.h>
#include <string.h>

#include "orte/daemon/tree.h"
#include "orte/head/head.h"

enum { TOPICS_MAX = 1024 };
static const double answer_seconds = 1;

static struct orte_words topics;
static struct orte_bytes *traffic; /* for each rank */

static char **states; /* for each rank, during an inquiry */
static uint32_t answers;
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
    const uint32_t rank = orte_take_below(message, orte_plan()->rank_count);
    if (!traffic)
        traffic = orte_new(orte_plan()->rank_count, sizeof *traffic);
    orte_print(&traffic[rank], "%s", orte_take_text(message));
}

void orte_reports_print_traffic(void)
{
    if (!traffic) {
        orte_output_say("mpirun: no rank has reported any traffic\n");
        return;
    }
    orte_output_say("mpirun: transports used, and the bytes sent over each:\n");
    for (uint32_t rank = 0; rank < orte_plan()->rank_count; rank++)
        if (traffic[rank].length > 0)
            orte_output_say("%s", traffic[rank].data);
}

static void print_state(uint32_t first, uint32_t last, const char *state)
{
    struct orte_bytes text = {0};
    if (first == last)
        orte_print(&text, "  rank %u", first);
    else
        orte_print(&text, "  ranks %u-%u", first, last);
    orte_print(&text, " on %s:", orte_host_name(orte_plan()->ranks[first].host));
    for (const char *indent = " "; *state; indent = "\n      ") {
        const size_t length = strcspn(state, "\n");
        orte_print(&text, "%s%.*s", indent, (int)length, state);
        state += length + strspn(state + length, "\n");
    }
    orte_output_say("%s\n", text.data);
    orte_bytes_free(&text);
}

static const char *state_of(uint32_t rank)
{
    return states[rank] ? states[rank] : "outside MPI, or stopped (no answer)";
}

static void on_inquiry_over(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    const struct orte_plan *plan = orte_plan();
    orte_output_say("mpirun: what the ranks are doing:\n");
    for (uint32_t first = 0, last = 0; first < plan->rank_count; first = ++last) {
        while (last + 1 < plan->rank_count &&
               plan->ranks[last + 1].host == plan->ranks[first].host &&
               strcmp(state_of(last + 1), state_of(first)) == 0)
            last++;
        print_state(first, last, state_of(first));
    }
    for (uint32_t rank = 0; rank < plan->rank_count; rank++)
        free(states[rank]);
    free(states);
    states = NULL;
    if (after_inquiry)
        after_inquiry();
    after_inquiry = NULL;
}

void orte_reports_on_state(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const uint32_t rank = orte_take_below(message, orte_plan()->rank_count);
    const char *state = orte_take_text(message);
    if (message->damaged || !states || states[rank])
        return;
    states[rank] = orte_must(strdup(state));
    if (++answers == orte_plan()->rank_count)
        orte_arm(inquiry_timer, 0);
}

void orte_reports_inquire(void (*done)(void))
{
    if (done)
        after_inquiry = done;
    if (states)
        return;
    if (!inquiry_timer)
        inquiry_timer = orte_timer(on_inquiry_over, NULL);
    states = orte_new(orte_plan()->rank_count, sizeof *states);
    answers = 0;
    orte_send_down(ORTE_INQUIRE, NULL);
    orte_arm(inquiry_timer, answer_seconds);
}
