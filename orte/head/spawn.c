/* Requests are taken one at a time, since each may have to wait: for daemons on further hosts, or
 * for the slots of children that are just ending. */
#include <stdlib.h>
#include <string.h>

#include "opal/clock.h"
#include "orte/head/dynamic.h"
#include "orte/map/arena.h"

static const double patience_seconds = 5;

/* The first words of a request. Each program's follow, as NAME=VALUE, from "command" on. */
enum { PORT, PARENT_WORLD, DIRECTORY, FIRST_PROGRAM };

struct request {
    struct opal_list link;
    struct orte_requester requester;
    struct orte_words words;
    uint64_t patience_ends; /* 0 until it has had to wait for slots */
};

static struct opal_list queue = {&queue, &queue};
static struct event *timer;
static bool is_starting_daemons;

static const char *value_of(const char *word, const char *name)
{
    const size_t length = strlen(name);
    return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

static const char *absolute(const char *path, const char *directory)
{
    return *path == '/' ? path : orte_text("%s/%s", directory, path);
}

/* Takes the words of one program, which has the variables of mpirun's first under its own. */
static char *const *read_program(char *const *words, const char *directory, struct orte_app *app,
                                 struct orte_wishes *wishes)
{
    const struct orte_app *first = orte_head_plan()->apps;
    struct orte_strings argv = {0}, env = {0};
    for (char **entry = first->env; *entry; entry++)
        orte_strings_add(&env, *entry);
    *app = (struct orte_app){.wdir = directory, .path = first->path};
    for (const char *value; *words && !(argv.count > 0 && value_of(*words, "command")); words++) {
        if ((value = value_of(*words, "command")) || (value = value_of(*words, "argument"))) {
            orte_strings_add(&argv, (char *)value);
        } else if ((value = value_of(*words, "env"))) {
            for (char *rest = orte_text("%s", value), *line; (line = strsep(&rest, "\r\n"));)
                if (*line && *line != '=')
                    orte_strings_add(&env, line);
        } else if ((value = value_of(*words, "wdir"))) {
            app->wdir = absolute(value, directory);
            app->wdir_given = true;
        } else if ((value = value_of(*words, "path"))) {
            app->path = value;
        } else if ((value = value_of(*words, "maxprocs"))) {
            wishes->maxprocs = (uint32_t)strtoul(value, NULL, 10);
        } else if ((value = value_of(*words, "host"))) {
            wishes->host = wishes->host ? orte_text("%s,%s", wishes->host, value) : value;
        } else if ((value = value_of(*words, "hostfile"))) {
            wishes->hostfile = absolute(value, directory);
        } else if ((value = value_of(*words, "map_by"))) {
            wishes->map_by = value;
        } else if ((value = value_of(*words, "soft"))) {
            wishes->soft = value;
        }
    }
    app->argv = orte_strings_list(&argv);
    app->env = orte_strings_list(&env);
    return words;
}

static void launch(const struct request *request, const struct orte_plan *plan)
{
    struct orte_head_job *job = orte_head_launch_job(plan, request->requester.process);
    struct orte_bytes counts = {0};
    for (uint32_t i = 0; i < plan->app_count; i++)
        orte_print(&counts, "%u ", plan->apps[i].rank_count);
    job->birth =
        (struct orte_birth){.requester = request->requester,
                            .parent_world = strtoull(request->words.words[PARENT_WORLD], NULL, 16),
                            .port = orte_format("%s", request->words.words[PORT]),
                            .counts = counts.data};
}

static void on_daemons_started(const char *failure);

/* As orte_place. */
static weft_status try_to_launch(const struct request *request, struct opal_reason *reason)
{
    const struct orte_head_job *parent = orte_head_find_job(request->requester.process.job);
    if (orte_head_is_ending() || !parent || !orte_head_job_runs(parent))
        return opal_fail(reason, WEFT_ERR_CANCELED, "the job is ending");
    if (request->words.count <= FIRST_PROGRAM)
        return opal_fail(reason, WEFT_ERR_INVALID, "the request names no program");
    char *const *words = request->words.words;
    size_t most_programs = 1;
    for (size_t i = FIRST_PROGRAM; i < request->words.count; i++)
        most_programs += value_of(words[i], "command") != NULL;
    struct orte_plan plan = *orte_head_plan();
    struct orte_wishes *wishes = orte_alloc(most_programs, sizeof *wishes);
    plan.apps = orte_alloc(most_programs, sizeof *plan.apps);
    plan.app_count = 0;
    plan.stdin_rank = ORTE_STDIN_NONE;
    plan.debugger = NULL;
    for (char *const *rest = words + FIRST_PROGRAM; *rest; plan.app_count++) {
        rest = read_program(rest, words[DIRECTORY], &plan.apps[plan.app_count],
                            &wishes[plan.app_count]);
        if (!plan.apps[plan.app_count].argv[0] || wishes[plan.app_count].maxprocs == 0)
            return opal_fail(reason, WEFT_ERR_INVALID, "the request names no program");
    }
    const weft_status status = orte_place(&plan, wishes, on_daemons_started, reason);
    if (status == WEFT_OK)
        launch(request, &plan);
    return status;
}

static void finish(struct request *request, const char *failure)
{
    if (failure)
        orte_answer(request->requester, false, failure);
    orte_place_forget_unused();
    opal_list_remove(&request->link);
    orte_words_free(&request->words);
    free(request);
}

/* Children hold their slots for a moment after their parents are through with them. */
static bool waits_for_slots(struct request *request)
{
    bool has_hope = false;
    opal_list_for_each (link, &orte_head_jobs) {
        const struct orte_head_job *job = orte_head_job_of(link);
        has_hope |= job->id != ORTE_FIRST_JOB && job->id != request->requester.process.job &&
                    job->hosts_done < job->host_count;
    }
    const uint64_t now = opal_now_ns();
    if (!request->patience_ends)
        request->patience_ends = now + (uint64_t)(patience_seconds * 1e9);
    if (!has_hope || now >= request->patience_ends)
        return false;
    orte_arm(timer, (double)(request->patience_ends - now) / 1e9);
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    while (!is_starting_daemons && !opal_list_is_empty(&queue)) {
        struct request *request = opal_container_of(queue.next, struct request, link);
        struct opal_reason reason;
        const void *mark = orte_arena_mark();
        const weft_status status = try_to_launch(request, &reason);
        orte_arena_release_to(mark);
        is_starting_daemons = status == WEFT_IN_PROGRESS;
        if (is_starting_daemons || (status == WEFT_ERR_LIMIT && waits_for_slots(request)))
            return;
        finish(request, status == WEFT_OK ? NULL : reason.text);
    }
}

static void on_daemons_started(const char *failure)
{
    is_starting_daemons = false;
    if (failure)
        finish(opal_container_of(queue.next, struct request, link),
               *failure ? failure : "no launcher for other hosts can be loaded");
    orte_spawn_try_again();
}

void orte_spawn_try_again(void)
{
    if (!opal_list_is_empty(&queue))
        orte_arm(timer, 0);
}

void orte_spawn_ask(struct orte_requester requester, char *const *words)
{
    struct request *request = orte_new(1, sizeof *request);
    request->requester = requester;
    for (; *words; words++)
        orte_words_add(&request->words, orte_format("%s", *words));
    opal_list_append(&queue, &request->link);
    if (!timer)
        timer = orte_timer(on_timer, NULL);
    orte_spawn_try_again();
}
