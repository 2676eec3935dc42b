/* What mpirun, the library and weft_info share about running programs that were built for another
 * MPI library. ompi/replace/audit.c says how that works. */
#ifndef OPAL_REPLACEMENT_H
#define OPAL_REPLACEMENT_H

#include "opal/base.h"

/* Below the folder of the components. */
#define OPAL_AUDIT_FILE "abi/libweft_audit.so"

/* mpirun's value for PMI_PORT. A library of MPICH's family that was not replaced cannot parse it,
 * and stops. Without it, each rank would run as a job of one. */
#define OPAL_NO_PMI_PORT "this-MPI-library-cannot-join-Weft"

/* Takes the audit library of any Weft out of a value of LD_AUDIT, in place. */
OPAL_API void opal_remove_audit(char *list);

/* A symbol that the dynamic linker could not find, and the file that needs it. */
struct opal_lack {
    char symbol[256], file[512];
};

/* Looks in what the linker or ldd has printed, from `*text` up to `end`, for the next symbol that
 * an MPI library would define. Moves `*text` past it. */
OPAL_API bool opal_find_lack(const char **text, const char *end, struct opal_lack *lack);

#endif
