#include "orte/daemon/news.h"

#include <stdlib.h>
#include <string.h>

#include "opal/job/news.h"
#include "opal/job/request.h"
#include "opal/pmix/directives.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/job.h"
#include "orte/daemon/ranks.h"

struct listener {
    struct opal_list link;
    struct orte_process process;
    struct orte_waiter waiter; /* empty from an answer until the next request */
    struct orte_bytes unread;
};

static struct opal_list listeners = {&listeners, &listeners};

/* All who have died or left. Revocations concern only those who were listening. */
static struct orte_bytes losses;

static struct listener *find(struct orte_process process)
{
    opal_list_for_each (link, &listeners) {
        struct listener *listener = opal_container_of(link, struct listener, link);
        if (orte_process_equal(listener->process, process))
            return listener;
    }
    return NULL;
}

static void deny(struct orte_waiter waiter)
{
    if (waiter.done)
        orte_waiter_answer(waiter, PMIX_SUCCESS, &(char){OPAL_DENIED}, 1);
}

static void tell(struct listener *listener, const char *lines, size_t length)
{
    if (length > 0 && listener->unread.length == 0)
        orte_put(&listener->unread, &(char){OPAL_GRANTED}, 1);
    if (length > 0)
        orte_put(&listener->unread, lines, length);
    if (!listener->waiter.done || listener->unread.length == 0)
        return;
    orte_waiter_answer(listener->waiter, PMIX_SUCCESS, listener->unread.data,
                       listener->unread.length);
    listener->waiter = (struct orte_waiter){0};
    orte_bytes_free(&listener->unread);
}

void orte_news_on_news(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const char *lines = orte_take_text(message);
    if (*lines != OPAL_NEWS_REVOKED)
        orte_put(&losses, lines, strlen(lines));
    opal_list_for_each (link, &listeners)
        tell(opal_container_of(link, struct listener, link), lines, strlen(lines));
}

void orte_news_forget(struct orte_process process)
{
    struct listener *listener = find(process);
    if (!listener)
        return;
    deny(listener->waiter);
    opal_list_remove(&listener->link);
    orte_bytes_free(&listener->unread);
    free(listener);
}

void orte_news_on_local(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    const struct orte_process process = orte_take_process(message);
    const struct orte_waiter waiter = orte_take_waiter(message);
    const struct orte_job *job = orte_job_find(process.job);
    char step;
    orte_take(message, &step, sizeof step);
    if (step != OPAL_PMIX_NEWS_NEXT)
        orte_news_forget(process);
    struct listener *listener = find(process);
    if (step == OPAL_PMIX_NEWS_FIRST && job && !orte_rank_is_gone(job, process.rank)) {
        listener = orte_new(1, sizeof *listener);
        listener->process = process;
        opal_list_append(&listeners, &listener->link);
        tell(listener, losses.data, losses.length);
    }
    if (!listener || listener->waiter.done) {
        deny(waiter);
        return;
    }
    listener->waiter = waiter;
    tell(listener, NULL, 0);
}
