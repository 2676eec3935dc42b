/* What both the transport and the collectives need to know about copying between processes. */
#ifndef OPAL_SHM_SINGLE_COPY_H
#define OPAL_SHM_SINGLE_COPY_H

#include <stdbool.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* On AMD's Zen, two copies through a shared cache take half the time of the kernel's one. On
 * Intel's Xeons the one copy wins. Slow in a virtual machine, so ask at set-up only. */
static inline bool opal_single_copy_is_slow(void)
{
#ifdef __x86_64__
    unsigned leaves, vendor, rest[2];
    __cpuid(0, leaves, vendor, rest[0], rest[1]);
    return vendor == signature_AMD_ebx;
#else
    return false;
#endif
}

#endif
