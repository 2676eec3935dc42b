#include "mca/base/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/compat.h"
#include "mca/base/private.h"

static struct mca_setting *first;
static struct mca_setting **last = &first;
static size_t count;

const struct mca_setting *mca_settings(void)
{
    return first;
}

void mca_settings_clear(void)
{
    for (struct mca_setting *next; first; first = next) {
        next = first->next;
        free(first);
    }
    last = &first;
    count = 0;
}

static weft_status add(const char *name, size_t name_length, const char *value,
                       enum mca_source source, const char *origin, struct opal_reason *reason)
{
    if (count == MCA_SETTINGS_MAX)
        return opal_fail(reason, WEFT_ERR_LIMIT, "more than %d settings", MCA_SETTINGS_MAX);
    struct mca_setting *setting =
        malloc(sizeof *setting + name_length + strlen(value) + strlen(origin) + 3);
    if (!setting)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    char *text = (char *)(setting + 1);
    *setting = (struct mca_setting){.name = text, .source = source};
    for (size_t i = 0; i < name_length; i++)
        *text++ = (char)tolower((unsigned char)name[i]);
    *text++ = '\0';
    setting->value = text;
    text = stpcpy(text, value) + 1;
    setting->origin = text;
    memcpy(text, origin, strlen(origin) + 1);
    *last = setting;
    last = &setting->next;
    count++;
    return WEFT_OK;
}

weft_status mca_settings_add(const char *name, const char *value, enum mca_source source,
                             const char *origin, struct opal_reason *reason)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || *at == '_' || (at > name && (*at == '-' || *at == '.')))
        at++;
    if (at == name || *at)
        return opal_fail(reason, WEFT_ERR_INVALID, "\"%.100s\" cannot be a parameter's name%s",
                         name, *at == '=' ? "; write --mca NAME VALUE" : "");
    return add(name, strlen(name), value, source, origin, reason);
}

weft_status mca_settings_add_export(const char *entry, enum mca_source source, const char *origin,
                                    struct opal_reason *reason)
{
    return add(MCA_EXPORT_SETTING, strlen(MCA_EXPORT_SETTING), entry, source, origin, reason);
}

const char *mca_variable_parameter(const char *assignment, enum mca_source *source)
{
    static const struct {
        const char *prefix;
        enum mca_source source;
    } kinds[] = {{"WEFT_MCA_", MCA_FROM_WEFT_ENVIRONMENT},
                 {"OMPI_MCA_", MCA_FROM_OMPI_ENVIRONMENT},
                 {"PRTE_MCA_", MCA_FROM_PRTE_ENVIRONMENT}};
    for (size_t i = 0; i < opal_count_of(kinds); i++)
        if (!strncmp(assignment, kinds[i].prefix, strlen(kinds[i].prefix))) {
            const char *name = assignment + strlen(kinds[i].prefix);
            *source = kinds[i].source;
            return strchr(name, '=') && *name != '=' && *name != '-' ? name : NULL;
        }
    return NULL;
}

weft_status mca_settings_add_variable(const char *assignment, struct opal_reason *reason)
{
    enum mca_source source;
    const char *name = mca_variable_parameter(assignment, &source);
    if (!name)
        return WEFT_OK;
    const size_t length = strcspn(name, "=");
    char origin[256];
    snprintf(origin, sizeof origin, "environment (%.*s)", (int)strcspn(assignment, "="),
             assignment);
    return add(name, length, name + length + 1, source, origin, reason);
}

bool mca_param_answers_to(const struct mca_param *param, const char *name)
{
    if (mca_compat_same_name(name, param->name, strlen(param->name)))
        return true;
    for (const char *alias = param->aliases; alias && *alias; alias += strspn(alias, ", ")) {
        const size_t length = strcspn(alias, ", ");
        if (mca_compat_same_name(name, alias, length))
            return true;
        alias += length;
    }
    return false;
}

static bool outranks(const struct mca_setting *later, const struct mca_setting *earlier,
                     const struct mca_param *param)
{
    if (later->source != earlier->source)
        return later->source > earlier->source;
    /* The environment has no order. The real name, which mpirun passes on, beats an alias. */
    const bool in_environment =
        later->source >= MCA_FROM_PRTE_ENVIRONMENT && later->source <= MCA_FROM_WEFT_ENVIRONMENT;
    if (!in_environment)
        return true;
    return strcmp(earlier->name, param->name) != 0 && strcmp(earlier->name, later->name) != 0;
}

const struct mca_setting *mca_setting_for(const struct mca_param *param)
{
    const struct mca_setting *best = NULL;
    for (const struct mca_setting *setting = first; setting; setting = setting->next)
        if (mca_param_answers_to(param, setting->name) && (!best || outranks(setting, best, param)))
            best = setting;
    return best;
}
