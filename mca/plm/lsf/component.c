/* Inside an LSF job, starts each daemon with blaunch, so that the scheduler accounts for the ranks
 * and can end them. */
#include <limits.h>
#include <stdlib.h>

#include "mca/plm/base/command.h"

enum { CONCURRENCY = 128 };

static double timeout;

static const struct mca_param params[] = {{"plm_lsf_timeout", MCA_SECONDS, 3, &timeout, "120",
                                           PLM_TIMEOUT_HELP, .aliases = PLM_TIMEOUT_ALIAS},
                                          {0}};

static bool applies(struct plm_limits *limits)
{
    *limits = (struct plm_limits){CONCURRENCY, timeout, "plm_lsf_timeout"};
    return getenv("LSB_JOBID") && getenv("LSF_BINDIR") && !plm_agent_is_chosen();
}

static weft_status compose(const struct plm_host *hosts, size_t count, const char *const *daemon,
                           struct plm_command *command, struct opal_reason *reason)
{
    (void)count;
    char program[PATH_MAX];
    snprintf(program, sizeof program, "%s/blaunch", getenv("LSF_BINDIR"));
    if (!command->can_run(program))
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "this is an LSF job, but LSF_BINDIR has no blaunch. Use ssh with "
                         "--mca plm ssh.");
    command->add_word(command, program);
    return plm_add_remote_command(command, hosts->name, daemon, reason);
}

static const struct plm_ops ops = {.applies = applies, .compose = compose};

MCA_COMPONENT(plm, lsf, .priority = 40, .params = params, .ops = &ops);
