#include "orte/cli/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/base/catalog.h"
#include "mca/base/globals.h"

static weft_status add_settings(const struct orte_request *request, struct opal_reason *reason)
{
    weft_status status = WEFT_OK;
    char **pairs = request->parameters.items;
    for (size_t i = 0; status == WEFT_OK && i < request->parameters.count; i += 2)
        status =
            mca_settings_add(pairs[i], pairs[i + 1], MCA_FROM_COMMAND_LINE, "command line", reason);
    /* "-x OMPI_MCA_btl=tcp" is a setting too, where it covers every program. */
    struct orte_strings exports = {0};
    orte_strings_add_all(&exports, &request->exports);
    if (!request->appfile)
        orte_strings_add_all(&exports, &request->sections[0].exports);
    if (!request->appfile && request->section_count == 1)
        orte_strings_add_all(&exports, &request->sections[0].own_exports);
    for (size_t i = exports.count; status == WEFT_OK && i > 0; i--)
        status = mca_settings_add_variable(exports.items[i - 1], reason);
    for (size_t i = request->tune_files.count; status == WEFT_OK && i > 0; i--)
        status = mca_settings_read(request->tune_files.items[i - 1], MCA_FROM_TUNE_FILE, reason);
    return status;
}

weft_status orte_load_parameters(const struct orte_request *request)
{
    struct opal_reason reason;
    const weft_status status = add_settings(request, &reason);
    if (status != WEFT_OK) {
        opal_log("%s", reason.text);
        return status;
    }
    return mca_audit_launcher();
}

static bool has_prefix(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

/* Whether a variable that the ranks inherit could be taken in place of this setting. */
static bool is_contested(const struct mca_setting *setting, const struct mca_param *param)
{
    for (const struct mca_setting *other = mca_settings(); other; other = other->next) {
        const bool is_replaced =
            other->source == MCA_FROM_OMPI_ENVIRONMENT && !strcmp(other->name, setting->name);
        if (other != setting && !is_replaced && mca_param_answers_to(param, other->name) &&
            (other->source == MCA_FROM_OMPI_ENVIRONMENT ||
             other->source == MCA_FROM_WEFT_ENVIRONMENT))
            return true;
    }
    return false;
}

/* The registered parameter of that name, if its component is loaded. */
static const struct mca_param *param_or(const struct mca_param *unchecked)
{
    struct mca_param_info info;
    return mca_param_find(unchecked->name, &info) ? info.param : unchecked;
}

/* Settings travel under the weaker prefix where they can, so that a script which wraps a rank can
 * still change one with either. */
static void pass_on(const struct mca_setting *setting, struct orte_strings *settings)
{
    const struct mca_param unchecked = {.name = setting->name};
    const struct mca_param *param = param_or(&unchecked);
    if (mca_setting_for(param) != setting)
        return;
    /* Those files may not exist elsewhere, and all that they say is passed on here. */
    const bool names_files = param->value == &mca_globals.param_files && *setting->value;
    const char *value = names_files ? "none" : setting->value;
    if (setting->source != MCA_FROM_WEFT_ENVIRONMENT)
        orte_strings_add(settings, orte_text("OMPI_MCA_%s=%s", setting->name, value));
    if (setting->source == MCA_FROM_WEFT_ENVIRONMENT || is_contested(setting, param))
        orte_strings_add(settings, orte_text("WEFT_MCA_%s=%s", param->name, value));
}

static weft_status list_settings(const struct orte_request *request, struct orte_plan *plan,
                                 struct opal_reason *reason)
{
    struct orte_strings settings = {0};
    for (const struct mca_setting *setting = mca_settings(); setting; setting = setting->next)
        if (strcmp(setting->name, MCA_EXPORT_SETTING) != 0)
            pass_on(setting, &settings);
    char **pairs = request->pmix_parameters.items;
    for (size_t i = 0; i < request->pmix_parameters.count; i += 2) {
        const char *name = orte_text("PMIX_MCA_%s", pairs[i]);
        if (setenv(name, pairs[i + 1], 1) != 0)
            return opal_fail(reason, WEFT_ERR_INVALID, "--pmixmca cannot set %.100s", name);
        orte_strings_add(&settings, orte_text("%s=%s", name, pairs[i + 1]));
    }
    orte_strings_add(&settings, orte_text("%s=1", MCA_AUDITED_VARIABLE));
    plan->settings = orte_strings_list(&settings);
    return WEFT_OK;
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
    return everything || has_prefix(variable, "OMPI_") || has_prefix(variable, "WEFT_");
}

static char **list_forwarded(bool everything)
{
    struct orte_strings forwarded = {0};
    for (char **variable = environ; *variable; variable++)
        if (strchr(*variable, '=') && is_forwarded(*variable, everything))
            orte_strings_add(&forwarded, orte_text("%s", *variable));
    return orte_strings_list(&forwarded);
}

/* Left to -x, the variable of a parameter would replace the one that carries --mca's value. */
static bool is_overruled(const char *assignment)
{
    enum mca_source source;
    const char *start = mca_variable_parameter(assignment, &source);
    if (!start)
        return false;
    const struct mca_param unchecked = {.name = orte_text("%.*s", (int)strcspn(start, "="), start)};
    const struct mca_setting *setting = mca_setting_for(param_or(&unchecked));
    return setting && setting->source >= MCA_FROM_COMMAND_LINE;
}

static void add_variable(struct orte_strings *env, const char *assignment)
{
    if (!is_overruled(assignment))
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
static weft_status export_own(const struct orte_section *section, struct orte_strings *env,
                              struct opal_reason *reason)
{
    for (size_t i = 0; i < section->unset.count; i++) {
        char *name = section->unset.items[i];
        if (!*name || strchr(name, '='))
            return opal_fail(reason, WEFT_ERR_INVALID, "--unset-env needs a name, not \"%.100s\"",
                             name);
        orte_strings_add(env, name);
    }
    return export_all(&section->own_exports, "--envlist", env, reason);
}

weft_status orte_plan_environment(const struct orte_request *request, struct orte_plan *plan,
                                  struct opal_reason *reason)
{
    plan->forwarded = list_forwarded(request->forward_environment);
    struct orte_strings common = {0};
    weft_status status = list_settings(request, plan, reason);
    if (status == WEFT_OK)
        status = export_from_parameters(&common, reason);
    if (status == WEFT_OK)
        status = export_all(&request->listed_exports, "--genvlist", &common, reason);
    if (status == WEFT_OK)
        status = export_all(&request->exports, "-x", &common, reason);
    for (size_t i = 0, total = 0; status == WEFT_OK && i < request->section_count; i++) {
        struct orte_strings env = {0};
        orte_strings_add_all(&env, &common);
        const size_t inherited = env.count;
        status = export_all(&request->sections[i].exports, "-x", &env, reason);
        for (size_t k = inherited; !request->appfile && k < env.count; k++)
            orte_strings_add(&common, env.items[k]);
        if (status == WEFT_OK)
            status = export_own(&request->sections[i], &env, reason);
        plan->apps[i].env = orte_strings_list(&env);
        total += env.count;
        if (total > ORTE_EXPORTS_MAX)
            status = refuse_exports(reason);
    }
    return status;
}
