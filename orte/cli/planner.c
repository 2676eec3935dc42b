#include "orte/cli/planner.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "mca/base/globals.h"
#include "mca/base/value.h"
#include "opal/installation.h"
#include "orte/cli/display.h"
#include "orte/cli/environment.h"
#include "orte/cli/hosts.h"
#include "orte/cli/parameters.h"
#include "orte/cli/placement.h"
#include "orte/cli/tools.h"

struct planner {
    struct orte_plan plan;
    const struct orte_cmdline *cmdline;
    struct orte_mapping mapping;
    struct opal_reason reason;
};

/* $PWD if that is right: other hosts are likelier to have it than the path with links resolved. */
static const char *current_directory(void)
{
    char *name = get_current_dir_name();
    const char *copy = orte_text("%s", name ? name : "/");
    free(name);
    return copy;
}

static const char *absolute(const char *path)
{
    return !path || *path == '/' ? path : orte_text("%s/%s", current_directory(), path);
}

/* The folder above the programs. */
static const char *own_prefix(void)
{
    return dirname(orte_text("%s", opal_installation()->bindir));
}

static weft_status plan_input_and_time(struct planner *planner)
{
    const struct orte_cmdline *cmdline = planner->cmdline;
    struct orte_plan *plan = &planner->plan;
    const char *target = cmdline->stdin_target ? cmdline->stdin_target : "0";
    uint32_t rank = 0;
    if (mca_text_to_count(target, ORTE_RANKS_MAX, &rank))
        plan->stdin_rank = rank;
    else if (!strcasecmp(target, "all") || !strcasecmp(target, "none"))
        plan->stdin_rank = strcasecmp(target, "all") ? ORTE_STDIN_NONE : ORTE_STDIN_ALL;
    else
        return opal_fail(&planner->reason, WEFT_ERR_INVALID,
                         "--stdin takes a rank, all or none, not \"%.100s\"", target);

    const char *timeout = cmdline->timeout ? cmdline->timeout : getenv("MPIEXEC_TIMEOUT");
    const struct mca_param seconds = {.type = MCA_SECONDS, .value = &plan->timeout};
    if (timeout && *timeout && mca_value_parse(&seconds, timeout, &planner->reason) != WEFT_OK)
        return opal_fail(&planner->reason, WEFT_ERR_INVALID, "%s is \"%.100s\": %s",
                         cmdline->timeout ? "--timeout" : "MPIEXEC_TIMEOUT", timeout,
                         planner->reason.text);
    return WEFT_OK;
}

static weft_status plan_output(struct planner *planner)
{
    const struct orte_cmdline *cmdline = planner->cmdline;
    struct orte_plan *plan = &planner->plan;
    plan->output = (struct orte_output){.tag = cmdline->tag_output,
                                        .rank = cmdline->prepend_rank,
                                        .timestamp = cmdline->timestamp_output,
                                        .merge_stderr = cmdline->merge_stderr,
                                        .directory = absolute(cmdline->output_directory),
                                        .file = absolute(cmdline->output_file),
                                        .files_only = cmdline->files_only};
    plan->report_bindings = cmdline->report_bindings;
    plan->report_transports = cmdline->report_transports;
    plan->quiet = cmdline->quiet;
    if (cmdline->output_directory && cmdline->output_file)
        return opal_fail(&planner->reason, WEFT_ERR_INVALID,
                         "--output takes dir or file, not both");
    if (cmdline->files_only && !cmdline->output_directory && !cmdline->output_file)
        return opal_fail(&planner->reason, WEFT_ERR_INVALID, "--output nocopy needs dir or file");
    return WEFT_OK;
}

static void plan_apps(const struct orte_cmdline *cmdline, struct orte_plan *plan)
{
    plan->app_count = (uint32_t)cmdline->program_count;
    plan->apps = orte_alloc(plan->app_count, sizeof *plan->apps);
    for (uint32_t i = 0; i < plan->app_count; i++) {
        const struct orte_program_args *program = &cmdline->programs[i];
        plan->apps[i] =
            (struct orte_app){.argv = program->argv.items,
                              .wdir = program->wdir ? absolute(program->wdir) : current_directory(),
                              .wdir_given = program->wdir != NULL,
                              .path = program->path};
    }
}

static weft_status read_cmdline(struct planner *planner)
{
    const struct orte_cmdline *cmdline = planner->cmdline;
    struct orte_plan *plan = &planner->plan;
    plan_apps(cmdline, plan);
    plan->prefix = cmdline->prefix ? absolute(cmdline->prefix) : own_prefix();
    weft_status status = plan_input_and_time(planner);
    if (status == WEFT_OK)
        status = plan_output(planner);
    if (status == WEFT_OK)
        status = orte_plan_tools(cmdline, plan, &planner->reason);
    if (status == WEFT_OK)
        status = orte_choose_placement(cmdline, &planner->mapping, &planner->reason);
    if (status == WEFT_OK)
        status = orte_plan_environment(cmdline, plan, &planner->reason);
    if (status != WEFT_OK)
        return status;
    char *binding = orte_policy_format(&planner->mapping.policy);
    if (!binding)
        return opal_fail(&planner->reason, WEFT_ERR_NO_MEMORY, "out of memory");
    plan->binding = orte_text("%s", binding);
    free(binding);
    return WEFT_OK;
}

/* --cpu-set is for the hosts that run ranks: a login host may have fewer cores. */
static const char *choose_head_binding(const struct planner *planner)
{
    const struct orte_capacity *capacity = &planner->mapping.capacities[0];
    const bool is_idle = capacity->slots == 0 || planner->mapping.policy.no_local;
    return is_idle ? "" : planner->plan.binding;
}

static weft_status map_and_report(struct planner *planner, const struct orte_machine *machine)
{
    const struct orte_cmdline *cmdline = planner->cmdline;
    struct orte_plan *plan = &planner->plan;
    plan->hosts[0].shape = orte_machine_shape(machine);
    if (cmdline->dry_run && orte_map_needs_shapes(&planner->mapping, plan)) {
        opal_log("a dry run takes the other hosts to have the CPUs of this one");
        for (uint32_t i = 1; i < plan->host_count; i++)
            plan->hosts[i].shape = plan->hosts[0].shape;
    }
    weft_status status = orte_map(&planner->mapping, plan, &planner->reason);
    if (status != WEFT_OK)
        return status;
    if (plan->debugger && plan->debug_rank >= plan->rank_count)
        return opal_fail(&planner->reason, WEFT_ERR_INVALID, "--debug-rank %u: the last rank is %u",
                         plan->debug_rank, plan->rank_count - 1);
    if (plan->stdin_rank >= plan->rank_count)
        return opal_fail(&planner->reason, WEFT_ERR_INVALID, "--stdin %s: the last rank is %u",
                         cmdline->stdin_target, plan->rank_count - 1);
    if (planner->mapping.is_oversubscribed && !plan->quiet &&
        !planner->mapping.policy.cpus_per_rank)
        opal_log("%u ranks will share %u core%s; --oversubscribe or -q leaves out this notice",
                 plan->hosts[0].rank_count, plan->hosts[0].shape.count[ORTE_CORE],
                 plan->hosts[0].shape.count[ORTE_CORE] == 1 ? "" : "s");
    if (cmdline->display_allocation)
        orte_display_allocation(plan, stdout);
    if (cmdline->display_map || cmdline->dry_run)
        status = orte_display_map(plan, machine, stdout, &planner->reason);
    fflush(stdout);
    return status;
}

static weft_status place(struct orte_plan *plan)
{
    struct planner *planner = opal_container_of(plan, struct planner, plan);
    struct orte_machine *machine = NULL;
    weft_status status = orte_machine_open(plan->head_binding, &machine, &planner->reason);
    if (status == WEFT_OK)
        status = map_and_report(planner, machine);
    orte_machine_close(machine);
    if (status != WEFT_OK)
        opal_log("%s", planner->reason.text);
    return status;
}

/* No daemon is started on a host that has no rank or, before the map is made, can get none. */
static void set_idle_hosts_aside(struct orte_mapping *mapping, struct orte_plan *plan)
{
    uint32_t *moved = orte_alloc(plan->host_count, sizeof *moved);
    for (uint32_t i = 0; plan->ranks && i < plan->rank_count; i++)
        moved[plan->ranks[i].host] = 1;
    for (uint32_t app = 0; !plan->ranks && app < plan->app_count; app++)
        for (uint32_t i = 0; i < mapping->needs[app].allowed_count; i++)
            moved[mapping->needs[app].allowed[i].host] = 1;
    moved[0] = 1;
    const uint32_t count = plan->host_count;
    struct orte_host *hosts = orte_alloc(count, sizeof *hosts);
    struct orte_capacity *capacities = orte_alloc(count, sizeof *capacities);
    for (uint32_t i = 0; i < count; i++)
        plan->idle_count += !moved[i];
    plan->host_count -= plan->idle_count;
    for (uint32_t i = 0, next_used = 0, next_idle = plan->host_count; i < count; i++) {
        moved[i] = moved[i] ? next_used++ : next_idle++;
        hosts[moved[i]] = plan->hosts[i];
        capacities[moved[i]] = mapping->capacities[i];
    }
    plan->hosts = hosts;
    mapping->capacities = capacities;
    for (uint32_t i = 0; plan->ranks && i < plan->rank_count; i++)
        plan->ranks[i].host = moved[plan->ranks[i].host];
    for (uint32_t app = 0; !plan->ranks && app < plan->app_count; app++)
        for (uint32_t i = 0; i < mapping->needs[app].allowed_count; i++)
            mapping->needs[app].allowed[i].host = moved[mapping->needs[app].allowed[i].host];
}

/* The flags that a parameter can turn on as well as an option. */
static void take_flags_from_parameters(struct orte_cmdline *cmdline)
{
    cmdline->tag_output |= mca_globals.tag_output;
    cmdline->timestamp_output |= mca_globals.timestamp_output;
    cmdline->merge_stderr |= mca_globals.merge_stderr;
    cmdline->report_bindings |= mca_globals.report_bindings;
    cmdline->display_map |= mca_globals.display_map;
    cmdline->display_allocation |= mca_globals.display_allocation;
    cmdline->dry_run |= mca_globals.dry_run;
    cmdline->quiet |= mca_globals.quiet;
    cmdline->no_local |= mca_globals.no_local;
    cmdline->use_hwthreads |= mca_globals.use_hwthreads;
    cmdline->forward_environment |= mca_globals.forward_environment;
}

struct orte_plan *orte_make_plan(struct orte_cmdline *cmdline)
{
    struct planner *planner = orte_alloc(1, sizeof *planner);
    struct orte_plan *plan = &planner->plan;
    planner->cmdline = cmdline;
    plan->place = place;
    plan->mapping = &planner->mapping;
    if (orte_load_parameters(cmdline) != WEFT_OK)
        return NULL;
    take_flags_from_parameters(cmdline);
    for (size_t i = 0; !cmdline->quiet && i < cmdline->notices.count; i++)
        opal_log_once(cmdline->notices.items[i], "%s", cmdline->notices.items[i]);
    if (read_cmdline(planner) != WEFT_OK) {
        opal_log("%s", planner->reason.text);
        return NULL;
    }
    if (orte_choose_hosts(cmdline, &planner->mapping, plan) != WEFT_OK)
        return NULL;
    plan->head_binding = choose_head_binding(planner);
    if ((cmdline->dry_run || !orte_map_needs_shapes(&planner->mapping, plan)) &&
        place(plan) != WEFT_OK)
        return NULL;
    set_idle_hosts_aside(&planner->mapping, plan);
    return plan;
}
