/* Starts each daemon with "agent [arguments] host command", straight from mpirun's host. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/text.h"
#include "mca/plm/plm.h"

static const char *agents;
static const char *arguments;
static int concurrency;
static double timeout;

static const struct mca_param params[] = {
    {"plm_ssh_agent", MCA_STRING, 2, &agents, "ssh : rsh",
     "The command that reaches another host, with any arguments. Of several, separated by a colon "
     "between blanks, the first that exists is used",
     .aliases = "orte_rsh_agent"},
    {"plm_ssh_args", MCA_STRING, 2, &arguments, "", .help = "Further arguments for the agent"},
    {"plm_ssh_num_concurrent", MCA_INT, 5, &concurrency, "128", "How many logins may be under way",
     .min = 1, .max = 65536},
    {"plm_ssh_timeout", MCA_SECONDS, 3, &timeout, "12",
     .help = "Give up when no further daemon has started for this long; 0 waits for ever"},
    {0}};

static bool applies(struct plm_limits *limits)
{
    *limits = (struct plm_limits){(size_t)concurrency, timeout, "plm_ssh_timeout"};
    return true;
}

/* Cuts "ssh:rsh" down to its first program that exists. `*is_last` says whether what follows the
 * word belongs to that program. */
static char *first_runnable(const struct plm_command *command, char *word, bool *is_last)
{
    for (char *colon; !command->can_run(word); word = colon + 1) {
        if (!(colon = strchr(word, ':')))
            return NULL;
        *colon = '\0';
        if (command->can_run(word)) {
            *is_last = false;
            break;
        }
    }
    return word;
}

/* Adds the words of `text`. Among `alternatives`, only those of the first program that exists. */
static weft_status add_words(struct plm_command *command, const char *text, bool alternatives,
                             struct opal_reason *reason)
{
    char *copy = strdup(text);
    if (!copy)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    bool chosen = !alternatives;
    bool at_program = alternatives;
    weft_status status;
    char *word;
    for (char *at = copy; (status = mca_text_next_word(&at, &word, reason)) == WEFT_OK && word;) {
        const bool is_separator = alternatives && strcmp(word, ":") == 0;
        if (is_separator && chosen)
            break;
        bool is_last = true;
        if (at_program && !is_separator)
            chosen = (word = first_runnable(command, word, &is_last)) != NULL;
        if (chosen)
            command->add_word(command, word);
        if (!is_last)
            break;
        at_program = is_separator;
    }
    free(copy);
    if (status != WEFT_OK)
        return opal_fail(reason, status, "%s: %s", alternatives ? "plm_rsh_agent" : "plm_rsh_args",
                         reason->text);
    if (!chosen)
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "the launch agent \"%s\" is not on PATH. Install an ssh client, or name "
                         "another with --mca plm_rsh_agent.",
                         text);
    return WEFT_OK;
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

static weft_status add_shell_line(struct plm_command *command, const char *const *daemon,
                                  struct opal_reason *reason)
{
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

static weft_status compose(const struct plm_host *hosts, size_t count, const char *const *daemon,
                           struct plm_command *command, struct opal_reason *reason)
{
    (void)count;
    weft_status status = add_words(command, agents, true, reason);
    if (status != WEFT_OK)
        return status;
    /* First, as ssh keeps the first value that it is given. */
    if (hosts->login) {
        command->add_word(command, "-l");
        command->add_word(command, hosts->login);
    }
    if (hosts->port) {
        char port[8];
        snprintf(port, sizeof port, "%u", hosts->port);
        command->add_word(command, "-p");
        command->add_word(command, port);
    }
    status = add_words(command, arguments, false, reason);
    if (status != WEFT_OK)
        return status;
    command->add_word(command, hosts->name);
    command->host_count = 1;
    return add_shell_line(command, daemon, reason);
}

static const struct plm_ops ops = {.applies = applies, .compose = compose};

MCA_COMPONENT(plm, ssh, .priority = 10, .params = params, .ops = &ops);
