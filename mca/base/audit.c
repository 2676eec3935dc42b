/* Finds the mistakes in the user's settings before they can spoil a job. */
#include <string.h>

#include "mca/base/compat.h"
#include "mca/base/foreign.h"
#include "mca/base/globals.h"
#include "mca/base/help.h"
#include "mca/base/private.h"
#include "mca/base/value.h"

/* Whether the parameter's name starts with the component's, by any alias. */
static bool belongs_to(const char *name, const struct mca_component_info *info)
{
    const size_t framework_length = strlen(info->framework);
    if (strncmp(name, info->framework, framework_length) != 0 || name[framework_length] != '_')
        return false;
    const char *rest = name + framework_length + 1;
    const size_t length = strlen(info->name);
    const struct mca_substitute *alias =
        mca_compat_substitute(info->framework, rest, strcspn(rest, "_"));
    return (!strncmp(rest, info->name, length) && rest[length] == '_') ||
           (alias && alias->is_alias && !strcmp(alias->ours, info->name));
}

/* `*unavailable` tells that the component is there, but cannot be loaded on this host. */
static weft_status load_owner(const char *name, bool *unavailable)
{
    struct mca_component_info info;
    for (size_t i = 0; mca_component_at(i, &info); i++) {
        if (!belongs_to(name, &info))
            continue;
        const weft_status status = mca_load(i, &info);
        *unavailable = !info.component;
        if (info.component)
            return status;
    }
    return WEFT_OK;
}

static void warn_unknown(const struct mca_setting *setting)
{
    struct mca_guess guess = {.typed = setting->name};
    struct mca_param_info info;
    for (size_t i = 0; mca_param_at(i, &info); i++)
        mca_guess_offer(&guess, info.param->name);
    opal_log_once(setting->name, "ignoring unknown parameter %s, from %s. %s%s%s", setting->name,
                  setting->origin, guess.nearest ? "Did you mean " : "",
                  guess.nearest ? guess.nearest : "weft_info --all lists the real ones",
                  guess.nearest ? "?" : ".");
}

static void note_if_ignored(const struct mca_setting *setting, const struct mca_foreign *foreign)
{
    if (foreign->reason && !mca_value_asks_nothing(setting->value, foreign->harmless) &&
        mca_setting_for(&(struct mca_param){.name = setting->name}) == setting)
        opal_log_once(setting->name, "ignoring %s=%.100s, from %s: %s", setting->name,
                      setting->value, setting->origin, foreign->reason);
}

static weft_status audit_setting(const struct mca_setting *setting, bool is_launcher)
{
    struct mca_param_info info;
    if (!strcmp(setting->name, MCA_EXPORT_SETTING) || mca_param_find(setting->name, &info))
        return WEFT_OK;
    bool unavailable = false;
    weft_status status = load_owner(setting->name, &unavailable);
    if (status != WEFT_OK || unavailable || mca_param_find(setting->name, &info))
        return status;
    const struct mca_foreign *foreign = mca_foreign_find(setting->name);
    /* An alias need not start with its component's name, and a guess needs every real name. */
    if (!foreign || foreign->kind == MCA_FOREIGN_ALIAS)
        status = mca_load_all();
    if (status != WEFT_OK || !mca_globals.warn_unknown_params ||
        mca_param_find(setting->name, &info))
        return status;
    if (!foreign)
        warn_unknown(setting);
    else if (is_launcher || foreign->kind != MCA_FOREIGN_LAUNCHER)
        note_if_ignored(setting, foreign);
    return WEFT_OK;
}

/* The loader tells of the other components as it opens them. */
static void trace_linked_components(void)
{
    struct mca_component_info info;
    for (size_t i = 0; mca_component_at(i, &info) && !info.path; i++)
        if (strcmp(info.name, "base") != 0 && mca_is_allowed(info.framework, info.name))
            opal_trace(mca_verbosity(info.framework), 1, "%s %s is selected; it is part of libweft",
                       info.framework, info.name);
}

static weft_status audit(bool is_launcher)
{
    weft_status status = mca_init();
    trace_linked_components();
    for (const char *const *name = mca_frameworks; status == WEFT_OK && *name; name++) {
        status = mca_check_selection(*name);
        mca_explain_substitutes(*name);
    }
    for (const struct mca_setting *setting = mca_settings(); status == WEFT_OK && setting;
         setting = setting->next)
        status = audit_setting(setting, is_launcher);
    return status;
}

weft_status mca_audit(void)
{
    return audit(false);
}

weft_status mca_audit_launcher(void)
{
    return audit(true);
}
