/* The tables as they must not be: with locks that are skipped unless the application asked for
 * threads, although the service thread is always there. */
#include "opal/lock.h"
#include "opal/service.h"

static bool application_uses_threads;

#define opal_lock(mutex) (application_uses_threads ? opal_lock(mutex) : (void)0)
#define opal_unlock(mutex) (application_uses_threads ? opal_unlock(mutex) : (void)0)

#include "mca/btl/base/endpoint.c" /* NOLINT(bugprone-suspicious-include) */
#include "opal/proc.c"             /* NOLINT(bugprone-suspicious-include) */
