/* The procedures behind the names of fortran_modules.py. An alias must be in the file that defines
 * its function, so each family's generated file includes these. */
#ifndef OMPI_BINDINGS_TRANSLATE_MODULE_H
#define OMPI_BINDINGS_TRANSLATE_MODULE_H

#include "ompi/bindings/translate/dialect.h"

/* The operators of handles. */

static inline int are_equal(const MPI_Fint *a, const MPI_Fint *b)
{
    return *a == *b;
}

static inline int differ(const MPI_Fint *a, const MPI_Fint *b)
{
    return *a != *b;
}

/* MPI_F_sync_reg works by being a call that the compiler cannot see into. */
static inline void do_nothing(void)
{
}

static inline void copy_status(const MPI_Fint *from, MPI_Fint *to, MPI_Fint *ierror)
{
    memmove(to, from, (size_t)ompi_x_family.status_size * sizeof *from);
    if (ierror)
        *ierror = MPI_SUCCESS;
}

/* MPI_Sizeof, for a descriptor and for each size. */

static inline void give_element_size(const struct ompi_x_gfortran_array *x, MPI_Fint *size,
                                     MPI_Fint *ierror)
{
    *size = (MPI_Fint)x->element_size;
    if (ierror)
        *ierror = MPI_SUCCESS;
}

#define OMPI_X_SIZEOF(bytes)                                                                       \
    static inline void give_##bytes(const void *x, MPI_Fint *size, MPI_Fint *ierror)               \
    {                                                                                              \
        (void)x;                                                                                   \
        give_element_size(&(struct ompi_x_gfortran_array){.element_size = (bytes)}, size, ierror); \
    }
OMPI_X_SIZEOF(1)
OMPI_X_SIZEOF(2)
OMPI_X_SIZEOF(4)
OMPI_X_SIZEOF(8)
OMPI_X_SIZEOF(16)
OMPI_X_SIZEOF(32)

/* What gfortran keeps of a derived type, for programs that hold one in a polymorphic variable. */
struct ompi_x_virtual_table {
    int32_t hash;
    size_t size;
    const void *parent, *initial;
    void (*copy)(const void *from, void *to);
    const void *finalize, *deallocate;
};

#define OMPI_X_DERIVED_TYPE(module, name, hash, size)                             \
    static void copy_##name(const void *from, void *to)                           \
    {                                                                             \
        memcpy(to, from, size);                                                   \
    }                                                                             \
    OMPI_X_ALIAS(__##module##_MOD___copy_##name, copy_##name);                    \
    OPAL_API const _Alignas(int) char __##module##_MOD___def_init_##name[size];   \
    OPAL_API const struct ompi_x_virtual_table __##module##_MOD___vtab_##name = { \
        hash, size, .initial = __##module##_MOD___def_init_##name, .copy = copy_##name}

#endif
