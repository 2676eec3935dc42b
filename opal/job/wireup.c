#include "opal/job/wireup.h"

#include <stdio.h>

#include "opal/job/launcher.h"

static uint32_t worlds, workers; /* no more than the rank has had */

/* Finds the first unused key of a series, from number `*used` on. */
static void find_unused(char key[OPAL_WIREUP_KEY_SIZE], const char *series, uint32_t *used,
                        bool (*is_used)(const char *key))
{
    for (;; ++*used) {
        snprintf(key, OPAL_WIREUP_KEY_SIZE, "weft.%s.%u", series, *used);
        if (!is_used || !is_used(key))
            return;
    }
}

void opal_wireup_choose_key(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                            bool (*is_used)(const char *key))
{
    uint32_t *used = kind == OPAL_WIREUP_WORKER ? &workers : &worlds;
    find_unused(key, kind == OPAL_WIREUP_WORKER ? "worker" : "world", used, is_used);
    if (kind != OPAL_WIREUP_SESSION) {
        ++*used;
        return;
    }
    /* Ranks may differ in whether they have had sessions, so the count starts again after each
     * MPI_Init. */
    char series[24];
    snprintf(series, sizeof series, "session.%u", worlds);
    find_unused(key, series, &(uint32_t){0}, is_used);
}

weft_status opal_wireup_publish(enum opal_wireup_kind kind, char key[OPAL_WIREUP_KEY_SIZE],
                                const void *address, size_t length)
{
    return opal_launcher->wireup_publish(kind, key, address, length);
}
