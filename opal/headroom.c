#include "opal/headroom.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

weft_status opal_check_headroom(struct opal_reason *reason)
{
    enum { DESCRIPTORS = 16, MEBIBYTES = 32 };
    int fds[DESCRIPTORS];
    size_t count = 0;
    while (count < DESCRIPTORS && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    if (count < DESCRIPTORS)
        return opal_fail(reason, WEFT_ERR_SYSTEM,
                         "fewer than %d descriptors are free on %s. Raise the limit on open files "
                         "(ulimit -n, and ulimit -Hn).",
                         DESCRIPTORS, opal_hostname());
    void *room = mmap(NULL, MEBIBYTES << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY,
                         "less than %d MiB of address space is left on %s. Raise the limit on "
                         "memory (ulimit -v).",
                         MEBIBYTES, opal_hostname());
    munmap(room, MEBIBYTES << 20);
    return WEFT_OK;
}
