#include "ompi/dynamic/parameters.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "mca/base/catalog.h"
#include "mca/base/value.h"
#include "opal/name.h"

static const char *const frameworks[] = {"coll", "osc"};

static void add_line(struct ompi_parameters *parameters, const char *verb, const char *name,
                     char separator, const char *value)
{
    const size_t used = strlen(parameters->text);
    snprintf(parameters->text + used, sizeof parameters->text - used, "%s %s%c%.100s\n", verb, name,
             separator, value);
}

static bool has_default(const struct mca_param *param, const char *text)
{
    max_align_t value;
    char buffer[MCA_NUMBER_TEXT_MAX];
    struct mca_param usual = *param;
    struct opal_reason reason;
    usual.value = &value;
    return mca_value_parse(&usual, param->default_text ? param->default_text : "", &reason) ==
               WEFT_OK &&
           strcmp(mca_value_text(&usual, buffer), text) == 0;
}

/* Two jobs may have one file under two names, or two files under one. A pipe is read only once. */
static const char *identify_file(const char *path, char buffer[MCA_NUMBER_TEXT_MAX])
{
    struct stat about;
    struct mca_text text;
    struct opal_reason reason;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) ||
        mca_text_load(path, &text, &reason) != WEFT_OK)
        return path;
    snprintf(buffer, MCA_NUMBER_TEXT_MAX, "<contents %016" PRIx64 ">",
             opal_digest(text.bytes, text.length));
    mca_text_unload(&text);
    return buffer;
}

static void describe_component(struct ompi_parameters *parameters,
                               const struct mca_component *component)
{
    for (const struct mca_param *param = component->params; param && param->name; param++) {
        char buffer[MCA_NUMBER_TEXT_MAX];
        const char *text = mca_value_text(param, buffer);
        if (!has_default(param, text))
            add_line(parameters, "has", param->name, '=',
                     strstr(param->name, "_filename") ? identify_file(text, buffer) : text);
    }
}

static bool belongs_to(const struct mca_setting *setting, const char *framework)
{
    return strncmp(setting->name, framework, strlen(framework)) == 0;
}

static bool has_settings(const char *framework)
{
    for (const struct mca_setting *setting = mca_settings(); setting; setting = setting->next)
        if (belongs_to(setting, framework))
            return true;
    return false;
}

/* With the defaults, nothing is loaded for this. */
static void describe_framework(struct ompi_parameters *parameters, const char *framework)
{
    struct mca_selection selection;
    struct mca_component_info info;
    if (!has_settings(framework) || mca_select(framework, &selection) != WEFT_OK)
        return;
    for (size_t i = 0; mca_component_at(i, &info); i++)
        if (info.path && !strcmp(info.framework, framework) &&
            !mca_is_allowed(framework, info.name))
            add_line(parameters, "runs without", framework, '/', info.name);
    for (size_t i = 0; i < selection.count; i++)
        describe_component(parameters, selection.components[i]);
}

void ompi_parameters_describe(struct ompi_parameters *parameters)
{
    *parameters = (struct ompi_parameters){""};
    for (size_t i = 0; i < opal_count_of(frameworks); i++)
        describe_framework(parameters, frameworks[i]);
}

void ompi_parameters_print_variables(FILE *stream)
{
    for (const struct mca_setting *setting = mca_settings(); setting; setting = setting->next) {
        const bool is_variable = setting->source == MCA_FROM_OMPI_ENVIRONMENT ||
                                 setting->source == MCA_FROM_WEFT_ENVIRONMENT;
        for (size_t i = 0; is_variable && i < opal_count_of(frameworks); i++)
            if (belongs_to(setting, frameworks[i]) && mca_param_is_set(setting->name))
                fprintf(stream, "WEFT_MCA_%s=%s\n", setting->name, mca_param_text(setting->name));
    }
}

static bool is_within(const char *lines, const char *others, const char *owner,
                      struct opal_reason *reason)
{
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
        if (!memmem(others, strlen(others), lines, (size_t)(end + 1 - lines))) {
            opal_fail(reason, WEFT_ERR_INVALID,
                      "joined jobs need the same coll and osc parameters, but only %s job %.*s",
                      owner, (int)(end - lines), lines);
            return false;
        }
    return true;
}

bool ompi_parameters_match(const struct ompi_parameters *ours, const struct ompi_parameters *theirs,
                           struct opal_reason *reason)
{
    return is_within(ours->text, theirs->text, "this", reason) &&
           is_within(theirs->text, ours->text, "the other", reason);
}
