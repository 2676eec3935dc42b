#include "orte/cli/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/base/globals.h"
#include "mca/base/settings.h"
#include "orte/cli/parameters.h"

static bool has_prefix(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static bool is_forwarded(const char *variable, bool everything)
{
    /* These describe this host, this login or the job that mpirun itself is a rank of. */
    static const char *const never[] = {
        "HOSTNAME=", "HOST=", "PWD=",    "OLDPWD=",          "_=",
        "SSH_",      "PMIX_", "SLURMD_", "XDG_RUNTIME_DIR=", "OMPI_COMM_WORLD_"};
    for (size_t i = 0; i < opal_count_of(never); i++)
        if (has_prefix(variable, never[i]))
            return has_prefix(variable, "PMIX_MCA_");
    return everything || has_prefix(variable, "OMPI_") || has_prefix(variable, "WEFT_") ||
           has_prefix(variable, "FI_PROVIDER=");
}

static char **list_forwarded(bool everything)
{
    struct orte_strings forwarded = {0};
    for (char **variable = environ; *variable; variable++)
        if (strchr(*variable, '=') && is_forwarded(*variable, everything))
            orte_strings_add(&forwarded, orte_text("%s", *variable));
    return orte_strings_list(&forwarded);
}

static void add_variable(struct orte_strings *env, const char *assignment)
{
    if (!orte_variable_is_overruled(assignment))
        orte_strings_add(env, orte_text("%s", assignment));
}

static weft_status refuse_exports(struct opal_reason *reason)
{
    return opal_fail(reason, WEFT_ERR_LIMIT, "the programs' -x variables come to more than %d",
                     ORTE_EXPORTS_MAX);
}

/* `entry` is NAME, NAME=VALUE or PREFIX*. */
static weft_status export(const char *entry, const char *source, struct orte_strings *env,
                          struct opal_reason *reason)
{
    const size_t length = strcspn(entry, "=");
    if (length == 0 || *entry == '-' || strcspn(entry, " \t") < length)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s needs NAME or NAME=VALUE, not \"%.100s\"",
                         source, entry);
    if (env->count >= ORTE_EXPORTS_MAX)
        return refuse_exports(reason);
    if (entry[length]) {
        add_variable(env, entry);
        return WEFT_OK;
    }
    const bool is_pattern = entry[length - 1] == '*';
    const char *prefix =
        is_pattern ? orte_text("%.*s", (int)length - 1, entry) : orte_text("%s=", entry);
    for (char **variable = environ; *variable; variable++)
        if (has_prefix(*variable, prefix) && strchr(*variable, '='))
            add_variable(env, *variable);
    if (!is_pattern && !getenv(entry))
        opal_log_once(entry, "%s names %s, which is not set here", source, entry);
    return WEFT_OK;
}

static weft_status export_all(const struct orte_strings *entries, const char *source,
                              struct orte_strings *env, struct opal_reason *reason)
{
    weft_status status = WEFT_OK;
    for (size_t i = 0; status == WEFT_OK && i < entries->count; i++)
        status = export(entries->items[i], source, env, reason);
    return status;
}

static weft_status export_from_parameters(struct orte_strings *env, struct opal_reason *reason)
{
    weft_status status = WEFT_OK;
    for (enum mca_source source = MCA_FROM_FILE; source <= MCA_FROM_OVERRIDE_FILE; source++)
        for (const struct mca_setting *setting = mca_settings(); status == WEFT_OK && setting;
             setting = setting->next)
            if (setting->source == source && !strcmp(setting->name, MCA_EXPORT_SETTING))
                status =
                    export(setting->value, orte_text("-x in %s", setting->origin), env, reason);
    char *rest = orte_text("%s", mca_globals.env_list);
    for (char *entry; status == WEFT_OK && (entry = strsep(&rest, mca_globals.env_list_delimiter));)
        if (entry[strspn(entry, " \t")])
            status = export(entry + strspn(entry, " \t"), "mca_base_env_list", env, reason);
    return status;
}

/* Adds the variables that are for this program alone. A bare name removes one. */
static weft_status export_own(const struct orte_program_args *program, struct orte_strings *env,
                              struct opal_reason *reason)
{
    for (size_t i = 0; i < program->unset.count; i++) {
        char *name = program->unset.items[i];
        if (!*name || strchr(name, '='))
            return opal_fail(reason, WEFT_ERR_INVALID, "--unset-env needs a name, not \"%.100s\"",
                             name);
        orte_strings_add(env, name);
    }
    return export_all(&program->own_exports, "--envlist", env, reason);
}

weft_status orte_plan_environment(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                                  struct opal_reason *reason)
{
    plan->forwarded = list_forwarded(cmdline->forward_environment);
    struct orte_strings common = {0};
    weft_status status = orte_plan_settings(cmdline, plan, reason);
    if (status == WEFT_OK)
        status = export_from_parameters(&common, reason);
    if (status == WEFT_OK)
        status = export_all(&cmdline->listed_exports, "--genvlist", &common, reason);
    if (status == WEFT_OK)
        status = export_all(&cmdline->exports, "-x", &common, reason);
    for (size_t i = 0, total = 0; status == WEFT_OK && i < cmdline->program_count; i++) {
        struct orte_strings env = {0};
        orte_strings_add_all(&env, &common);
        const size_t inherited = env.count;
        status = export_all(&cmdline->programs[i].exports, "-x", &env, reason);
        for (size_t k = inherited; !cmdline->appfile && k < env.count; k++)
            orte_strings_add(&common, env.items[k]);
        if (status == WEFT_OK)
            status = export_own(&cmdline->programs[i], &env, reason);
        plan->apps[i].env = orte_strings_list(&env);
        total += env.count;
        if (total > ORTE_EXPORTS_MAX)
            status = refuse_exports(reason);
    }
    return status;
}
