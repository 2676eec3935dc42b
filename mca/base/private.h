/* What the files of mca/base share. */
#ifndef MCA_BASE_PRIVATE_H
#define MCA_BASE_PRIVATE_H

#include "mca/base/catalog.h"

/* registry.c. Logs a bad value. */
weft_status mca_register(const struct mca_param *params, const struct mca_component *owner);

/* frameworks.c: each framework's own two parameters. */
extern const struct mca_param mca_framework_params[];

/* Fails, with a message, if the framework's parameter asks for a component that is not there. */
weft_status mca_check_selection(const char *framework);

/* Says so if that parameter gets other components than it asks for, which do the same work. */
void mca_explain_substitutes(const char *framework);

/* loader.c */
weft_status mca_register_linked(void);

/* Loads the component at that index unless it was tried before. Only a bad setting fails. */
weft_status mca_load(size_t index, struct mca_component_info *info);

/* Fails, with a message, if memory ran out while the components were listed. */
weft_status mca_list_components(void);

/* elf.c. `*reach` is 0 unless the file declares one. */
weft_status mca_inspect_file(const char *path, enum mca_reach *reach, struct opal_reason *reason);

/* settings.c: a file's "-x entry". */
weft_status mca_settings_add_export(const char *entry, enum mca_source source, const char *origin,
                                    struct opal_reason *reason);

/* globals.c */
extern const struct mca_param mca_global_params[];

#endif
