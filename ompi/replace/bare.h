/* What the audit library has in place of the C library. The dynamic linker would load a second copy
 * for it, which takes longer than all the rest, and which in a container may be too old. */
#ifndef OMPI_REPLACE_BARE_H
#define OMPI_REPLACE_BARE_H

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/base.h"

struct path {
    char text[PATH_MAX];
    size_t length;
};

/* Negative on failure. */
static inline long call_kernel(long number, long a, long b, long c, long d)
{
#if defined(__x86_64__)
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    return syscall(number, a, b, c, d);
#endif
}

/* What follows `start` in `text`, or NULL if it does not start so. */
static inline const char *after(const char *text, const char *start)
{
    for (; *start; text++, start++)
        if (*text != *start)
            return NULL;
    return text;
}

static inline bool is_same(const char *text, const char *other)
{
    const char *rest = after(text, other);
    return rest && !*rest;
}

static inline const char *file_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

/* Up to `end`, or with NULL all of it. */
static inline void append(struct path *path, const char *text, const char *end)
{
    while (text != end && *text && path->length + 1 < sizeof path->text)
        path->text[path->length++] = *text++;
    path->text[path->length] = '\0';
}

static inline void append_number(struct path *path, size_t number)
{
    char digits[24], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    append(path, first, digits + sizeof digits);
}

/* Leaves `target` empty on failure. */
static inline void read_link(const char *link, struct path *target)
{
    const long length = call_kernel(SYS_readlinkat, AT_FDCWD, (long)link, (long)target->text,
                                    sizeof target->text - 1);
    target->length = length > 0 ? (size_t)length : 0;
    target->text[target->length] = '\0';
}

#endif
