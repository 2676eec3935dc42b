#include "opal/shm/huge.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opal/clock.h"
#include "opal/lock.h"
#include "opal/system.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1; an older one refuses it */
#endif

enum {
    PAGE = 4096,
    RANGES = 1024,
    /* A transfer from huge pages saves about a nanosecond for this many bytes. */
    BYTES_PER_NS = 100,
    /* A collapse takes up to a millisecond, and several if a hypervisor has to find the page. */
    FIRST_COST_NS = 2000 * 1000,
    LEAST_COST_NS = 500 * 1000,
    LONGEST_BACKOFF = 8
};

/* One aligned stretch of a huge page's size. The program may have unmapped it since, so each is
 * looked at again, ever more rarely. */
struct range {
    uintptr_t number;
    uint64_t carried; /* bytes since the last attempt */
    uint8_t attempts;
    bool is_huge;
};

bool opal_huge_is_wanted = true;

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct range ranges[RANGES];
static uint64_t cost_ns = FIRST_COST_NS;

/* MADV_COLLAPSE itself would overrule the administrator. */
static bool is_allowed(void)
{
    char text[64];
    return opal_huge_is_wanted && sysconf(_SC_PAGESIZE) == PAGE &&
           opal_read_small_file(text, sizeof text, "/sys/kernel/mm/transparent_hugepage/enabled") &&
           !strstr(text, "[never]");
}

/* Pages that were only read are the kernel's one page of zeros, and so are not exclusive. */
static bool is_wholly_own(uintptr_t start)
{
    const uint64_t present = UINT64_C(1) << 63, of_file = UINT64_C(1) << 61,
                   exclusive = UINT64_C(1) << 56;
    uint64_t pages[OPAL_HUGE_PAGE / PAGE];
    const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_own =
        pread(fd, pages, sizeof pages, (off_t)(start / PAGE * sizeof *pages)) == sizeof pages;
    close(fd);
    for (size_t i = 0; i < opal_count_of(pages) && is_own; i++)
        is_own = (pages[i] & (present | of_file | exclusive)) == (present | exclusive);
    return is_own;
}

static bool collapse(uintptr_t start)
{
    if (!is_allowed() || !is_wholly_own(start))
        return false;
    const uint64_t began = opal_now_ns();
    const bool is_huge = madvise((void *)start, OPAL_HUGE_PAGE, MADV_COLLAPSE) == 0;
    cost_ns = opal_max(opal_now_ns() - began, opal_max(cost_ns / 2, LEAST_COST_NS));
    return is_huge;
}

static bool note_range(uintptr_t number, size_t bytes)
{
    struct range *range = &ranges[number % RANGES];
    if (range->number != number)
        *range = (struct range){.number = number};
    range->carried += bytes;
    if (range->carried >= cost_ns * BYTES_PER_NS << range->attempts) {
        range->is_huge = collapse(number * OPAL_HUGE_PAGE);
        range->carried = 0;
        range->attempts += range->attempts < LONGEST_BACKOFF;
    }
    return range->is_huge;
}

bool opal_huge_note_lesser_use(const void *base, size_t length, size_t discount)
{
    const uintptr_t end = (uintptr_t)base + length;
    size_t huge_bytes = 0;
    opal_lock(&lock);
    for (uintptr_t at = (uintptr_t)base; at < end;) {
        const size_t bytes = opal_min(end - at, OPAL_HUGE_PAGE - at % OPAL_HUGE_PAGE);
        huge_bytes += note_range(at / OPAL_HUGE_PAGE, bytes / discount) ? bytes : 0;
        at += bytes;
    }
    opal_unlock(&lock);
    return huge_bytes > length / 2;
}

bool opal_huge_note_use(const void *base, size_t length)
{
    return opal_huge_note_lesser_use(base, length, 1);
}
