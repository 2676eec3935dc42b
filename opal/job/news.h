/* What Weft's mpirun tells the ranks of a job that tolerates faults. It alone decides who has died,
 * and never says so of a process that could still reach the others. Any thread. */
#ifndef OPAL_JOB_NEWS_H
#define OPAL_JOB_NEWS_H

#include "opal/base.h"
#include "opal/name.h"

/* Each is the letter that starts its line of text; `world` and `rank` follow, in hexadecimal. */
enum opal_news_kind {
    OPAL_NEWS_DIED = 'd',
    OPAL_NEWS_LEFT = 'l',   /* it has left MPI in good order, and somebody has missed it */
    OPAL_NEWS_REVOKED = 'r' /* `world` and `rank` hold the two numbers of opal_job_revoke */
};

struct opal_news {
    enum opal_news_kind kind;
    uint64_t world;
    uint32_t rank;
};

/* Has `heard` called, on another thread, for all who have died or left so far and for all news from
 * now on. It only enqueues. After a call with NULL it is not running, and will not. */
typedef void opal_job_heard(void *context, const struct opal_news *news);
void opal_job_listen(opal_job_heard *heard, void *context);

/* Turns Nagle's algorithm off on PMIx's sockets. A request for news has no prompt answer, so what
 * follows it would wait 40 ms for a delayed acknowledgement. A daemon calls it before ranks start.
 */
OPAL_API void opal_job_hurry_news(bool is_server);

/* Our connection to `peer` has failed. News of that peer follows, unless mpirun ends us instead. */
void opal_job_suspect(struct opal_name peer, bool has_left, const char *reason);

/* Becomes news to every rank. */
void opal_job_revoke(uint64_t members, uint32_t context);

#endif
