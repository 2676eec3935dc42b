/* What the launchers share. Each links its own copy. */
#ifndef MCA_PLM_BASE_COMMAND_H
#define MCA_PLM_BASE_COMMAND_H

#include "mca/plm/plm.h"

#define PLM_DEFAULT_AGENTS "ssh : rsh"

/* For each launcher's timeout parameter. */
#define PLM_TIMEOUT_HELP \
    "Give up when no further daemon has started for this long; 0 waits for ever"
#define PLM_TIMEOUT_ALIAS "orte_startup_timeout"

/* Adds the words of a parameter's value, in which quotes keep blanks. */
weft_status plm_add_words(struct plm_command *command, const char *parameter, const char *value,
                          struct opal_reason *reason);

/* Ends a command that works like ssh: adds the host, and `daemon` as one line for a shell. */
weft_status plm_add_remote_command(struct plm_command *command, const char *host,
                                   const char *const *daemon, struct opal_reason *reason);

/* Whether the user has chosen a launch agent, which then goes before a scheduler's. */
bool plm_agent_is_chosen(void);

#endif
