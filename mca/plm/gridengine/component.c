/* Inside a Grid Engine parallel environment, starts each daemon with qrsh, so that the scheduler
 * accounts for the ranks and can end them. */
#include <limits.h>
#include <stdlib.h>

#include "mca/plm/base/command.h"

enum { CONCURRENCY = 128 };

static bool disabled;
static double timeout;

static const struct mca_param params[] = {
    {"plm_gridengine_disable", MCA_BOOL, 4, &disabled, "false",
     "Use ssh, for a parallel environment without control_slaves",
     .aliases = "plm_rsh_disable_qrsh,plm_rsh_force_rsh,plm_ssh_force_ssh"},
    {"plm_gridengine_timeout", MCA_SECONDS, 3, &timeout, "120", PLM_TIMEOUT_HELP,
     .aliases = PLM_TIMEOUT_ALIAS},
    {0}};

static bool applies(struct plm_limits *limits)
{
    *limits = (struct plm_limits){CONCURRENCY, timeout, "plm_gridengine_timeout"};
    return getenv("PE_HOSTFILE") && getenv("JOB_ID") && getenv("SGE_ROOT") && !disabled &&
           !plm_agent_is_chosen();
}

static weft_status compose(const struct plm_host *hosts, size_t count, const char *const *daemon,
                           struct plm_command *command, struct opal_reason *reason)
{
    (void)count;
    /* A job's PATH need not have it. */
    char installed[PATH_MAX];
    const char *architecture = getenv("ARC");
    snprintf(installed, sizeof installed, "%s/bin/%s/qrsh", getenv("SGE_ROOT"),
             architecture ? architecture : ".");
    const char *program = command->can_run(installed) ? installed : "qrsh";
    if (!command->can_run(program))
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "this is a Grid Engine job, but qrsh is neither under SGE_ROOT nor on "
                         "PATH. Add it, or use ssh with --mca plm ssh.");
    command->add_word(command, program);
    command->add_word(command, "-inherit");
    command->add_word(command, "-V");
    return plm_add_remote_command(command, hosts->name, daemon, reason);
}

static const struct plm_ops ops = {.applies = applies, .compose = compose};

MCA_COMPONENT(plm, gridengine, .priority = 50, .params = params, .ops = &ops);
