#include "orte/daemon/spawn.h"

#include <stdlib.h>
#include <string.h>

#include "opal/list.h"
#include "orte/daemon/server.h"
#include "orte/daemon/tree.h"

struct request {
    struct opal_list link;
    uint32_t number;
    pmix_spawn_cbfunc_t done;
    void *context;
};

static struct opal_list requests = {&requests, &requests};

/* Posted with a struct request, and what follows the number in ORTE_SPAWN. */
static void on_posted(uint32_t unused, struct orte_reader *posted)
{
    (void)unused;
    static uint32_t last_number;
    struct request *request = orte_new(1, sizeof *request);
    orte_take(posted, request, sizeof *request);
    request->number = ++last_number;
    opal_list_append(&requests, &request->link);
    struct orte_bytes message = orte_message();
    orte_put_number(&message, request->number);
    orte_put(&message, posted->at, posted->left);
    orte_send_up(ORTE_SPAWN, &message);
}

/* NULL if it is not there. */
static const char *hosts_in(const pmix_info_t info[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(info[i].key, PMIX_HOST) == 0 && info[i].value.type == PMIX_STRING)
            return info[i].value.data.string;
    return NULL;
}

static void put_app(struct orte_bytes *bytes, const pmix_app_t *app, const char *job_hosts)
{
    struct orte_words argv = {0};
    orte_words_add(&argv, orte_must(strdup(app->cmd)));
    for (size_t i = 1; app->argv && app->argv[0] && app->argv[i]; i++)
        orte_words_add(&argv, orte_must(strdup(app->argv[i])));
    const char *hosts = hosts_in(app->info, app->ninfo);
    orte_put_number(bytes, (uint32_t)app->maxprocs);
    orte_put_text(bytes, hosts ? hosts : job_hosts);
    orte_put_text(bytes, app->cwd);
    orte_put_texts(bytes, argv.words);
    orte_put_texts(bytes, app->env ? app->env : (char *[]){NULL});
    orte_words_free(&argv);
}

pmix_status_t orte_spawn_request(const pmix_proc_t *requester, const pmix_info_t info[],
                                 size_t info_count, const pmix_app_t apps[], size_t app_count,
                                 pmix_spawn_cbfunc_t done, void *context)
{
    for (size_t i = 0; i < app_count; i++)
        if (!apps[i].cmd)
            return PMIX_ERR_BAD_PARAM;
    struct orte_bytes posted = {0};
    orte_put(&posted, &(struct request){.done = done, .context = context}, sizeof(struct request));
    orte_put_process(&posted, orte_server_process(requester));
    orte_put_number(&posted, (uint32_t)app_count);
    for (size_t i = 0; i < app_count; i++)
        put_app(&posted, &apps[i], hosts_in(info, info_count));
    orte_post(on_posted, 0, &posted);
    return PMIX_SUCCESS;
}

void orte_spawn_on_answer(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const uint32_t number = orte_take_number(message);
    const uint32_t job = orte_take_number(message);
    opal_list_for_each (link, &requests) {
        struct request *request = opal_container_of(link, struct request, link);
        if (message->damaged || request->number != number)
            continue;
        pmix_proc_t proc = orte_server_proc((struct orte_process){job, 0});
        request->done(job ? PMIX_SUCCESS : PMIX_ERR_JOB_FAILED_TO_MAP, job ? proc.nspace : NULL,
                      request->context);
        opal_list_remove(link);
        free(request);
    }
}
