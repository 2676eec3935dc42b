/* Every component and parameter, for mpirun, weft_info and MPI_T. Any thread, after mca_init.
 * Both lists only grow, so an index keeps its meaning; what they point to lasts for ever. */
#ifndef MCA_BASE_CATALOG_H
#define MCA_BASE_CATALOG_H

#include "mca/base/settings.h"

/* Their names. The list ends with NULL. */
OPAL_API extern const char *const mca_frameworks[];

struct mca_component_info {
    const char *framework;
    const char *name;                      /* "base" for what a framework itself declares */
    const char *path;                      /* NULL if it is part of libweft */
    const struct mca_component *component; /* NULL unless it is loaded */
    const char *failure;                   /* why it could not be, or NULL */
    bool lacks_library;                    /* that is why, and the file itself is sound */
};

/* Loads every component that this host can, whatever the parameters select, and registers its
 * parameters. Fails, with a message, only for a bad setting. */
OPAL_API weft_status mca_load_all(void);

/* False past the end. Loads nothing. */
OPAL_API bool mca_component_at(size_t index, struct mca_component_info *info);

/* The `weft` folder beside libweft. */
OPAL_API const char *mca_component_directory(void);

struct mca_param_info {
    const struct mca_param *param;
    const struct mca_component *owner; /* NULL for a table that was registered by itself */
    const struct mca_setting *setting; /* NULL for the default */
};

/* False past the end, or if no registered parameter answers to `name`. */
OPAL_API bool mca_param_at(size_t index, struct mca_param_info *info);
OPAL_API bool mca_param_find(const char *name, struct mca_param_info *info);

/* Refuses bad values and unknown components, and warns of names that are unknown or have no
 * effect. Opens only the components that the settings concern. Logs its errors. */
OPAL_API weft_status mca_audit(void);

/* The same for mpirun, which also answers for the parameters of Open MPI's launcher. A rank does
 * not, as its launcher may be Open MPI's. */
OPAL_API weft_status mca_audit_launcher(void);

/* mpirun sets this variable for its ranks, which then need not audit. */
#define MCA_AUDITED_VARIABLE "WEFT_PARAMETERS_CHECKED"

/* For mpi_show_mca_params: logs the parameters from the `sources` named, with commas. */
OPAL_API void mca_show_params(const char *sources);

#endif
