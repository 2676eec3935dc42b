/* A setting is a name and a text that the user gave, from any source; a parameter is a row of a
 * table that gives it a type and a meaning. Settings are
 * added by one thread before mca_init, and by mca_init; afterwards they are constant. */
#ifndef MCA_BASE_SETTINGS_H
#define MCA_BASE_SETTINGS_H

#include "mca/base/mca.h"
#include "mca/base/text.h"

/* Weakest first. */
enum mca_source {
    MCA_FROM_FILE,
    MCA_FROM_TUNE_FILE,
    MCA_FROM_PRTE_ENVIRONMENT,
    MCA_FROM_OMPI_ENVIRONMENT,
    MCA_FROM_WEFT_ENVIRONMENT,
    MCA_FROM_COMMAND_LINE,
    MCA_FROM_OVERRIDE_FILE
};

/* The name of a file's "-x VAR=value" lines, whose value is what follows the -x. */
#define MCA_EXPORT_SETTING "-x"

enum { MCA_SETTINGS_MAX = 4096 };

struct mca_setting {
    const char *name; /* in lower case */
    const char *value;
    enum mca_source source;
    const char *origin; /* "command line", "environment (VARIABLE)" or "file (PATH:LINE)" */
    struct mca_setting *next;
};

/* In the order of reading. Within one source the later of two wins, except in the environment. */
OPAL_API const struct mca_setting *mca_settings(void);

/* `origin` is copied, like the rest. */
OPAL_API weft_status mca_settings_add(const char *name, const char *value, enum mca_source source,
                                      const char *origin, struct opal_reason *reason);

/* Where the parameter's name starts in "WEFT_MCA_name=value" or its like; NULL in any other. */
OPAL_API const char *mca_variable_parameter(const char *assignment, enum mca_source *source);

/* Adds the setting that such a variable stands for; ignores other variables. */
OPAL_API weft_status mca_settings_add_variable(const char *assignment, struct opal_reason *reason);

/* Adds a file's lines: "name = value", "--mca name value" and "-x VAR[=value]". */
weft_status mca_settings_parse(const struct mca_text *text, enum mca_source source,
                               struct opal_reason *reason);

/* The same for each of `paths`, which commas separate. The first is the strongest. */
OPAL_API weft_status mca_settings_read(const char *paths, enum mca_source source,
                                       struct opal_reason *reason);

/* The setting that gives `param` its value, or NULL. */
OPAL_API const struct mca_setting *mca_setting_for(const struct mca_param *param);

/* Whether `name` is the parameter's own or one of its aliases. */
OPAL_API bool mca_param_answers_to(const struct mca_param *param, const char *name);

/* Where the site's files are: WEFT_SYSCONFDIR, or else the installation's. */
OPAL_API const char *mca_site_directory(void);

/* For mca_init: the environment and the usual files. */
weft_status mca_settings_load(struct opal_reason *reason);

/* Forgets them all. Only before mca_init, whose parameters point into them. */
void mca_settings_clear(void);

#endif
