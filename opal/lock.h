/* The lock for whatever the service thread can touch. It is real at every thread level: the only
 * lock that may be skipped is the engine's, which has a type of its own. */
#ifndef OPAL_LOCK_H
#define OPAL_LOCK_H

#include <pthread.h>

struct opal_mutex {
    pthread_mutex_t handle;
};

/* clang-format off */
#define OPAL_MUTEX_INIT {PTHREAD_MUTEX_INITIALIZER}
/* clang-format on */

static inline void opal_mutex_init(struct opal_mutex *mutex)
{
    pthread_mutex_init(&mutex->handle, NULL);
}

static inline void opal_mutex_destroy(struct opal_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->handle);
}

static inline void opal_lock(struct opal_mutex *mutex)
{
    pthread_mutex_lock(&mutex->handle);
}

static inline void opal_unlock(struct opal_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->handle);
}

#endif
