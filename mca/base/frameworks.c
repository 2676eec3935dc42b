/* The frameworks, and the choice among their components. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "mca/base/compat.h"
#include "mca/base/private.h"

#define FRAMEWORKS(X)                \
    X(btl, "transports")             \
    X(coll, "collective components") \
    X(io, "file components")         \
    X(oob, "daemon transports")      \
    X(osc, "one-sided components")   \
    X(plm, "daemon launchers")       \
    X(pml, "messaging engines")      \
    X(ras, "sources of hosts")

#define INDEX(name, what) FRAMEWORK_##name,
enum { FRAMEWORKS(INDEX) FRAMEWORK_COUNT };

#define NAME(name, what) #name,
const char *const mca_frameworks[] = {FRAMEWORKS(NAME) NULL};

static struct framework {
    const char *selection;
    int verbosity;
} frameworks[FRAMEWORK_COUNT];

#define SEPARATORS ", \t"

static weft_status check_list(const char *text, struct opal_reason *reason)
{
    text += strspn(text, SEPARATORS);
    for (text += *text == '^'; *text; text++) {
        if (*text == '^')
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "^ goes once, at the start, and excludes the whole list");
        if (!isalnum((unsigned char)*text) && !strchr(SEPARATORS "_", *text))
            return opal_fail(reason, WEFT_ERR_INVALID, "expected names separated by commas");
    }
    return WEFT_OK;
}

static const char *const verbosity_words[] = {"none=-1",  "error=0", "component=10",
                                              "warn=20",  "info=40", "trace=60",
                                              "debug=80", "max=100", NULL};

#define ROWS(framework, what)                                          \
    {#framework,                                                       \
     MCA_STRING,                                                       \
     2,                                                                \
     &frameworks[FRAMEWORK_##framework].selection,                     \
     "",                                                               \
     "The " what " to use: a,b allows only those, ^a,b all but those", \
     .check = check_list},                                             \
        {#framework "_base_verbose",                                   \
         MCA_INT,                                                      \
         8,                                                            \
         &frameworks[FRAMEWORK_##framework].verbosity,                 \
         "0",                                                          \
         "How much to log about the " what,                            \
         .choices = verbosity_words,                                   \
         .min = -1,                                                    \
         .max = 1000},
const struct mca_param mca_framework_params[] = {FRAMEWORKS(ROWS){0}};

static struct framework settings_of(const char *framework)
{
    mca_init();
    for (size_t i = 0; i < FRAMEWORK_COUNT; i++)
        if (!strcmp(mca_frameworks[i], framework))
            return frameworks[i];
    return (struct framework){.selection = ""};
}

int mca_verbosity(const char *framework)
{
    return settings_of(framework).verbosity;
}

/* One name in a list. A walk starts with {list, 0}. */
struct item {
    const char *text;
    size_t length;
};

static bool next_item(struct item *item)
{
    item->text += item->length;
    item->text += strspn(item->text, SEPARATORS "^");
    item->length = strcspn(item->text, SEPARATORS);
    return item->length > 0;
}

static bool item_is(struct item item, const char *name)
{
    return strlen(name) == item.length && !strncasecmp(item.text, name, item.length);
}

static bool is_exclusion(const char *list)
{
    return strchr(list, '^') != NULL;
}

/* Whether the list names the component, or an alias of it. With `loosely`, one of Open MPI's
 * components also counts for whatever does its work here. */
static bool names(const char *list, const char *framework, const char *component, bool loosely)
{
    for (struct item item = {list, 0}; next_item(&item);) {
        const struct mca_substitute *substitute =
            mca_compat_substitute(framework, item.text, item.length);
        if (item_is(item, component))
            return true;
        if (substitute && (loosely || substitute->is_alias) &&
            (!strcmp(substitute->ours, component) || !strcmp(substitute->ours, "*")))
            return true;
    }
    return false;
}

bool mca_is_requested(const char *framework, const char *component)
{
    const char *list = settings_of(framework).selection;
    return !is_exclusion(list) && names(list, framework, component, false);
}

bool mca_is_allowed(const char *framework, const char *component)
{
    const char *list = settings_of(framework).selection;
    const char *required = mca_compat_required(framework);
    if (is_exclusion(list))
        return !names(list, framework, component, false) ||
               (required && !strcmp(required, component));
    return !next_item(&(struct item){list, 0}) || names(list, framework, component, true);
}

static bool is_member(const struct mca_component_info *info, const char *framework)
{
    return !strcmp(info->framework, framework) && strcmp(info->name, "base") != 0;
}

static weft_status check_item(const char *framework, struct item item)
{
    struct opal_reason present = {""};
    struct mca_component_info info;
    for (size_t i = 0; mca_component_at(i, &info); i++) {
        if (!is_member(&info, framework))
            continue;
        if (item_is(item, info.name))
            return WEFT_OK;
        opal_fail(&present, WEFT_OK, "%s%s%s", present.text, *present.text ? ", " : "", info.name);
    }
    const struct mca_substitute *substitute =
        mca_compat_substitute(framework, item.text, item.length);
    if (substitute)
        return WEFT_OK;
    const struct mca_setting *setting = mca_setting_for(&(struct mca_param){.name = framework});
    opal_log_once(framework, "there is no %s component \"%.*s\", asked for by %s. Weft has: %s",
                  framework, (int)item.length, item.text, setting ? setting->origin : "default",
                  *present.text ? present.text : "none");
    return WEFT_ERR_NOT_FOUND;
}

weft_status mca_check_selection(const char *framework)
{
    const char *list = settings_of(framework).selection;
    weft_status status = WEFT_OK;
    if (!is_exclusion(list))
        for (struct item item = {list, 0}; status == WEFT_OK && next_item(&item);)
            status = check_item(framework, item);
    return status;
}

void mca_explain_substitutes(const char *framework)
{
    const char *list = settings_of(framework).selection;
    const char *required = mca_compat_required(framework);
    if (required && is_exclusion(list) && names(list, framework, required, false))
        opal_log_once(required,
                      "%s %s is used although it was excluded: nothing else does its work",
                      framework, required);
    for (struct item item = {list, 0}; !is_exclusion(list) && next_item(&item);) {
        const struct mca_substitute *substitute =
            mca_compat_substitute(framework, item.text, item.length);
        if (substitute && substitute->notice)
            opal_log_once(substitute->notice, "%s %s was asked for; %s", framework,
                          substitute->theirs, substitute->notice);
    }
}

static bool is_selected(const struct mca_selection *selection, const char *name)
{
    for (size_t i = 0; i < selection->count; i++)
        if (!strcmp(selection->components[i]->name, name))
            return true;
    return false;
}

static weft_status insert(struct mca_selection *selection, const struct mca_component *component,
                          enum mca_reach reach)
{
    if (selection->count == MCA_SELECTION_MAX) {
        opal_log("more than %d %s components; choose some with --mca %s", MCA_SELECTION_MAX,
                 component->framework, component->framework);
        return WEFT_ERR_LIMIT;
    }
    size_t at = selection->count++;
    for (; at > 0 && selection->components[at - 1]->priority < component->priority; at--) {
        selection->components[at] = selection->components[at - 1];
        selection->reaches[at] = selection->reaches[at - 1];
    }
    selection->components[at] = component;
    selection->reaches[at] = reach;
    return WEFT_OK;
}

static weft_status check_requested_are_loaded(const char *framework,
                                              const struct mca_selection *selection)
{
    struct mca_component_info info;
    for (size_t i = 0; mca_component_at(i, &info); i++)
        if (is_member(&info, framework) && info.failure && mca_is_requested(framework, info.name) &&
            !is_selected(selection, info.name)) {
            opal_log_once(framework, "%s %s was asked for, but cannot be loaded: %s", framework,
                          info.name, info.failure);
            return WEFT_ERR_NOT_FOUND;
        }
    return WEFT_OK;
}

static weft_status select_components(const char *framework, enum mca_reach farthest,
                                     struct mca_selection *selection)
{
    selection->count = 0;
    weft_status status = mca_init();
    if (status == WEFT_OK)
        status = mca_list_components();
    if (status == WEFT_OK)
        status = mca_check_selection(framework);
    struct mca_component_info info;
    for (size_t i = 0; status == WEFT_OK && mca_component_at(i, &info); i++) {
        if (!is_member(&info, framework) || !mca_is_allowed(framework, info.name) ||
            is_selected(selection, info.name))
            continue;
        enum mca_reach reach = 0;
        if (farthest && info.path)
            mca_inspect_file(info.path, &reach, NULL); /* loading reports its flaws */
        if (reach > farthest)
            continue;
        status = mca_load(i, &info);
        if (status == WEFT_OK && info.component)
            status = insert(selection, info.component, reach);
    }
    return status == WEFT_OK ? check_requested_are_loaded(framework, selection) : status;
}

weft_status mca_select(const char *framework, struct mca_selection *selection)
{
    return select_components(framework, 0, selection);
}

weft_status mca_select_within(const char *framework, enum mca_reach reach,
                              struct mca_selection *selection)
{
    return select_components(framework, reach, selection);
}
