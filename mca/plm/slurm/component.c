/* Inside a Slurm allocation, starts the daemons as one job step, or one for each group of a
 * heterogeneous job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/settings.h"
#include "mca/plm/base/command.h"

enum { CONCURRENT_STEPS = 16 };

static const char *arguments;
static double timeout;

static const struct mca_param params[] = {
    {"plm_slurm_args", MCA_STRING, 4, &arguments, "",
     .help = "Further arguments for srun. They add to those in the OMPI_MCA_ and PRTE_MCA_ "
             "variables, which Slurm sets"},
    {"plm_slurm_timeout", MCA_SECONDS, 3, &timeout, "120", PLM_TIMEOUT_HELP,
     .aliases = PLM_TIMEOUT_ALIAS},
    {0}};

/* srun's environment; a bare name is removed. A daemon needs all that the job has on its node, not
 * one task's part, and its input and output must pass unchanged. These are variables because an
 * older srun refuses options that it does not know. */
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
    *limits = (struct plm_limits){CONCURRENT_STEPS, timeout, "plm_slurm_timeout"};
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

/* A step runs in one group of a heterogeneous job. Returns how many hosts this one can take. */
static size_t add_group(struct plm_command *command, const struct plm_host *hosts, size_t count)
{
    if (hosts->part == 0)
        return count;
    char option[32];
    snprintf(option, sizeof option, "--het-group=%u", hosts->part - 1);
    command->add_word(command, option);
    size_t inside = 1;
    while (inside < count && hosts[inside].part == hosts->part)
        inside++;
    return inside;
}

static bool is_set_by_slurm(enum mca_source source)
{
    return source == MCA_FROM_OMPI_ENVIRONMENT || source == MCA_FROM_PRTE_ENVIRONMENT;
}

/* Slurm 23.11 and later put --external-launcher into two variables of every job. These must neither
 * hide the user's value nor be hidden by it, so srun gets all three, the strongest last. */
static weft_status add_arguments(struct plm_command *command, struct opal_reason *reason)
{
    const char *values[MCA_FROM_OVERRIDE_FILE + 1] = {0};
    enum mca_source users = MCA_FROM_FILE;
    for (const struct mca_setting *setting = mca_settings(); setting; setting = setting->next) {
        if (!mca_param_answers_to(&params[0], setting->name))
            continue;
        values[setting->source] = setting->value;
        if (!is_set_by_slurm(setting->source) && setting->source > users)
            users = setting->source;
    }
    weft_status status = WEFT_OK;
    const char *previous = "";
    for (enum mca_source source = 0; status == WEFT_OK && source < opal_count_of(values); source++)
        if (values[source] && (source == users || is_set_by_slurm(source)) &&
            strcmp(values[source], previous) != 0) {
            previous = values[source];
            status = plm_add_words(command, params[0].name, previous, reason);
        }
    return status;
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
    count = add_group(command, hosts, count);
    if (add_hosts(command, hosts, count) != WEFT_OK)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    const weft_status status = add_arguments(command, reason);
    if (status != WEFT_OK)
        return status;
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
