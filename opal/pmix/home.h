#ifndef OPAL_PMIX_HOME_H
#define OPAL_PMIX_HOME_H

#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* A PMIx client or server crashes as it starts if the user has neither HOME nor a passwd entry, as
 * is common in containers. If this returns true, unset HOME once PMIx has started. */
static inline bool opal_lend_home(void)
{
    return !getenv("HOME") && !getpwuid(geteuid()) && setenv("HOME", "/nonexistent", 1) == 0;
}

#endif
