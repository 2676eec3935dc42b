/* What both the transport and the collectives need to know about copying between processes. */
#ifndef OPAL_SHM_SINGLE_COPY_H
#define OPAL_SHM_SINGLE_COPY_H

#include "opal/base.h"

/* On AMD's Zen, two copies through a shared cache take half the time of the kernel's one. On
 * Intel's Xeons the one copy wins. */
static inline bool opal_single_copy_is_slow(void)
{
    return opal_cpu_is_amd;
}

#endif
