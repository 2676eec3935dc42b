/* The tables of parameters, and the value that the settings give each. */
#include <stdlib.h>
#include <string.h>

#include "mca/base/private.h"
#include "mca/base/value.h"
#include "opal/lock.h"

struct table {
    const struct mca_param *params;
    size_t count;
    const struct mca_component *owner;
    weft_status status;
    struct table *next;
};

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct table *tables;

/* Another value for the parameter on the command line. That is an error: either may be meant. */
static const struct mca_setting *find_conflict(const struct mca_setting *chosen,
                                               const struct mca_param *param)
{
    if (chosen->source != MCA_FROM_COMMAND_LINE)
        return NULL;
    for (const struct mca_setting *other = mca_settings(); other; other = other->next)
        if (other->source == chosen->source && mca_param_answers_to(param, other->name) &&
            strcmp(other->value, chosen->value) != 0)
            return other;
    return NULL;
}

static weft_status resolve(const struct mca_param *param)
{
    struct opal_reason reason = {""};
    const char *default_text = param->default_text ? param->default_text : "";
    if (mca_value_parse(param, default_text, &reason) != WEFT_OK) {
        opal_log("the default of %s, \"%s\", is wrong: %s", param->name, default_text, reason.text);
        return WEFT_ERR_INVALID;
    }
    const struct mca_setting *setting = mca_setting_for(param);
    if (!setting)
        return WEFT_OK;
    const struct mca_setting *conflict = find_conflict(setting, param);
    if (conflict) {
        opal_log("the command line sets %s to both \"%s\" and \"%s\"; keep one", param->name,
                 conflict->value, setting->value);
        return WEFT_ERR_INVALID;
    }
    if (mca_value_parse(param, setting->value, &reason) == WEFT_OK)
        return WEFT_OK;
    opal_log_once(setting->name, "bad value \"%.200s\" for %s, from %s: %s", setting->value,
                  setting->name, setting->origin, reason.text);
    return WEFT_ERR_INVALID;
}

static struct table *add_table(const struct mca_param *params, const struct mca_component *owner)
{
    /* First, so that every parameter has a value even without memory. */
    struct table resolved = {.params = params, .owner = owner};
    for (; params[resolved.count].name; resolved.count++)
        if (resolve(&params[resolved.count]) != WEFT_OK)
            resolved.status = WEFT_ERR_INVALID;
    struct table *table = malloc(sizeof *table);
    if (table)
        *table = resolved;
    else
        opal_log("out of memory");
    return table;
}

weft_status mca_register(const struct mca_param *params, const struct mca_component *owner)
{
    if (!params)
        return WEFT_OK;
    opal_lock(&lock);
    struct table **link = &tables;
    while (*link && (*link)->params != params)
        link = &(*link)->next;
    if (!*link)
        *link = add_table(params, owner);
    const weft_status status = *link ? (*link)->status : WEFT_ERR_NO_MEMORY;
    opal_unlock(&lock);
    return status;
}

static weft_status init_status;

static void init(void)
{
    struct opal_reason reason;
    const weft_status loaded = mca_settings_load(&reason);
    if (loaded != WEFT_OK)
        opal_log_once("mca_settings", "%s", reason.text);
    /* Even after an error, so that every parameter has a value. */
    const weft_status globals = mca_register(mca_global_params, NULL);
    const weft_status frameworks = mca_register(mca_framework_params, NULL);
    const weft_status linked = mca_register_linked();
    if (loaded != WEFT_OK || globals != WEFT_OK || frameworks != WEFT_OK || linked != WEFT_OK)
        init_status = WEFT_ERR_INVALID;
}

weft_status mca_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init);
    return init_status;
}

weft_status mca_params_register(const struct mca_param *params)
{
    const weft_status status = mca_init();
    return status == WEFT_OK ? mca_register(params, NULL) : status;
}

static void describe(const struct table *table, size_t row, struct mca_param_info *info)
{
    const struct mca_param *param = &table->params[row];
    *info = (struct mca_param_info){param, table->owner, mca_setting_for(param)};
}

bool mca_param_at(size_t index, struct mca_param_info *info)
{
    opal_lock(&lock);
    const struct table *table = tables;
    for (; table && index >= table->count; table = table->next)
        index -= table->count;
    opal_unlock(&lock);
    if (table)
        describe(table, index, info);
    return table != NULL;
}

bool mca_param_find(const char *name, struct mca_param_info *info)
{
    bool found = false;
    opal_lock(&lock);
    for (const struct table *table = tables; table && !found; table = table->next)
        for (size_t row = 0; row < table->count && !found; row++)
            if (mca_param_answers_to(&table->params[row], name)) {
                describe(table, row, info);
                found = true;
            }
    opal_unlock(&lock);
    return found;
}

const char *mca_param_text(const char *name)
{
    mca_init();
    struct mca_param_info info;
    if (!mca_param_find(name, &info))
        info.setting = mca_setting_for(&(struct mca_param){.name = name});
    return info.setting ? info.setting->value : NULL;
}

bool mca_param_is_set(const char *name)
{
    return mca_param_text(name) != NULL;
}

/* A rank gets mpirun's settings in its environment, even those from files. If it has read the same
 * value in a file, that is the origin to show. */
static const char *first_origin(const struct mca_param_info *info)
{
    if (!info->setting)
        return "default";
    const char *origin = info->setting->origin;
    for (const struct mca_setting *other = mca_settings(); other; other = other->next)
        if (other->source == MCA_FROM_FILE && mca_param_answers_to(info->param, other->name) &&
            !strcmp(other->value, info->setting->value))
            origin = other->origin;
    return origin;
}

void mca_show_params(const char *sources)
{
    const bool all = strcasestr(sources, "all") || !strcmp(sources, "1");
    struct mca_param_info info;
    for (size_t i = 0; mca_param_at(i, &info); i++) {
        const char *origin = first_origin(&info);
        const char *kind = info.setting ? "env" : "default";
        if (!strncmp(origin, "file", 4))
            kind = "file";
        char buffer[MCA_NUMBER_TEXT_MAX];
        if (all || strcasestr(sources, kind))
            opal_log("%s=%s, from %s", info.param->name, mca_value_text(info.param, buffer),
                     origin);
    }
}
