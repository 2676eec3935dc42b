/* Inside a Slurm allocation, starts all daemons as one job step. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/text.h"
#include "mca/plm/plm.h"

static const char *arguments;
static double timeout;

static const struct mca_param params[] = {
    {"plm_slurm_args", MCA_STRING, 4, &arguments, "", .help = "Further arguments for srun"},
    {"plm_slurm_timeout", MCA_SECONDS, 3, &timeout, "120",
     .help = "Give up when no further daemon has started for this long; 0 waits for ever"},
    {0}};

/* A daemon needs all of its node's share, whatever the job's own tasks were to get, and srun must
 * pass bytes through unchanged. Variables, unlike options, do not upset an older Slurm. */
static const char *const variables[] = {
    "SLURM_OVERLAP=1",      "SLURM_WHOLE=1",       "SLURM_EXACT",         "SLURM_EXCLUSIVE",
    "SLURM_CPUS_PER_TASK",  "SRUN_CPUS_PER_TASK",  "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU", "SLURM_DISTRIBUTION",  "SLURM_HOSTFILE",      "SLURM_HINT",
    "SLURM_CPU_BIND",       "SLURM_CPU_BIND_LIST", "SLURM_CPU_BIND_TYPE", "SLURM_LABELIO",
    "SLURM_STDINMODE",      "SLURM_STDOUTMODE",    "SLURM_STDERRMODE",    "SLURM_UNBUFFEREDIO"};

static const char *const options[] = {"srun",         "--ntasks-per-node=1", "--mpi=none",
                                      "--export=ALL", "--cpu-bind=none",     "--kill-on-bad-exit"};

static bool applies(struct plm_limits *limits)
{
    *limits = (struct plm_limits){1, timeout, "plm_slurm_timeout"};
    return getenv("SLURM_JOB_ID") || getenv("SLURM_JOBID");
}

static weft_status add_hosts(struct plm_command *command, const struct plm_host *hosts,
                             size_t count)
{
    char option[48];
    snprintf(option, sizeof option, "--nodes=%zu", count);
    command->add_word(command, option);
    snprintf(option, sizeof option, "--ntasks=%zu", count);
    command->add_word(command, option);

    size_t size = sizeof "--nodelist=";
    for (size_t i = 0; i < count; i++)
        size += strlen(hosts[i].name) + 1;
    char *list = malloc(size);
    if (!list)
        return WEFT_ERR_NO_MEMORY;
    char *end = stpcpy(list, "--nodelist=");
    for (size_t i = 0; i < count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? "," : ""), hosts[i].name);
    command->add_word(command, list);
    free(list);
    return WEFT_OK;
}

static weft_status compose(const struct plm_host *hosts, size_t count, const char *const *daemon,
                           struct plm_command *command, struct opal_reason *reason)
{
    if (!command->can_run("srun"))
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "this is a Slurm job, but srun is not on PATH. Add it, or use ssh with "
                         "--mca plm ssh.");
    for (size_t i = 0; i < opal_count_of(variables); i++)
        command->set_variable(command, variables[i]);
    for (size_t i = 0; i < opal_count_of(options); i++)
        command->add_word(command, options[i]);
    char *copy = strdup(arguments);
    if (!copy || add_hosts(command, hosts, count) != WEFT_OK) {
        free(copy);
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    }
    weft_status status;
    char *word;
    for (char *at = copy; (status = mca_text_next_word(&at, &word, reason)) == WEFT_OK && word;)
        command->add_word(command, word);
    free(copy);
    if (status != WEFT_OK)
        return opal_fail(reason, status, "plm_slurm_args: %s", reason->text);
    for (; *daemon; daemon++)
        command->add_word(command, *daemon);
    command->add_word(command, "--host-variable");
    command->add_word(command, "SLURMD_NODENAME");
    command->host_count = count;
    /* A cluster that does not bind says so even of --cpu-bind=none. */
    command->noise = "lacks support for cpu binding";
    return WEFT_OK;
}

static const struct plm_ops ops = {.applies = applies, .compose = compose};

MCA_COMPONENT(plm, slurm, .priority = 75, .params = params, .ops = &ops);
