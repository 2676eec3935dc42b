/* Starts the job that a rank asks for with PMIx_Spawn, on hosts that have a daemon. Its ranks go
 * round the hosts named, take no slots and are not bound. */
#include <stdlib.h>
#include <string.h>

#include "orte/daemon/job.h"
#include "orte/daemon/tree.h"
#include "orte/head/head.h"

/* PMIx numbers the ranks of a host with 16 bits. */
enum { RANKS_PER_HOST_MAX = UINT16_MAX };

static void answer(uint32_t host, uint32_t request, uint32_t job)
{
    struct orte_bytes message = orte_message_to(host);
    orte_put_number(&message, request);
    orte_put_number(&message, job);
    orte_send_down(ORTE_SPAWNED, &message);
}

/* Takes the next name of a list like "a,b", and starts again after the last. */
static bool next_host(const char *list, const char **at, uint32_t *host, struct opal_reason *reason)
{
    const char *name = *at;
    const size_t length = strcspn(name, ",");
    *at = name[length] ? name + length + 1 : list;
    for (*host = 0; *host < orte_daemon.hosts.count; ++*host)
        if (strlen(orte_host_name(*host)) == length &&
            memcmp(orte_host_name(*host), name, length) == 0)
            return true;
    opal_fail(reason, WEFT_ERR_NOT_FOUND, "\"%.*s\" is none of the job's hosts", (int)length, name);
    return false;
}

static bool place(struct orte_plan *plan, uint32_t app, const char *hosts,
                  struct opal_reason *reason)
{
    const uint32_t count = plan->apps[app].rank_count;
    bool fits = count > 0 && count <= (uint64_t)RANKS_PER_HOST_MAX * plan->host_count;
    if (fits)
        plan->ranks =
            orte_must(reallocarray(plan->ranks, plan->rank_count + count, sizeof *plan->ranks));
    const char *at = hosts;
    for (uint32_t i = 0, host; i < count && fits; i++) {
        if (!next_host(hosts, &at, &host, reason))
            return false;
        plan->ranks[plan->rank_count++] = (struct orte_rank){.host = host, .app = app};
        fits = ++plan->hosts[host].rank_count <= RANKS_PER_HOST_MAX;
    }
    if (!fits)
        opal_fail(reason, WEFT_ERR_INVALID, "a program needs from 1 to %d ranks on a host",
                  RANKS_PER_HOST_MAX);
    return fits;
}

/* It has the variables of mpirun's first program, under its own. */
static void take_app(struct orte_reader *message, const struct orte_app *first,
                     struct orte_app *app, struct orte_words *env)
{
    const char *wdir = orte_take_optional_text(message);
    char **argv = orte_take_texts(message);
    char **own = orte_take_texts(message);
    for (char **entry = first->env; *entry; entry++)
        orte_words_add(env, orte_must(strdup(*entry)));
    for (char **entry = own; *entry; entry++)
        orte_words_add(env, orte_must(strdup(*entry)));
    free(own);
    app->argv = argv;
    app->env = env->words ? env->words : first->env;
    app->wdir = wdir ? wdir : first->wdir;
    app->path = first->path;
    message->damaged |= !argv[0];
}

void orte_spawn_on_request(uint32_t host, struct orte_reader *message)
{
    const uint32_t request = orte_take_number(message);
    const struct orte_process parent = orte_take_process(message);
    const struct orte_plan *first = orte_head_plan();
    struct orte_plan plan = *first;
    plan.hosts = orte_new(plan.host_count, sizeof *plan.hosts);
    plan.app_count = orte_take_count(message, 5 * sizeof(uint32_t));
    plan.apps = orte_new(plan.app_count, sizeof *plan.apps);
    plan.ranks = NULL;
    plan.rank_count = 0;
    plan.stdin_rank = ORTE_STDIN_NONE;
    struct orte_words *envs = orte_new(plan.app_count, sizeof *envs);

    struct opal_reason reason = {"it names no program"};
    bool is_placed = plan.app_count > 0;
    for (uint32_t i = 0; i < plan.app_count; i++) {
        plan.apps[i].rank_count = orte_take_number(message);
        const char *hosts = orte_take_optional_text(message);
        take_app(message, first->apps, &plan.apps[i], &envs[i]);
        is_placed = is_placed && place(&plan, i, hosts ? hosts : orte_host_name(host), &reason);
    }
    if (is_placed && !message->damaged && !orte_head_is_ending()) {
        struct orte_head_job *job = orte_head_launch_job(&plan, parent);
        job->requester_host = host;
        job->request = request;
    } else {
        if (!is_placed)
            orte_output_say("mpirun: %s cannot spawn a job: %s\n",
                            orte_label(parent.job, parent.rank).text, reason.text);
        answer(host, request, 0);
        free(plan.ranks);
    }
    for (uint32_t i = 0; i < plan.app_count; i++) {
        free(plan.apps[i].argv);
        orte_words_free(&envs[i]);
    }
    free(envs);
    free(plan.apps);
    free(plan.hosts);
}

/* The requester may tell any other rank of the new job, whose daemon must know of it by then. */
void orte_spawn_on_started(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_head_job *job = orte_head_take_job(message);
    if (job && ++job->hosts_started == orte_daemon.hosts.count)
        answer(job->requester_host, job->request, job->id);
}
