/* Finds the mistakes in the user's settings before they can spoil a job. */
#include <string.h>

#include "mca/base/compat.h"
#include "mca/base/globals.h"
#include "mca/base/help.h"
#include "mca/base/private.h"

/* Whether the parameter's name starts with the component's, by any alias. */
static bool belongs_to(const char *name, const struct mca_component_info *info)
{
    const size_t framework_length = strlen(info->framework);
    if (strncmp(name, info->framework, framework_length) != 0 || name[framework_length] != '_')
        return false;
    const char *rest = name + framework_length + 1;
    const size_t length = strlen(info->name);
    const struct mca_stand_in *alias =
        mca_compat_stand_in(info->framework, rest, strcspn(rest, "_"));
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

static weft_status audit_setting(const struct mca_setting *setting)
{
    struct mca_param_info info;
    if (!strcmp(setting->name, MCA_EXPORT_SETTING) || mca_param_find(setting->name, &info))
        return WEFT_OK;
    bool unavailable = false;
    /* The one alias that is also on the list of foreign names, for builds without its owner. */
    const bool is_pinning = !strcmp(setting->name, "mpi_leave_pinned");
    weft_status status = load_owner(is_pinning ? "btl_openib_" : setting->name, &unavailable);
    if (status != WEFT_OK || unavailable || mca_param_find(setting->name, &info) ||
        mca_compat_is_foreign(setting->name))
        return status;
    /* It may be an alias that does not tell its component. If not, we need all names to guess. */
    status = mca_load_all();
    if (status == WEFT_OK && mca_globals.warn_unknown_params &&
        !mca_param_find(setting->name, &info))
        warn_unknown(setting);
    return status;
}

weft_status mca_audit(void)
{
    weft_status status = mca_init();
    /* The loader, which speaks for other components, never sees the engine. */
    opal_trace(mca_verbosity("pml"), 1, "pml ob1 is selected; it is part of libweft");
    for (const char *const *name = mca_frameworks; status == WEFT_OK && *name; name++) {
        status = mca_check_selection(*name);
        mca_explain_stand_ins(*name);
    }
    for (const struct mca_setting *setting = mca_settings(); status == WEFT_OK && setting;
         setting = setting->next)
        status = audit_setting(setting);
    return status;
}
