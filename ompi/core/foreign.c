#include "ompi/core/foreign.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "opal/log.h"
#include "opal/replacement.h"

static const char *const library_names[] = {"libmpi.so", "libmpich.so", "libmpi_cray", "libmpi_gnu",
                                            "libmpi_ibm"};

/* Weft may have been opened through a link with one of those names. */
static bool is_weft(const struct dl_phdr_info *object)
{
    Dl_info self;
    return dladdr(library_names, &self) && (uintptr_t)self.dli_fbase == object->dlpi_addr;
}

static int match_library(struct dl_phdr_info *object, size_t size, void *path)
{
    (void)size;
    const char *name = basename(object->dlpi_name);
    if (strncmp(name, "libmpi", strlen("libmpi")) != 0)
        return false;
    for (size_t i = 0; i < opal_count_of(library_names); i++) {
        if (strncmp(name, library_names[i], strlen(library_names[i])) == 0 && !is_weft(object)) {
            *(const char **)path = object->dlpi_name;
            return true;
        }
    }
    return false;
}

const char *ompi_foreign_library(void)
{
    const char *path = NULL;
    dl_iterate_phdr(match_library, &path);
    return path;
}

/* MPI_Init would be too late: if the other library comes first in the link order, it gets every
 * call. Nor is this an error, since the program may use that library for nothing. */
__attribute__((constructor)) static void warn_of_foreign_library(void)
{
    const char *rank = getenv("PMIX_RANK");
    const char *path = !rank || strcmp(rank, "0") == 0 ? ompi_foreign_library() : NULL;
    if (path)
        opal_log("%s holds two MPI libraries, Weft and %s, which cannot work together. Rebuild "
                 "whatever needs the second with Weft's mpicc or mpifort",
                 program_invocation_short_name, path);
}

/* Neither step frees or allocates, so another thread may be reading the environment. */
void ompi_spare_children(void)
{
    char *audit = getenv("LD_AUDIT");
    if (audit)
        opal_remove_audit(audit);
    if (audit && !*audit)
        unsetenv("LD_AUDIT");
    const char *port = getenv("PMI_PORT");
    if (port && strcmp(port, OPAL_NO_PMI_PORT) == 0)
        unsetenv("PMI_PORT");
}

/* From the top, such an int has 2 bits that are 0 for null and 1 for predefined, 4 bits for the
 * kind, 10 of zero, and 16 for a datatype's size and a number. */
bool ompi_is_mpich_constant(const void *handle)
{
    const uintptr_t value = (uintptr_t)handle, kind = value >> 26 & 15;
    const bool is_null = (value & ~(15u << 26)) == 0;
    const bool is_predefined = value >> 30 == 1 && (value >> 16 & 1023) == 0;
    return kind != 0 && (is_null || is_predefined);
}
