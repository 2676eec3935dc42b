/* Data representations: how long elements are in a file, and how they get there and back. Needs the
 * lock, and drops it for the program's functions and for any conversion. */
#ifndef OMPI_FILE_DATAREP_H
#define OMPI_FILE_DATAREP_H

#include "mca/io/io.h"
#include "ompi/datatype/datatype.h"

/* It lasts until the process ends. */
struct ompi_datarep {
    enum { OMPI_NATIVE, OMPI_EXTERNAL32, OMPI_REGISTERED } kind;
    char name[MPI_MAX_DATAREP_STRING];
    struct ompi_conversion_callback converters[IO_DIRECTIONS];
    struct ompi_extent_callback extent;
    void *state;
    const struct ompi_datarep *next;
};

/* NULL if there is none of that name. */
const struct ompi_datarep *ompi_datarep_find(const char *name);

/* Where the bytes of a type lie in a file. The caller releases `*layout`. */
int ompi_datarep_layout(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                        const struct opal_datatype **layout);

/* How many bytes one item has there. */
int ompi_datarep_size(const struct ompi_datarep *datarep, const struct ompi_datatype *type,
                      size_t *size);

static inline bool ompi_datarep_converts(const struct ompi_datarep *datarep,
                                         enum io_direction direction)
{
    return datarep->kind == OMPI_EXTERNAL32 || datarep->converters[direction].function;
}

/* The program's items, and `length` bytes of them as the file has them. */
struct ompi_conversion {
    const struct ompi_datarep *datarep;
    void *base;
    const struct ompi_datatype *type;
    size_t item_size; /* in the file */
    char *bytes;
    size_t length;
};

/* Converts the whole elements among those bytes. `*native_bytes` is what they take when packed. */
int ompi_datarep_convert(const struct ompi_conversion *conversion, enum io_direction direction,
                         size_t *native_bytes);

#endif
