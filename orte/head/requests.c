#include <stdlib.h>
#include <string.h>

#include "opal/job/request.h"
#include "orte/daemon/tree.h"
#include "orte/head/dynamic.h"
#include "orte/head/faults.h"

struct name {
    struct opal_list link;
    uint32_t job;
    char *service, *port;
};

struct request {
    struct orte_requester requester;
    struct orte_head_job *job;
    char **words; /* after the verb; at least two */
};

static struct opal_list names = {&names, &names};

void orte_answer(struct orte_requester requester, bool is_granted, const char *text)
{
    struct orte_bytes answer = {0};
    const bool is_owner = requester.host == ORTE_EVERY_HOST;
    if (!is_owner) {
        answer = orte_message_to(requester.host);
        orte_put_number(&answer, requester.number);
    }
    orte_print(&answer, "%c%s", is_granted ? OPAL_GRANTED : OPAL_DENIED, text);
    if (is_owner)
        orte_owner_answer(requester.number, &answer);
    else
        orte_send_down(ORTE_REPLY, &answer);
    orte_bytes_free(&answer);
}

/* Names */

static struct name *find_name(const char *service)
{
    opal_list_for_each (link, &names) {
        struct name *name = opal_container_of(link, struct name, link);
        if (strcmp(name->service, service) == 0)
            return name;
    }
    return NULL;
}

static void forget_name(struct name *name)
{
    opal_list_remove(&name->link);
    free(name->service);
    free(name->port);
    free(name);
}

void orte_requests_forget_names(uint32_t job)
{
    opal_list_for_each (link, &names)
        if (opal_container_of(link, struct name, link)->job == job)
            forget_name(opal_container_of(link, struct name, link));
}

static void publish(const struct request *request)
{
    const bool is_new = !find_name(request->words[0]);
    if (is_new) {
        struct name *name = orte_new(1, sizeof *name);
        *name = (struct name){.job = request->job->id,
                              .service = orte_format("%s", request->words[0]),
                              .port = orte_format("%s", request->words[1])};
        opal_list_append(&names, &name->link);
    }
    orte_answer(request->requester, is_new, "");
}

static void unpublish(const struct request *request)
{
    struct name *name = find_name(request->words[0]);
    const bool is_found = name && strcmp(name->port, request->words[1]) == 0;
    if (is_found)
        forget_name(name);
    orte_answer(request->requester, is_found, "");
}

static void look_up(const struct request *request)
{
    const struct name *name = find_name(request->words[0]);
    orte_answer(request->requester, name, name ? name->port : "");
}

/* Jobs */

static void spawn(const struct request *request)
{
    orte_spawn_ask(request->requester, request->words);
}

static void give_parent(const struct request *request)
{
    const char *port = request->job->birth.port;
    orte_answer(request->requester, port, port ? port : "");
}

static void note_connected(const struct request *request)
{
    orte_jobs_answer_parent(request->job, NULL);
    orte_answer(request->requester, true, "");
}

/* Either side may say so first, and be killed the moment that it has the answer. */
static void disconnect(const struct request *request)
{
    const uint64_t world = strtoull(request->words[0], NULL, 16);
    if (request->job->birth.parent_world == world)
        request->job->parent = 0;
    opal_list_for_each (link, &orte_head_jobs) {
        struct orte_head_job *child = orte_head_job_of(link);
        if (child->parent == request->job->id && child->world == world)
            child->parent = 0;
    }
    orte_answer(request->requester, true, "");
}

static void leave(const struct request *request)
{
    if (request->requester.host == ORTE_EVERY_HOST)
        orte_jobs_note_done(request->job, 0);
    orte_answer(request->requester, true, "");
}

/* Faults */

static void suspect(const struct request *request)
{
    orte_faults_suspect(request->requester.process, request->words[0], false, request->words[1]);
    orte_answer(request->requester, true, "");
}

static void miss(const struct request *request)
{
    orte_faults_suspect(request->requester.process, request->words[0], true, request->words[1]);
    orte_answer(request->requester, true, "");
}

static void pass_revocation_on(const struct request *request)
{
    orte_faults_revoke(request->words[0]);
    orte_answer(request->requester, true, "");
}

/* The children of a spawn that has failed. */
static void abandon(const struct request *request)
{
    struct orte_head_job *child =
        orte_head_find_job(orte_head_job_with_world(strtoull(request->words[0], NULL, 16)));
    if (child && child->parent == request->job->id && orte_head_job_runs(child))
        orte_jobs_end(child);
    orte_answer(request->requester, true, "");
}

void orte_requests_take(struct orte_requester requester, const char *words, size_t length)
{
    static const struct {
        const char *verb;
        void (*run)(const struct request *request);
    } verbs[] = {{"spawn", spawn},
                 {"parent", give_parent},
                 {"connected", note_connected},
                 {"disconnect", disconnect},
                 {"leave", leave},
                 {"publish", publish},
                 {"unpublish", unpublish},
                 {"lookup", look_up},
                 {"suspect", suspect},
                 {"miss", miss},
                 {"revoke", pass_revocation_on},
                 {"abandon", abandon}};
    struct orte_words list = {0};
    for (size_t at = 0; at < length; at += strlen(list.words[list.count - 1]) + 1)
        orte_words_add(&list, orte_must(strndup(words + at, length - at)));
    while (list.count < 3)
        orte_words_add(&list, orte_format("%s", ""));
    const struct request request = {requester, orte_head_find_job(requester.process.job),
                                    list.words + 1};
    size_t i = 0;
    while (i < opal_count_of(verbs) && strcmp(verbs[i].verb, list.words[0]) != 0)
        i++;
    if (i == opal_count_of(verbs))
        orte_answer(requester, false, "mpirun does not know that request");
    else if (!request.job || !orte_head_job_runs(request.job))
        orte_answer(requester, false, "the job is ending");
    else
        verbs[i].run(&request);
    orte_words_free(&list);
}

void orte_requests_on_request(uint32_t host, struct orte_reader *message)
{
    const uint32_t number = orte_take_number(message);
    const struct orte_process process = orte_take_process(message);
    if (!message->damaged)
        orte_requests_take((struct orte_requester){host, number, process}, message->at,
                           message->left);
}
