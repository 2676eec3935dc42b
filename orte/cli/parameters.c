#include "orte/cli/parameters.h"

#include <stdlib.h>
#include <string.h>

#include "mca/base/catalog.h"
#include "mca/base/globals.h"

static weft_status add_settings(const struct orte_cmdline *cmdline, struct opal_reason *reason)
{
    weft_status status = WEFT_OK;
    char **pairs = cmdline->parameters.items;
    for (size_t i = 0; status == WEFT_OK && i < cmdline->parameters.count; i += 2)
        status =
            mca_settings_add(pairs[i], pairs[i + 1], MCA_FROM_COMMAND_LINE, "command line", reason);
    /* "-x OMPI_MCA_btl=tcp" is a setting too, where it covers every program. */
    struct orte_strings exports = {0};
    orte_strings_add_all(&exports, &cmdline->exports);
    if (!cmdline->appfile)
        orte_strings_add_all(&exports, &cmdline->programs[0].exports);
    if (!cmdline->appfile && cmdline->program_count == 1)
        orte_strings_add_all(&exports, &cmdline->programs[0].own_exports);
    for (size_t i = exports.count; status == WEFT_OK && i > 0; i--)
        status = mca_settings_add_variable(exports.items[i - 1], reason);
    for (size_t i = cmdline->tune_files.count; status == WEFT_OK && i > 0; i--)
        status = mca_settings_read(cmdline->tune_files.items[i - 1], MCA_FROM_TUNE_FILE, reason);
    return status;
}

weft_status orte_load_parameters(const struct orte_cmdline *cmdline)
{
    struct opal_reason reason;
    const weft_status status = add_settings(cmdline, &reason);
    if (status != WEFT_OK) {
        opal_log("%s", reason.text);
        return status;
    }
    return mca_audit_launcher();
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

/* The registered parameter of that name, with its aliases; or `unchecked` if its component is not
 * loaded. */
static const struct mca_param *param_or(const struct mca_param *unchecked)
{
    struct mca_param_info info;
    return mca_param_find(unchecked->name, &info) ? info.param : unchecked;
}

/* A setting travels as OMPI_MCA_, so that a script which wraps a rank can still change it with
 * either prefix. The stronger WEFT_MCA_ is added only if an inherited variable would otherwise win.
 */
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

weft_status orte_plan_settings(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                               struct opal_reason *reason)
{
    struct orte_strings settings = {0};
    for (const struct mca_setting *setting = mca_settings(); setting; setting = setting->next)
        if (strcmp(setting->name, MCA_EXPORT_SETTING) != 0)
            pass_on(setting, &settings);
    char **pairs = cmdline->pmix_parameters.items;
    for (size_t i = 0; i < cmdline->pmix_parameters.count; i += 2) {
        const char *name = orte_text("PMIX_MCA_%s", pairs[i]);
        if (setenv(name, pairs[i + 1], 1) != 0)
            return opal_fail(reason, WEFT_ERR_INVALID, "--pmixmca cannot set %.100s", name);
        orte_strings_add(&settings, orte_text("%s=%s", name, pairs[i + 1]));
    }
    orte_strings_add(&settings, orte_text("%s=1", MCA_AUDITED_VARIABLE));
    plan->settings = orte_strings_list(&settings);
    return WEFT_OK;
}

bool orte_variable_is_overruled(const char *assignment)
{
    enum mca_source source;
    const char *start = mca_variable_parameter(assignment, &source);
    if (!start)
        return false;
    const struct mca_param unchecked = {.name = orte_text("%.*s", (int)strcspn(start, "="), start)};
    const struct mca_setting *setting = mca_setting_for(param_or(&unchecked));
    return setting && setting->source >= MCA_FROM_COMMAND_LINE;
}
