/* Where in the program a call was made, and records that go with handles. Any thread. */
#ifndef OMPI_OBSERVE_ORIGIN_H
#define OMPI_OBSERVE_ORIGIN_H

#include "ompi/core/handle.h"
#include "opal/stack/stack.h"

/* Enough to get out of the hooks, an entry point and Fortran's wrappers. */
enum { OMPI_ORIGIN_FRAMES = 10 };

struct ompi_origin {
    const char *call;
    void *frames[OMPI_ORIGIN_FRAMES]; /* return addresses, and then NULL */
};

/* Takes a microsecond or two. */
struct ompi_origin ompi_origin_here(const char *call);

/* Whether the file is one of the libraries that stand between a program and the bodies. */
bool ompi_is_binding(const char *file);

struct opal_place ompi_origin_place(const struct ompi_origin *origin);

/* Ends the job for a mistake that --check has found in that call. */
_Noreturn void ompi_report_mistake(const struct ompi_origin *origin, const char *format, ...)
    OPAL_PRINTF(2, 3);

/* A record for each index of a table of handles. Its owner does any locking. */
struct ompi_records {
    size_t record_size, count;
    char *bytes;
};

/* Zeroed at first. It may still be that of an earlier handle. NULL without memory. */
void *ompi_record_of(struct ompi_records *records, const void *handle);
void ompi_records_clear(struct ompi_records *records);

#endif
