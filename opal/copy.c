/* The parts of base.h's copies that are not inline. */
#include "opal/base.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

bool opal_cpu_is_amd;

#ifdef __x86_64__
/* Asked once, because the instruction is slow in a virtual machine. */
__attribute__((constructor)) static void note_cpu_vendor(void)
{
    unsigned leaves, vendor, rest[2];
    __cpuid(0, leaves, vendor, rest[0], rest[1]);
    opal_cpu_is_amd = vendor == signature_AMD_ebx;
}
#endif

void opal_move_in_pieces(void *to, const void *from, size_t length)
{
    /* An overlap that must be copied backwards, for which the string instruction is not used. */
    if ((uintptr_t)to - (uintptr_t)from < length) {
        memmove(to, from, length);
        return;
    }
    for (size_t done = 0; done < length; done += OPAL_VECTOR_COPY_MAX)
        memmove((char *)to + done, (const char *)from + done,
                opal_min(length - done, OPAL_VECTOR_COPY_MAX));
}
