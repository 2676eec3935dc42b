/* Whose an abstract socket is. Its name has no permissions, so any user of the host can bind it. */
#ifndef OPAL_JOB_HOLDER_H
#define OPAL_JOB_HOLDER_H

#include <sys/types.h>

/* The user of the stream socket with that `sun_path`; our own if the kernel does not say. */
uid_t opal_holder_of(const char *name, size_t length);

#endif
