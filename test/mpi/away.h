/* For tests in which a rank stays outside MPI. It learns that it may come back from a file in the
 * working directory, or from its own memory. */
#ifndef TEST_MPI_AWAY_H
#define TEST_MPI_AWAY_H

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "test/mpi/seeded.h"

enum { AWAY_SECONDS_MAX = 60 };

static inline void pause_briefly(time_t began)
{
    check_that(time(NULL) - began < AWAY_SECONDS_MAX, "it went on while a rank was away", 0);
    usleep(500);
}

/* A barrier that does not call MPI. */
static inline void meet_outside(void)
{
    static int meeting;
    char name[64];
    meeting++;
    snprintf(name, sizeof name, "meeting-%d-%d", meeting, me);
    CHECK(close(creat(name, 0600)) == 0);
    for (int rank = 0; rank < ranks; rank++) {
        snprintf(name, sizeof name, "meeting-%d-%d", meeting, rank);
        for (const time_t began = time(NULL); access(name, F_OK) != 0;)
            pause_briefly(began);
    }
}

/* Looking at a buffer in use is a race, and the only way to see progress without making any. */
__attribute__((no_sanitize_thread)) static inline void watch_for(const volatile int *place,
                                                                 int value)
{
    for (const time_t began = time(NULL); *place != value;)
        pause_briefly(began);
}

#endif
