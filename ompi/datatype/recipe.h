/* A derived type keeps its constructor's arguments. The layout is built from them, decoding returns
 * them, and they give the order of the elements. Private to ompi/datatype, and to ompi/file, which
 * builds layouts for other representations. */
#ifndef OMPI_DATATYPE_RECIPE_H
#define OMPI_DATATYPE_RECIPE_H

#include "ompi/datatype/datatype.h"

enum { OMPI_RECIPE_FIELDS = 8, OMPI_RECIPE_DEPTH_MAX = 512 };

/* The array that decoding puts an argument in. */
enum ompi_field_class { OMPI_FIELD_INT, OMPI_FIELD_ADDRESS, OMPI_FIELD_LARGE, OMPI_FIELD_CLASSES };

struct ompi_field {
    enum ompi_field_class class;
    size_t length;
};

struct ompi_recipe {
    int combiner;
    unsigned depth;
    struct ompi_field fields[OMPI_RECIPE_FIELDS];
    MPI_Count *values; /* of all fields, in the order of the arguments */
    size_t type_count;
    struct ompi_datatype **types; /* retained */
};

/* Checks what depends on the combiner, and fills the empty `layout`. */
int ompi_recipe_build(const struct ompi_recipe *recipe, struct opal_datatype *layout);

/* The elements of a type are those of its parts, in order: `*count` items of each. Gives NULL after
 * the last part, and so at once for a basic type. */
const struct ompi_datatype *ompi_datatype_part(const struct ompi_datatype *type, size_t index,
                                               size_t *count);

/* Deletes the attributes and the name. Needs the lock. */
int ompi_datatype_strip(struct ompi_datatype *type);

static inline struct ompi_attribute_owner ompi_datatype_attributes(struct ompi_datatype *type)
{
    return (struct ompi_attribute_owner){OMPI_DATATYPE, type->handle, &type->attributes};
}

#endif
