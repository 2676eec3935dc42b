#include <ctype.h>
#include <stdlib.h>

#include "orte/head/findings.h"

enum { RANGES_MAX = 12, REMARKS_MAX = 12 };

/* For ranks that fail together, in a job that survives. Other remarks wait for the job's end. */
static const double gather_seconds = 1;

struct remark {
    struct opal_list link;
    uint32_t job;
    char *text;   /* a headline, and further lines */
    char *detail; /* of the first rank; it may differ between them */
    bool details_differ;
    struct orte_bytes ranks; /* ascending */
};

static struct opal_list remarks = {&remarks, &remarks};
static struct event *timer;

void orte_print_ranks(struct orte_bytes *text, uint32_t job, const uint32_t *ranks, size_t count)
{
    size_t shown = 0;
    for (size_t ranges = 0; shown < count; shown++)
        if ((shown == 0 || ranks[shown] != ranks[shown - 1] + 1) && ++ranges > RANGES_MAX)
            break;
    orte_print(text, "rank%s ", count > 1 ? "s" : "");
    orte_print_ranges(text, ranks, shown);
    if (shown < count)
        orte_print(text, " and %zu more", count - shown);
    if (job != ORTE_FIRST_JOB)
        orte_print(text, " of job %u", job);
}

static void print_remark(struct remark *remark)
{
    const uint32_t *ranks = (const uint32_t *)(const void *)remark->ranks.data;
    struct orte_bytes text = {0};
    char *lines = remark->text;
    orte_print_ranks(&text, remark->job, ranks, remark->ranks.length / sizeof *ranks);
    *text.data = (char)toupper(*text.data);
    orte_print(&text, " %s%s", strsep(&lines, "\n"), remark->detail);
    if (remark->details_differ)
        orte_print(&text, " on rank %u", *ranks);
    orte_print(&text, ":\n");
    for (const char *line; (line = strsep(&lines, "\n")) && *line;)
        orte_print(&text, "  %s\n", line);
    orte_output_say("%s", text.data);
    orte_bytes_free(&text);
}

void orte_remarks_print(void)
{
    size_t count = 0, unprinted = 0;
    for (struct opal_list *link; (link = opal_list_pop(&remarks));) {
        struct remark *remark = opal_container_of(link, struct remark, link);
        if (++count <= REMARKS_MAX)
            print_remark(remark);
        else
            unprinted += remark->ranks.length / sizeof(uint32_t);
        free(remark->text);
        free(remark->detail);
        orte_bytes_free(&remark->ranks);
        free(remark);
    }
    if (unprinted > 0)
        orte_output_say("%zu more such reports are left out.\n", unprinted);
}

static void on_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    if (!orte_head_is_ending())
        orte_remarks_print();
}

static struct remark *remark_for(uint32_t job, const char *text)
{
    opal_list_for_each (link, &remarks) {
        struct remark *remark = opal_container_of(link, struct remark, link);
        if (remark->job == job && strcmp(remark->text, text) == 0)
            return remark;
    }
    struct remark *remark = orte_new(1, sizeof *remark);
    *remark = (struct remark){.job = job, .text = orte_format("%s", text)};
    opal_list_append(&remarks, &remark->link);
    return remark;
}

/* Gives whether it is the first now. */
static bool add_rank(struct orte_bytes *list, uint32_t rank)
{
    size_t count = list->length / sizeof rank, at = count;
    uint32_t *ranks = (uint32_t *)(void *)list->data;
    while (at > 0 && ranks[at - 1] > rank)
        at--;
    if (at > 0 && ranks[at - 1] == rank)
        return false;
    orte_put_number(list, rank);
    ranks = (uint32_t *)(void *)list->data;
    memmove(&ranks[at + 1], &ranks[at], (count - at) * sizeof rank);
    ranks[at] = rank;
    return at == 0;
}

void orte_remarks_add(struct orte_head_job *job, uint32_t rank, struct orte_reader *body)
{
    char *detail = orte_must(strndup(body->at, body->left)), *text = detail;
    strsep(&text, "\n");
    struct remark *remark = remark_for(job->id, text ? text : "");
    remark->details_differ |= remark->detail && strcmp(remark->detail, detail) != 0;
    if (add_rank(&remark->ranks, rank)) {
        free(remark->detail);
        remark->detail = detail;
    } else {
        free(detail);
    }
    if (!timer)
        timer = orte_timer(on_timer, NULL);
    orte_arm(timer, gather_seconds);
}
