/* A rank always has one request for news with its daemon, which answers when there is some. Unlike
 * PMIx's events, that loses nothing and keeps the order. */
#include "opal/job/news.h"

#include <dirent.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/job/request.h"
#include "opal/lock.h"
#include "opal/log.h"
#include "opal/net/socket.h"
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

static bool is_pmix_socket(int fd, bool is_server)
{
    int listens = 0;
    if (is_server)
        return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ==
                   0 &&
               listens;
    const char *uri = getenv("PMIX_SERVER_URI4"), *port = uri ? strrchr(uri, ':') : NULL;
    struct sockaddr_in peer = {0};
    return port && getpeername(fd, (void *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.sin_family == AF_INET && ntohs(peer.sin_port) == strtoul(port + 1, NULL, 10);
}

/* PMIx does not tell its descriptors. A listener's option passes to the sockets that it accepts. */
void opal_job_hurry_news(bool is_server)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (*entry->d_name != '.' && is_pmix_socket(fd, is_server))
            opal_socket_no_delay(fd);
    }
    closedir(folder);
}

void opal_job_listen(opal_job_heard *heard, void *context)
{
    if (heard)
        opal_job_hurry_news(false);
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
