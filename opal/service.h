/* The service thread: one per process, running libevent with every signal blocked. It answers
 * connection requests and device events while the application computes, and stands in for the
 * engine. Nothing on it may block, or wait for the engine's lock. */
#ifndef OPAL_SERVICE_H
#define OPAL_SERVICE_H

#include "opal/list.h"

struct event_base;
struct opal_reason;

/* Counted: the first starts the thread and the last stops it. Not from the service thread. */
OPAL_API weft_status opal_service_retain(void);
OPAL_API void opal_service_release(void);

OPAL_API bool opal_is_service_thread(void);

/* Valid while retained. Add and free its events on the service thread. */
OPAL_API struct event_base *opal_service_base(void);

/* Has `ready` called once, on the service thread, when `fd` can be read or written. NULL without
 * memory. Ending the watch waits for that call, should it be running. Any other thread. */
struct opal_watch;
OPAL_API struct opal_watch *opal_watch_begin(int fd, bool writes, void (*ready)(void *argument),
                                             void *argument);
OPAL_API void opal_watch_end(struct opal_watch *watch);

/* The caller owns a task and keeps it alive until `run` starts. */
struct opal_task {
    struct opal_list link;
    void (*run)(struct opal_task *task);
};

/* Runs `task` on the service thread. Posts and calls run in the order made. Any thread. */
OPAL_API void opal_service_post(struct opal_task *task);

/* Runs `function` there and waits for it; on that thread, runs the earlier tasks first. */
OPAL_API void opal_service_call(void (*function)(void *argument), void *argument);

/* The same for a function that can fail. */
typedef weft_status opal_attempt(void *argument, struct opal_reason *reason);
OPAL_API weft_status opal_service_try(opal_attempt *function, void *argument,
                                      struct opal_reason *reason);

#endif
