#include "mca/plm/base/command.h"

#include <stdlib.h>
#include <string.h>

#include "mca/base/text.h"

weft_status plm_add_words(struct plm_command *command, const char *parameter, const char *value,
                          struct opal_reason *reason)
{
    char *copy = strdup(value);
    if (!copy)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    weft_status status;
    char *word;
    for (char *at = copy; (status = mca_text_next_word(&at, &word, reason)) == WEFT_OK && word;)
        command->add_word(command, word);
    free(copy);
    return status == WEFT_OK ? status
                             : opal_fail(reason, status, "%s: %s", parameter, reason->text);
}

/* In a way that sh, csh and fish all read alike: they differ on ! and \ between single quotes. */
static void quote(FILE *line, const char *word)
{
    fputs(" '", line);
    for (; *word; word++) {
        if (strchr("'!\\", *word))
            fprintf(line, "'\\%c'", *word);
        else
            fputc(*word, line);
    }
    fputc('\'', line);
}

weft_status plm_add_remote_command(struct plm_command *command, const char *host,
                                   const char *const *daemon, struct opal_reason *reason)
{
    command->add_word(command, host);
    command->host_count = 1;
    char *text = NULL;
    size_t length;
    FILE *line = open_memstream(&text, &length);
    if (!line)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    fputs("exec", line);
    for (; *daemon; daemon++)
        quote(line, *daemon);
    const bool damaged = ferror(line);
    const bool whole = fclose(line) == 0 && !damaged && text;
    if (whole)
        command->add_word(command, text);
    free(text);
    return whole ? WEFT_OK : opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
}

bool plm_agent_is_chosen(void)
{
    const char *agent = mca_param_text("plm_ssh_agent");
    return agent && strcmp(agent, PLM_DEFAULT_AGENTS) != 0;
}
