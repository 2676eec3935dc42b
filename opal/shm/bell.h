/* A worker's doorbell: an eventfd to sleep on, and a flag in shared memory that tells others
 * whether ringing is needed. A sender that finds the flag clear pays one load. Any thread. */
#ifndef OPAL_SHM_BELL_H
#define OPAL_SHM_BELL_H

#include <stdatomic.h>

#include "opal/shm/segment.h"

enum opal_bell_state { OPAL_BELL_OFF, OPAL_BELL_ARMED, OPAL_BELL_RUNG };

enum { OPAL_BELL_RELAYED = 0 }; /* the byte that rings a relayed bell */

struct opal_bell {
    int fd;
    bool is_relayed;         /* `fd` is a borrowed socket, and whoever reads a byte from it rings */
    bool sender_fences;      /* the sleeper cannot afford, or cannot make, a barrier on every CPU */
    _Atomic uint32_t *state; /* enum opal_bell_state */
    _Atomic uint32_t *waiting;   /* a hint: the owner is in a wait, and so will answer at once */
    _Atomic uint64_t *polled_at; /* another: when that wait was last seen to run, by opal_now_ns */
    _Atomic uint64_t
        *knocks; /* set by senders whom the owner has stopped polling; a bit for each */
    struct opal_segment segment;
};

/* Optional, and best done early: the kernel takes milliseconds over it once there are threads. */
OPAL_API void opal_bell_prepare_process(void);

/* `often` says that the owner expects to sleep so often that senders should fence instead. */
OPAL_API weft_status opal_bell_create(struct opal_bell *bell, bool often);

/* Another process's bell, from its `fd` and `segment.fd`. Takes over both, also on failure. */
OPAL_API weft_status opal_bell_attach(struct opal_bell *bell, int fd, int segment_fd);

/* Gives up another process's eventfd, and rings from now on by sending a byte on `socket`. */
OPAL_API void opal_bell_relay(struct opal_bell *bell, int socket);

/* Harmless on a zeroed bell. */
OPAL_API void opal_bell_destroy(struct opal_bell *bell);

/* The owner arms, looks for work once more, sleeps on `fd`, and disarms. */
OPAL_API void opal_bell_arm(struct opal_bell *bell);
OPAL_API void opal_bell_disarm(struct opal_bell *bell);

/* In place of disarming, for an owner that will soon arm again, which then disturbs no other CPU.
 */
OPAL_API void opal_bell_silence(struct opal_bell *bell);

/* Makes `fd` readable whatever the state. */
OPAL_API void opal_bell_ring(const struct opal_bell *bell);

/* As opal_bell_notify, with a barrier in any case. */
OPAL_API void opal_bell_ring_if_armed(const struct opal_bell *bell);

static inline bool opal_bell_is_off(const struct opal_bell *bell)
{
    return atomic_load_explicit(bell->state, memory_order_relaxed) == OPAL_BELL_OFF;
}

static inline void opal_full_fence(void)
{
#ifdef __SANITIZE_THREAD__ /* GCC's ThreadSanitizer refuses the C11 form */
    __sync_synchronize();
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Orders a store that publishes work before the load of a sleeper's flag. */
static inline void opal_bell_fence(const struct opal_bell *bell)
{
    if (opal_unlikely(bell->sender_fences))
        opal_full_fence();
    else
        atomic_signal_fence(memory_order_seq_cst);
}

/* Call after publishing work for the bell's owner. */
static inline void opal_bell_notify(const struct opal_bell *bell)
{
    opal_bell_fence(bell);
    if (opal_unlikely(!opal_bell_is_off(bell)))
        opal_bell_ring_if_armed(bell);
}

#endif
