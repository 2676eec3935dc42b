/* What sets one family of MPI libraries apart. The rest of this folder is compiled once, and linked
 * with each family's definitions of these. */
#ifndef OMPI_BINDINGS_TRANSLATE_FAMILY_H
#define OMPI_BINDINGS_TRANSLATE_FAMILY_H

#include "ompi/bindings/translate/generated/kinds.h"
#include "ompi/core/handle.h"

/* A family's handle: an int or a pointer. Every 64-bit Linux passes and returns both in a whole
 * register or stack slot, so one function serves both. Of an int, only the low half is valid. */
typedef intptr_t ompi_x_handle;

/* From the family's constants.txt */

struct ompi_x_predefined {
    enum ompi_kind kind;
    int fortran;
    const void *own;
    void *standard;
};

/* Where a value has two rows, the first counts. */
struct ompi_x_values {
    size_t count;
    const struct ompi_x_value {
        int own, standard;
    } * rows;
};

struct ompi_x_facts {
    struct ompi_x_constants constants;
    struct ompi_x_values values[OMPI_X_KINDS];
    size_t handle_count;
    const struct ompi_x_predefined *handles;
};
extern OPAL_API const struct ompi_x_facts ompi_x_facts;

/* From the family's family.c */

struct ompi_x_family {
    const char *name, *description;

    /* All but files are ints, and every handle has the same value in Fortran. */
    bool has_int_handles;

    /* Its Fortran calls MPI_ names, not PMPI_ names, so that profilers need wrap only C. */
    bool profiles_fortran_in_c;

    /* A status is the same ints in C and in Fortran. These count ints. */
    int status_size, source_index, tag_index, error_index;

    /* See struct ompi_abi. */
    const MPI_Datatype *unnamed_types;
    const char *(*level_of_split)(int split_type);
};
extern OPAL_API const struct ompi_x_family ompi_x_family;

/* The private part of a status. */
void ompi_x_set_length(int status[], size_t bytes, bool is_cancelled);
size_t ompi_x_get_length(const int status[], bool *is_cancelled);

/* The variables that stand for Fortran's constants, and that are known by their addresses. */
struct ompi_x_sentinels {
    const void *bottom, *in_place, *buffer_automatic, *status_ignore, *statuses_ignore,
        *errcodes_ignore, *unweighted, *weights_empty, *argv_null, *argvs_null;
};

/* Those of mpif.h and the module mpi, and those of mpi_f08. */
extern OPAL_API const struct ompi_x_sentinels ompi_x_sentinels[2];

/* Defines an exported pointer with a name that is a macro in mpi.h. */
#define OMPI_X_VARIABLE(name)                                   \
    OPAL_API extern void *const variable_##name __asm__(#name); \
    void *const variable_##name

/* A further name for a function of the same file, which a profiler can replace. */
#define OMPI_X_ALIAS(name, original) \
    OPAL_API extern __typeof__(original) name __attribute__((weak, alias(#original)))

#define OMPI_X_IS_SENTINEL(address, name)                   \
    ((const void *)(address) == ompi_x_sentinels[0].name || \
     (const void *)(address) == ompi_x_sentinels[1].name)

#endif
