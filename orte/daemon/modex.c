/* Direct modex: asking another host for one rank's data, and answering such questions. */
#include <stdlib.h>
#include <string.h>

#include "opal/list.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/inspect.h"
#include "orte/daemon/ranks.h"
#include "orte/daemon/server.h"
#include "orte/daemon/tree.h"

/* PMIx never answers for a rank that died before it published, and cannot be asked whether it
 * has. This is ample time for it to hand over what it does have. */
static const double dead_rank_seconds = 1;

struct question {
    struct opal_list link;
    uint32_t number; /* chosen by the asker */
    uint32_t host;   /* the other end */
    struct orte_process process;
    struct orte_waiter waiter; /* if we ask */
    struct event *deadline;    /* if we answer for a rank that is gone */
};

static struct opal_list asked = {&asked, &asked};
static struct opal_list owed = {&owed, &owed};

static void forget(struct question *question)
{
    if (question->deadline)
        event_free(question->deadline);
    opal_list_remove(&question->link);
    free(question);
}

static void settle(struct question *question, pmix_status_t status, const void *data, size_t length)
{
    orte_waiter_answer(question->waiter, status, data, length);
    forget(question);
}

/* ORTE_EVERY_HOST if there is no such process, or its job has not come yet. */
static uint32_t host_of(struct orte_process process)
{
    const struct orte_job *job = orte_job_find(process.job);
    return job && process.rank < job->plan.rank_count ? job->plan.ranks[process.rank].host
                                                      : ORTE_EVERY_HOST;
}

static bool has_exited_here(struct orte_process process)
{
    return host_of(process) == orte_daemon.host &&
           orte_rank_is_gone(orte_job_find(process.job), process.rank);
}

static bool is_stopped_here(struct orte_process process)
{
    if (host_of(process) != orte_daemon.host || has_exited_here(process))
        return false;
    const struct orte_job *job = orte_job_find(process.job);
    return orte_inspect_is_stopped(job, orte_rank_local_index(job, process.rank));
}

static void ask(enum orte_tag tag, struct orte_reader *posted)
{
    static uint32_t last_number;
    const struct orte_process process = orte_take_process(posted);
    struct question *question = orte_new(1, sizeof *question);
    *question = (struct question){.number = ++last_number,
                                  .host = host_of(process),
                                  .process = process,
                                  .waiter = orte_take_waiter(posted)};
    opal_list_init(&question->link);
    if (question->host == ORTE_EVERY_HOST || question->host == orte_daemon.host) {
        const bool is_so = (tag == ORTE_ASK_EXITED && has_exited_here(process)) ||
                           (tag == ORTE_ASK_STOPPED && is_stopped_here(process));
        settle(question, is_so ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, NULL, 0);
        return;
    }
    struct orte_bytes request = orte_message();
    orte_put_number(&request, question->number);
    orte_put_process(&request, process);
    if (orte_send_direct(question->host, tag, &request))
        opal_list_append(&asked, &question->link);
    else
        settle(question, PMIX_ERR_UNREACH, NULL, 0);
}

void orte_modex_on_local(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    ask(ORTE_ASK, message);
}

void orte_modex_on_local_exited(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    ask(ORTE_ASK_EXITED, message);
}

void orte_modex_on_local_stopped(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    ask(ORTE_ASK_STOPPED, message);
}

void orte_modex_on_answer(uint32_t host, struct orte_reader *message)
{
    const uint32_t number = orte_take_number(message);
    const pmix_status_t status = (pmix_status_t)orte_take_number(message);
    opal_list_for_each (link, &asked) {
        struct question *question = opal_container_of(link, struct question, link);
        if (!message->damaged && question->number == number && question->host == host) {
            settle(question, status, message->at, message->left);
            return;
        }
    }
}

void orte_modex_host_lost(uint32_t host)
{
    opal_list_for_each (link, &asked) {
        struct question *question = opal_container_of(link, struct question, link);
        if (question->host == host)
            settle(question, PMIX_ERR_UNREACH, NULL, 0);
    }
}

static void answer(struct question *question, pmix_status_t status, const void *data, size_t length)
{
    struct orte_bytes message = orte_message();
    orte_put_number(&message, question->number);
    orte_put_number(&message, (uint32_t)status);
    orte_put(&message, data, length);
    orte_send_direct(question->host, ORTE_ANSWER, &message);
    forget(question);
}

/* It answers everyone who has asked for that process. */
static void on_data_posted(uint32_t unused, struct orte_reader *result)
{
    (void)unused;
    const struct orte_process process = orte_take_process(result);
    const pmix_status_t status = (pmix_status_t)orte_take_number(result);
    opal_list_for_each (link, &owed) {
        struct question *question = opal_container_of(link, struct question, link);
        if (orte_process_equal(question->process, process))
            answer(question, status, result->at, result->left);
    }
}

/* On PMIx's thread. The question may have been answered meanwhile, so the context is a copy. */
static void on_data(pmix_status_t status, char *data, size_t length, void *process)
{
    struct orte_bytes result = {0};
    orte_put_process(&result, *(const struct orte_process *)process);
    orte_put_number(&result, (uint32_t)status);
    orte_put(&result, data, length);
    orte_post(on_data_posted, 0, &result);
    free(process);
}

static void on_deadline(evutil_socket_t fd, short what, void *question)
{
    (void)fd, (void)what;
    answer(question, PMIX_ERR_NOT_FOUND, NULL, 0);
}

static void set_deadline(struct question *question)
{
    if (question->deadline)
        return;
    question->deadline = orte_timer(on_deadline, question);
    orte_arm(question->deadline, dead_rank_seconds);
}

static void take_up(struct question *question)
{
    const pmix_proc_t proc = orte_server_proc(question->process);
    struct orte_process *process = orte_new(1, sizeof *process);
    *process = question->process;
    if (host_of(question->process) != orte_daemon.host ||
        PMIx_server_dmodex_request(&proc, on_data, process) != PMIX_SUCCESS) {
        free(process);
        answer(question, PMIX_ERR_NOT_FOUND, NULL, 0);
    } else if (has_exited_here(question->process)) {
        set_deadline(question);
    }
}

/* NULL if the message is damaged. */
static struct question *take_question(uint32_t host, struct orte_reader *message)
{
    const uint32_t number = orte_take_number(message);
    const struct orte_process process = orte_take_process(message);
    if (message->damaged)
        return NULL;
    struct question *question = orte_new(1, sizeof *question);
    *question = (struct question){.number = number, .host = host, .process = process};
    opal_list_append(&owed, &question->link);
    return question;
}

void orte_modex_on_ask(uint32_t host, struct orte_reader *message)
{
    struct question *question = take_question(host, message);
    if (question && orte_job_find(question->process.job))
        take_up(question);
}

static void answer_whether(bool (*holds)(struct orte_process), struct question *question)
{
    if (question)
        answer(question, holds(question->process) ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, NULL, 0);
}

void orte_modex_on_ask_exited(uint32_t host, struct orte_reader *message)
{
    answer_whether(has_exited_here, take_question(host, message));
}

void orte_modex_on_ask_stopped(uint32_t host, struct orte_reader *message)
{
    answer_whether(is_stopped_here, take_question(host, message));
}

void orte_modex_start(const struct orte_job *job)
{
    opal_list_for_each (link, &owed) {
        struct question *question = opal_container_of(link, struct question, link);
        if (question->process.job == job->id)
            take_up(question);
    }
}

void orte_modex_rank_gone(struct orte_process process)
{
    opal_list_for_each (link, &owed) {
        struct question *question = opal_container_of(link, struct question, link);
        if (orte_process_equal(question->process, process))
            set_deadline(question);
    }
}
