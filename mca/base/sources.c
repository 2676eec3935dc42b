/* Where settings come from: the syntax of parameter and tune files, and which of them are read. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/base/private.h"
#include "opal/installation.h"

struct file {
    const char *name;
    enum mca_source source;
    char origin[PATH_MAX + 32];
};

static weft_status take_word(char **cursor, char **word, const char *usage,
                             struct opal_reason *reason)
{
    const weft_status status = mca_text_next_word(cursor, word, reason);
    if (status != WEFT_OK || *word)
        return status;
    opal_fail(reason, WEFT_ERR_INVALID, "expected %s", usage);
    return WEFT_ERR_INVALID;
}

static weft_status read_option(const struct file *file, const char *option, char **cursor,
                               struct opal_reason *reason)
{
    const char *bare = option + strspn(option, "-");
    char *name = NULL, *value = NULL;
    weft_status status;
    if (bare > option && !strcasecmp(bare, "x")) {
        status = take_word(cursor, &value, "-x VARIABLE[=VALUE]", reason);
        if (status != WEFT_OK)
            return status;
        return mca_settings_add_export(value, file->source, file->origin, reason);
    }
    if (bare == option || (strcasecmp(bare, "mca") != 0 && strcasecmp(bare, "gmca") != 0 &&
                           strcasecmp(bare, "prtemca") != 0))
        return opal_fail(reason, WEFT_ERR_INVALID, "expected --mca or -x, not \"%.100s\"", option);
    status = take_word(cursor, &name, "--mca NAME VALUE", reason);
    if (status == WEFT_OK)
        status = take_word(cursor, &value, "--mca NAME VALUE", reason);
    if (status != WEFT_OK)
        return status;
    return mca_settings_add(name, value, file->source, file->origin, reason);
}

static char *unquote(char *value)
{
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    if (!closing || closing[1])
        return value;
    *closing = '\0';
    return value + 1;
}

static weft_status read_line(void *context, char *line, unsigned number, struct opal_reason *reason)
{
    struct file *file = context;
    snprintf(file->origin, sizeof file->origin, "file (%s:%u)", file->name, number);
    line = mca_text_uncomment(line);
    if (!*line || !strncmp(line, "//", 2))
        return WEFT_OK;
    if (*line == '-') {
        char *option = NULL;
        weft_status status;
        while ((status = mca_text_next_word(&line, &option, reason)) == WEFT_OK && option)
            if ((status = read_option(file, option, &line, reason)) != WEFT_OK)
                break;
        return status;
    }
    char *equals = strchr(line, '=');
    if (!equals)
        return opal_fail(reason, WEFT_ERR_INVALID, "expected NAME = VALUE, not \"%.100s\"", line);
    *equals = '\0';
    return mca_settings_add(mca_text_trim(line), unquote(mca_text_trim(equals + 1)), file->source,
                            file->origin, reason);
}

weft_status mca_settings_parse(const struct mca_text *text, enum mca_source source,
                               struct opal_reason *reason)
{
    struct file file = {.name = text->name, .source = source};
    return mca_text_each_line(text, read_line, &file, reason);
}

static weft_status read_file(const char *path, enum mca_source source, struct opal_reason *reason)
{
    struct mca_text text;
    weft_status status = mca_text_load(path, &text, reason);
    if (status != WEFT_OK)
        return status;
    status = mca_settings_parse(&text, source, reason);
    mca_text_unload(&text);
    return status;
}

static weft_status read_if_there(const char *directory, const char *name, enum mca_source source,
                                 struct opal_reason *reason)
{
    char path[PATH_MAX];
    if (!directory || snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path)
        return WEFT_OK;
    const weft_status status = read_file(path, source, reason);
    /* After su, HOME often names a directory that we may not even look into. */
    if (status == WEFT_ERR_NOT_FOUND || (status == WEFT_ERR_DENIED && access(path, F_OK) != 0))
        return WEFT_OK;
    return status;
}

weft_status mca_settings_read(const char *paths, enum mca_source source, struct opal_reason *reason)
{
    char *copy = strdup(paths);
    if (!copy)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    weft_status status = WEFT_OK;
    for (char *comma = copy; comma && status == WEFT_OK;) {
        comma = strrchr(copy, ',');
        const char *path = comma ? comma + 1 : copy;
        if (*path)
            status = read_file(path, source, reason);
        if (comma)
            *comma = '\0';
    }
    free(copy);
    return status;
}

const char *mca_site_directory(void)
{
    const char *directory = secure_getenv("WEFT_SYSCONFDIR");
    return directory && *directory ? directory : opal_installation()->sysconfdir;
}

static weft_status read_usual_files(struct opal_reason *reason)
{
    static const char *const in_home[] = {".prte/mca-params.conf", ".openmpi/mca-params.conf",
                                          ".weft/mca-params.conf"};
    const struct mca_setting *chosen = mca_setting_for(
        &(struct mca_param){.name = "mca_base_param_files", .aliases = "mca_param_files"});
    if (chosen && !strcasecmp(chosen->value, "none"))
        return WEFT_OK;
    if (chosen && *chosen->value)
        return mca_settings_read(chosen->value, MCA_FROM_FILE, reason);
    weft_status status =
        read_if_there(mca_site_directory(), "weft-mca-params.conf", MCA_FROM_FILE, reason);
    for (size_t i = 0; status == WEFT_OK && i < opal_count_of(in_home); i++)
        status = read_if_there(secure_getenv("HOME"), in_home[i], MCA_FROM_FILE, reason);
    return status;
}

weft_status mca_settings_load(struct opal_reason *reason)
{
    weft_status status = WEFT_OK;
    for (char **variable = environ; status == WEFT_OK && variable && *variable; variable++)
        status = mca_settings_add_variable(*variable, reason);
    if (status == WEFT_OK)
        status = read_usual_files(reason);
    if (status == WEFT_OK)
        status = read_if_there(mca_site_directory(), "weft-mca-params-override.conf",
                               MCA_FROM_OVERRIDE_FILE, reason);
    return status;
}
