/* Which parameters and components a report shows. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "mca/base/value.h"
#include "ompi/tools/weft_info/info.h"

static bool fits(const char *wanted, const char *name)
{
    return !strcasecmp(wanted, "all") || !strcasecmp(wanted, name);
}

static bool starts_with_word(const char *name, const char *word)
{
    const size_t length = strlen(word);
    return !strncasecmp(name, word, length) && name[length] == '_';
}

/* Whether the name starts with FRAMEWORK_COMPONENT_, by any alias: btl vader means btl sm. */
static bool is_named_for(const struct mca_param *param, const char *framework,
                         const char *component)
{
    const char *own = strchr(param->name, '_');
    const char *rest = own ? strchr(own + 1, '_') : NULL;
    char name[256];
    snprintf(name, sizeof name, "%s_%s%s", framework, component, rest ? rest : "_");
    return mca_param_answers_to(param, name);
}

static bool is_chosen(const struct info_choice *choice, const struct info_param *param)
{
    const struct mca_param *row = param->info.param;
    for (size_t i = 0; row->level <= choice->level && i < choice->filter_count; i++) {
        const char *framework = choice->filters[i].framework;
        const char *component = choice->filters[i].component;
        if ((fits(framework, param->framework) || starts_with_word(row->name, framework)) &&
            (fits(component, param->component) || is_named_for(row, framework, component)))
            return true;
    }
    return false;
}

static void describe(struct info_param *param)
{
    static const char *const types[] = {
        [MCA_BOOL] = "bool",       [MCA_INT] = "int",       [MCA_SIZE] = "size_t",
        [MCA_SECONDS] = "seconds", [MCA_STRING] = "string", [MCA_ENUM] = "enum"};
    const struct mca_param *row = param->info.param;
    const struct mca_component *owner = param->info.owner;
    const char *framework = owner ? owner->framework : row->name;
    snprintf(param->framework, sizeof param->framework, "%.*s", (int)strcspn(framework, "_"),
             framework);
    param->component = owner ? owner->name : "base";
    param->type = types[row->type];
    param->value = mca_value_text(row, param->number);
    param->source = param->info.setting ? param->info.setting->origin : "default";
    param->range[0] = '\0';
    if ((row->max != 0 || row->min < 0) && row->max != INT64_MAX)
        snprintf(param->range, sizeof param->range, "%" PRId64 " to %" PRId64, row->min, row->max);
    else if (row->min != 0)
        snprintf(param->range, sizeof param->range, "%" PRId64 " or more", row->min);
}

bool info_next_param(const struct info_choice *choice, size_t *index, struct info_param *param)
{
    while (mca_param_at((*index)++, &param->info)) {
        describe(param);
        if (is_chosen(choice, param))
            return true;
    }
    return false;
}

bool info_next_component(size_t *index, struct mca_component_info *component)
{
    while (mca_component_at((*index)++, component))
        if (strcmp(component->name, "base") != 0 && (component->component || component->failure))
            return true;
    return false;
}
