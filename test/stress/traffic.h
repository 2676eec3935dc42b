/* The traffic generator. Each thread of each rank is a player. The players of one number draw the
 * same plan from the seed, so each of them knows every byte that it must get. */
#ifndef TEST_STRESS_TRAFFIC_H
#define TEST_STRESS_TRAFFIC_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RANKS_MAX = 16, UNTOUCHED = 0xa5 };

struct dice {
    uint64_t state;
};

/* One round of a player, on one communicator. */
struct round {
    MPI_Comm comm;
    int rank, size;
    struct dice plan; /* rolls alike on all members */
    struct dice whim; /* for what the others need not know */
    size_t longest;   /* bytes in a message */
    uint64_t *checked_bytes;
};

static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

static inline uint64_t roll(struct dice *dice)
{
    return scramble(dice->state += 0x9e3779b97f4a7c15U);
}

static inline int below(struct dice *dice, size_t bound)
{
    return (int)(roll(dice) % bound);
}

/* 0 to `longest`; each power of two is as likely as the next, and its neighbours likelier. */
size_t any_length(struct dice *dice, size_t limit);

/* Names the seed and the round, and ends the job. */
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define REQUIRE(condition) \
    ((condition) ? (void)0 : give_up("%s:%d: not true: %s", __FILE__, __LINE__, #condition))

/* Filled with UNTOUCHED. */
void *allocate(size_t bytes);

/* Whether the errors of this thread may be MPI_ERR_TRUNCATE; all others end the job. */
extern _Thread_local bool expects_truncation;

/* Now and then stays outside MPI, for long enough that the stand-in may come in. */
void maybe_stay_away(struct round *round);

/* All members exchange point-to-point messages. */
void play_messages(struct round *round);

/* Starts a collective, calls `meanwhile` if that is not NULL, and checks the result. */
void play_collective(struct round *round, void (*meanwhile)(struct round *round));

/* Puts, accumulates and gets on a new window. */
void play_window(struct round *round);

/* Once, before any player starts, and after all have ended. */
void collectives_prepare(void);
void collectives_finish(void);

#endif
