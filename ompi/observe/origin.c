#include "ompi/observe/origin.h"

#include <execinfo.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>

struct ompi_origin ompi_origin_here(const char *call)
{
    struct ompi_origin origin = {.call = call};
    backtrace(origin.frames, OMPI_ORIGIN_FRAMES);
    return origin;
}

bool ompi_is_binding(const char *file)
{
    return fnmatch(OPAL_MPI_LIBRARIES ".so*", basename(file), FNM_EXTMATCH) == 0;
}

struct opal_place ompi_origin_place(const struct ompi_origin *origin)
{
    /* A sanitizer adds a frame of its own before ours. */
    bool is_past_ours = false;
    for (size_t i = 0; i < OMPI_ORIGIN_FRAMES && origin->frames[i]; i++) {
        const struct opal_place place = opal_place_of(origin->frames[i]);
        if (ompi_is_binding(place.file))
            is_past_ours = true;
        else if (is_past_ours)
            return place;
    }
    return (struct opal_place){.file = ""};
}

void ompi_report_mistake(const struct ompi_origin *origin, const char *format, ...)
{
    char message[OPAL_MESSAGE_MAX], *name;
    const struct opal_place place = ompi_origin_place(origin);
    opal_name_places(&place, 1, &name);
    const int length =
        snprintf(message, sizeof message, "--check found a mistake in %s, from %s: ", origin->call,
                 name ? name : "the program");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - (size_t)length, format, arguments);
    va_end(arguments);
    opal_job_abort(EXIT_FAILURE, message);
}

void *ompi_record_of(struct ompi_records *records, const void *handle)
{
    const size_t index = (uintptr_t)handle % OMPI_HANDLE_LIMIT, size = records->record_size;
    if (index >= records->count) {
        const size_t count = 2 * index + 1;
        char *bytes = realloc(records->bytes, count * size);
        if (!bytes)
            return NULL;
        memset(bytes + records->count * size, 0, (count - records->count) * size);
        records->bytes = bytes;
        records->count = count;
    }
    return records->bytes + index * size;
}

void ompi_records_clear(struct ompi_records *records)
{
    free(records->bytes);
    *records = (struct ompi_records){.record_size = records->record_size};
}
