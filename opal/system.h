/* System calls that are easy to get slightly wrong. Nothing here keeps state; any thread. */
#ifndef OPAL_SYSTEM_H
#define OPAL_SYSTEM_H

#include <signal.h>

#include "opal/base.h"

/* Waits for room, even if `fd` is non-blocking, and carries on after a signal. 0, or an errno. */
OPAL_API int opal_write_all(int fd, const void *data, size_t length);

/* For files of /proc and /sys, which come whole in one read. Ends `text` with a zero, and returns
 * its length: 0 if the file cannot be read. */
OPAL_API OPAL_PRINTF(3, 4) size_t
    opal_read_small_file(char *text, size_t size, const char *path_format, ...);

/* 0 if /proc does not say, or the parent is outside our PID namespace. */
OPAL_API pid_t opal_parent_of(pid_t process);

/* Starts the name of each thread of a rank that never runs the program's code. */
#define OPAL_THREAD_PREFIX "weft:"

/* Around the start of a thread, which inherits the mask and must not take the program's signals. */
OPAL_API sigset_t opal_block_signals(void);
OPAL_API void opal_restore_signals(const sigset_t *mask);

/* For a thread that shares its CPU with a program that computes, or around the start of one. From
 * Linux 6.12 on, a shorter time slice lets it take over as soon as it wakes. */
OPAL_API void opal_set_short_slice(bool is_short);

#endif
