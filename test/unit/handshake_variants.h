/* The handshake with faults put in, to show that the tests notice them. */
#ifndef TEST_UNIT_HANDSHAKE_VARIANTS_H
#define TEST_UNIT_HANDSHAKE_VARIANTS_H

#include "opal/net/handshake.h"

enum variant {
    AS_BUILT,
    NACK_LOST,   /* the loser sees only end of file */
    EOF_IS_FATAL /* the same, and it takes that for a failure and drops its queue */
};

static inline struct handshake_step vary(enum variant variant, struct handshake_step step,
                                         enum handshake_event event)
{
    if (variant != AS_BUILT)
        step.actions &= ~(unsigned)HANDSHAKE_DO_NACK;
    if (variant == EOF_IS_FATAL && event == HANDSHAKE_ON_CLOSED && step.actions != 0)
        return (struct handshake_step){HANDSHAKE_IDLE, HANDSHAKE_DO_DROP | HANDSHAKE_DO_FAIL};
    return step;
}

#endif
