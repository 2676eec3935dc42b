/* What every file may assume: the status enum, basic types and a few compiler helpers. */
#ifndef OPAL_BASE_H
#define OPAL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "weft_status.h"

/* Visible to components and libmpi_abi, under the private symbol version. */
#define OPAL_API __attribute__((visibility("default")))
/* For a name that Open MPI's libopen-pal exports too. Programs that were built for Open MPI may
 * load that library before ours, and its function would be called in place of this one. */
#define OPAL_RENAMED(name) __asm__("opal_weft_" #name)
#define OPAL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define OPAL_COLD __attribute__((cold, noinline))
#define OPAL_NOINLINE __attribute__((noinline)) /* not rare, but kept out of a hot caller */
#define OPAL_INLINE static inline __attribute__((always_inline))

#define opal_likely(condition) __builtin_expect(!!(condition), 1)
#define opal_unlikely(condition) __builtin_expect(!!(condition), 0)

#define opal_container_of(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define opal_count_of(array) (sizeof(array) / sizeof((array)[0]))

enum {
    OPAL_CACHE_LINE = 64,
    /* Processors fetch lines in pairs, so words with different writers sit this far apart. */
    OPAL_FALSE_SHARING = 128
};

static inline size_t opal_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t opal_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline size_t opal_align_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

/* Up to here, the C library copies with vectors rather than with the string instruction. */
enum { OPAL_VECTOR_COPY_MAX = 2048 };

enum opal_crawling { OPAL_CRAWLING_UNKNOWN, OPAL_NEVER_CRAWLS, OPAL_CRAWLS };
OPAL_API extern _Atomic enum opal_crawling opal_crawling;

/* The first call times a few copies. */
OPAL_API bool opal_copies_can_crawl(void);

/* On some processors, such as Zen 3, the string instruction that the C library and the kernel use
 * for long copies is 20 times slower if the target is 1 to 31 bytes further into its page than the
 * source. That is common: a large block from malloc starts 16 bytes into a page. */
OPAL_INLINE bool opal_copy_would_crawl(uintptr_t to, uintptr_t from, size_t length)
{
    return opal_unlikely(length > OPAL_VECTOR_COPY_MAX && (to - from - 1) % 4096 < 31 &&
                         opal_copies_can_crawl());
}

OPAL_API void opal_move_in_pieces(void *to, const void *from, size_t length);

/* memmove for users' data, whose addresses we do not choose. */
OPAL_INLINE void opal_move(void *to, const void *from, size_t length)
{
    if (opal_copy_would_crawl((uintptr_t)to, (uintptr_t)from, length))
        opal_move_in_pieces(to, from, length);
    else
        memmove(to, from, length);
}

/* Copies from `unit` to twice as many bytes, as two pieces that may overlap. */
OPAL_INLINE void opal_copy_ends(void *to, const void *from, size_t length, size_t unit)
{
    memcpy(to, from, unit);
    memcpy((char *)to + length - unit, (const char *)from + length - unit, unit);
}

enum { OPAL_INLINE_COPY_MAX = 64 };

/* memcpy, without the call for up to so many bytes, and with NULL allowed for no bytes. */
OPAL_INLINE void opal_copy(void *to, const void *from, size_t length)
{
    if (opal_likely(length - 8 <= 8))
        opal_copy_ends(to, from, length, 8);
    else if (length > OPAL_INLINE_COPY_MAX)
        opal_move(to, from, length);
    else if (length > 32)
        opal_copy_ends(to, from, length, 32);
    else if (length > 16)
        opal_copy_ends(to, from, length, 16);
    else if (length >= 4)
        opal_copy_ends(to, from, length, 4);
    else if (length >= 2)
        opal_copy_ends(to, from, length, 2);
    else if (length == 1)
        memcpy(to, from, 1);
}

static inline void opal_prefetch_to_write(const void *address)
{
#if defined(__x86_64__) /* the builtin needs a flag for this, though every x86-64 takes it */
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void opal_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
