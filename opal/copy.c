/* The parts of base.h's copies that are not inline. */
#include <pthread.h>

#include "opal/base.h"
#include "opal/clock.h"

enum { PAGE = 4096, SAMPLE = 2 * PAGE, TIMINGS = 4, CRAWL_FACTOR = 4 };

_Atomic enum opal_crawling opal_crawling;

static uint64_t time_copy(size_t ahead)
{
    _Alignas(PAGE) static char to[SAMPLE + PAGE], from[SAMPLE];
    void *(*const volatile copy)(void *, const void *, size_t) = memcpy;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TIMINGS; i++) {
        const uint64_t start = opal_now_ns();
        copy(to + ahead, from, SAMPLE);
        least = opal_min(least, opal_now_ns() - start);
    }
    return least;
}

static void measure_crawling(void)
{
    opal_crawling =
        time_copy(16) > CRAWL_FACTOR * time_copy(PAGE / 2) ? OPAL_CRAWLS : OPAL_NEVER_CRAWLS;
}

bool opal_copies_can_crawl(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (opal_crawling == OPAL_CRAWLING_UNKNOWN)
        pthread_once(&once, measure_crawling);
    return opal_crawling == OPAL_CRAWLS;
}

void opal_move_in_pieces(void *to, const void *from, size_t length)
{
    /* An overlap that must be copied backwards, for which the string instruction is not used. */
    if ((uintptr_t)to - (uintptr_t)from < length) {
        memmove(to, from, length);
        return;
    }
    for (size_t done = 0; done < length; done += OPAL_VECTOR_COPY_MAX)
        memmove((char *)to + done, (const char *)from + done,
                opal_min(length - done, OPAL_VECTOR_COPY_MAX));
}
