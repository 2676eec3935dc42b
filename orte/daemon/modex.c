/* Direct modex: asking another host for one rank's data, and answering such questions. */
#include <stdlib.h>

#include "opal/list.h"
#include "orte/daemon/exchange.h"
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
    uint32_t rank;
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

static void ask(enum orte_tag tag, uint32_t rank, struct orte_reader *message)
{
    static uint32_t last_number;
    struct question *question = orte_new(1, sizeof *question);
    *question = (struct question){
        .number = ++last_number, .host = orte_plan()->ranks[rank].host, .rank = rank};
    orte_take(message, &question->waiter, sizeof question->waiter);
    opal_list_init(&question->link);

    struct orte_bytes request = orte_message();
    orte_put_number(&request, question->number);
    orte_put_number(&request, rank);
    if (orte_send_direct(question->host, tag, &request))
        opal_list_append(&asked, &question->link);
    else
        settle(question, PMIX_ERR_UNREACH, NULL, 0);
}

void orte_modex_on_local(uint32_t rank, struct orte_reader *message)
{
    ask(ORTE_ASK, rank, message);
}

static pmix_status_t has_exited(uint32_t rank)
{
    return orte_daemon.job && orte_rank_is_gone(rank) ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND;
}

void orte_modex_on_local_exited(uint32_t rank, struct orte_reader *message)
{
    if (orte_plan()->ranks[rank].host != orte_daemon.host) {
        ask(ORTE_ASK_EXITED, rank, message);
        return;
    }
    struct orte_waiter waiter;
    orte_take(message, &waiter, sizeof waiter);
    orte_waiter_answer(waiter, has_exited(rank), NULL, 0);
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

/* It answers everyone who has asked for that rank. */
static void on_data_posted(uint32_t rank, struct orte_reader *result)
{
    const pmix_status_t status = (pmix_status_t)orte_take_number(result);
    opal_list_for_each (link, &owed) {
        struct question *question = opal_container_of(link, struct question, link);
        if (question->rank == rank)
            answer(question, status, result->at, result->left);
    }
}

/* On PMIx's thread. The context is the rank's place in the plan, which outlasts any question. */
static void on_data(pmix_status_t status, char *data, size_t length, void *context)
{
    const struct orte_rank *rank = context;
    struct orte_bytes result = {0};
    orte_put_number(&result, (uint32_t)status);
    orte_put(&result, data, length);
    orte_post(on_data_posted, (uint32_t)(rank - orte_plan()->ranks), &result);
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
    const struct orte_plan *plan = orte_plan();
    const uint32_t rank = question->rank;
    const pmix_proc_t proc = orte_server_proc(rank);
    if (rank >= plan->rank_count || plan->ranks[rank].host != orte_daemon.host ||
        PMIx_server_dmodex_request(&proc, on_data, &plan->ranks[rank]) != PMIX_SUCCESS)
        answer(question, PMIX_ERR_NOT_FOUND, NULL, 0);
    else if (orte_rank_is_gone(rank))
        set_deadline(question);
}

/* NULL if the message is damaged. */
static struct question *take_question(uint32_t host, struct orte_reader *message)
{
    const uint32_t number = orte_take_number(message);
    const uint32_t rank = orte_take_number(message);
    if (message->damaged)
        return NULL;
    struct question *question = orte_new(1, sizeof *question);
    *question = (struct question){.number = number, .host = host, .rank = rank};
    opal_list_append(&owed, &question->link);
    return question;
}

void orte_modex_on_ask(uint32_t host, struct orte_reader *message)
{
    struct question *question = take_question(host, message);
    if (question && orte_daemon.job)
        take_up(question);
}

void orte_modex_on_ask_exited(uint32_t host, struct orte_reader *message)
{
    struct question *question = take_question(host, message);
    if (question)
        answer(question, has_exited(question->rank), NULL, 0);
}

void orte_modex_start(void)
{
    opal_list_for_each (link, &owed)
        take_up(opal_container_of(link, struct question, link));
}

void orte_modex_rank_gone(uint32_t rank)
{
    opal_list_for_each (link, &owed) {
        struct question *question = opal_container_of(link, struct question, link);
        if (question->rank == rank)
            set_deadline(question);
    }
}
