/* A rank always has one request for news with its daemon, which answers when there is some. Unlike
 * PMIx's events, that loses nothing and keeps the order. */
#include "opal/job/news.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/job/request.h"
#include "opal/lock.h"
#include "opal/log.h"
#include "opal/pmix/client.h"
#include "opal/pmix/directives.h"

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static opal_job_heard *listener;
static void *listener_context;

static opal_job_answered on_news;

static void ask(char step)
{
    opal_client_ask_in_words(OPAL_PMIX_NEWS, &step, 1, on_news, NULL);
}

static void on_news(void *unused, bool is_granted, const char *text)
{
    (void)unused;
    if (!is_granted)
        return;
    opal_lock(&lock);
    const bool is_wanted = listener != NULL;
    for (char *rest = (char *)text; is_wanted && *rest; rest += *rest == '\n') {
        struct opal_news news = {.kind = (enum opal_news_kind)rest[0]};
        news.world = strtoull(rest + 1, &rest, 16);
        news.rank = (uint32_t)strtoul(rest, &rest, 16);
        if (news.kind == OPAL_NEWS_DIED)
            opal_client_fail_fetches((struct opal_name){news.world, news.rank, 0});
        listener(listener_context, &news);
    }
    opal_unlock(&lock);
    if (is_wanted)
        ask(OPAL_PMIX_NEWS_NEXT);
}

void opal_job_listen(opal_job_heard *heard, void *context)
{
    opal_lock(&lock);
    listener = heard;
    listener_context = context;
    opal_unlock(&lock);
    ask(heard ? OPAL_PMIX_NEWS_FIRST : OPAL_PMIX_NEWS_STOP);
}

static void ignore_answer(void *unused, bool is_granted, const char *text)
{
    (void)unused, (void)is_granted, (void)text;
}

static void tell(const char *verb, uint64_t world, uint32_t rank, const char *reason)
{
    char words[OPAL_MESSAGE_MAX];
    const int length = snprintf(words, sizeof words, "%s%c%" PRIx64 " %" PRIx32 "%c%s", verb, '\0',
                                world, rank, '\0', reason);
    opal_job_request(words, opal_min((size_t)length + 1, sizeof words), ignore_answer, NULL);
}

void opal_job_suspect(struct opal_name peer, bool has_left, const char *reason)
{
    tell(has_left ? "miss" : "suspect", peer.world, peer.rank, reason);
}

void opal_job_revoke(uint64_t members, uint32_t context)
{
    tell("revoke", members, context, "");
}
