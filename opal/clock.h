/* Monotonic time, for deadlines. Any thread. */
#ifndef OPAL_CLOCK_H
#define OPAL_CLOCK_H

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

static inline uint64_t opal_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* A span as libevent's timers take it. */
static inline struct timeval opal_timeval(double seconds)
{
    const time_t whole = (time_t)seconds;
    return (struct timeval){whole, (suseconds_t)((seconds - (double)whole) * 1e6)};
}

static inline struct timespec opal_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / 1000000000U), (long)(ns % 1000000000U)};
}

#endif
