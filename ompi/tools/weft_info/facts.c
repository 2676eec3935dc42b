/* What weft_info says of the installation itself. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "ompi/tools/weft_info/info.h"
#include "opal/installation.h"
#include "opal/replacement.h"

size_t info_list_paths(const char *name, struct info_fact *facts)
{
    const struct opal_installation *own = opal_installation();
    static char audit[PATH_MAX + sizeof OPAL_AUDIT_FILE];
    snprintf(audit, sizeof audit, "%s/" OPAL_AUDIT_FILE, mca_component_directory());
    const struct info_fact paths[] = {{"path:prefix", "Prefix", own->prefix},
                                      {"path:bindir", "Bindir", own->bindir},
                                      {"path:libdir", "Libdir", own->libdir},
                                      {"path:incdir", "Incdir", own->includedir},
                                      {"path:pkglibdir", "Pkglibdir", mca_component_directory()},
                                      {"path:sysconfdir", "Sysconfdir", mca_site_directory()},
                                      {"path:audit", "Audit library", audit}};
    size_t count = 0;
    for (size_t i = 0; i < opal_count_of(paths); i++)
        if (!strcmp(name, "all") || !strcmp(name, paths[i].key + strlen("path:")))
            facts[count++] = paths[i];
    return count;
}

#ifdef WEFT_FC_BINDING_HEADER
#define HAS_FORTRAN "yes"
#else
#define HAS_FORTRAN "no"
#endif

/* The keys and labels are the ones that scripts look for in ompi_info. */
static const struct info_fact identity[] = {
    {"package", "Package", PACKAGE_NAME},
    {"ompi:version:full", "Weft", PACKAGE_VERSION},
    {"compatibility", "Open MPI", "same command lines and parameter names"}};

static const struct info_fact build[] = {
    {"mpi-api:version:full", "MPI API", "5.0.0"},
    {"compiler:c:version", "C compiler version", __VERSION__},
    {"bindings:c", "C bindings", "yes"},
    {"bindings:mpif.h", "Fort mpif.h", HAS_FORTRAN},
    {"bindings:use_mpi", "Fort use mpi", HAS_FORTRAN},
    {"bindings:use_mpi_f08", "Fort use mpi_f08", HAS_FORTRAN},
    {"bindings:use_mpi_f08:subarrays-supported", "Fort mpi_f08 subarrays", HAS_FORTRAN},
    {"option:threads", "Thread support", "posix (MPI_THREAD_MULTIPLE: yes)"},
    {"mca:mpi:base:param:mpi_built_with_cuda_support:value", "CUDA support", "false"}};

size_t info_list_identity(struct info_fact *facts)
{
    memcpy(facts, identity, sizeof identity);
    return opal_count_of(identity);
}

size_t info_list_build(struct info_fact *facts)
{
    memcpy(facts, build, sizeof build);
    return opal_count_of(build);
}
