/* Starts each daemon with "agent [arguments] host command", straight from mpirun's host. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/text.h"
#include "mca/plm/base/command.h"

static const char *agents;
static const char *arguments;
static int concurrency;
static double timeout;

static const struct mca_param params[] = {
    {"plm_ssh_agent", MCA_STRING, 2, &agents, PLM_DEFAULT_AGENTS,
     "The command that reaches another host, with any arguments. Of several, separated by a colon "
     "between blanks, the first that exists is used",
     .aliases = "orte_rsh_agent,orte_ssh_agent"},
    {"plm_ssh_args", MCA_STRING, 2, &arguments, "", .help = "Further arguments for the agent"},
    {"plm_ssh_num_concurrent", MCA_INT, 5, &concurrency, "128", "How many logins may be under way",
     .min = 1, .max = 65536},
    {"plm_ssh_timeout", MCA_SECONDS, 3, &timeout, "12", PLM_TIMEOUT_HELP,
     .aliases = PLM_TIMEOUT_ALIAS},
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

/* Adds the words of the first alternative whose program exists. */
static weft_status add_agent(struct plm_command *command, struct opal_reason *reason)
{
    char *copy = strdup(agents);
    if (!copy)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    bool chosen = false, at_program = true;
    weft_status status;
    char *word;
    for (char *at = copy; (status = mca_text_next_word(&at, &word, reason)) == WEFT_OK && word;) {
        const bool is_separator = strcmp(word, ":") == 0;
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
        return opal_fail(reason, status, "plm_rsh_agent: %s", reason->text);
    if (!chosen)
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "the launch agent \"%s\" is not on PATH. Install an ssh client, or name "
                         "another with --mca plm_rsh_agent.",
                         agents);
    return WEFT_OK;
}

static weft_status compose(const struct plm_host *hosts, size_t count, const char *const *daemon,
                           struct plm_command *command, struct opal_reason *reason)
{
    (void)count;
    weft_status status = add_agent(command, reason);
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
    status = plm_add_words(command, "plm_rsh_args", arguments, reason);
    if (status != WEFT_OK)
        return status;
    return plm_add_remote_command(command, hosts->name, daemon, reason);
}

static const struct plm_ops ops = {.applies = applies, .compose = compose};

MCA_COMPONENT(plm, ssh, .priority = 10, .params = params, .ops = &ops);
