#include "orte/cli/placement.h"

#include "mca/base/globals.h"

static weft_status parse(orte_policy_parser *parser, const char *source, const char *text,
                         struct orte_policy *policy, struct opal_reason *reason)
{
    const weft_status status = parser(orte_text("%s", text), policy, reason);
    return status == WEFT_OK
               ? status
               : opal_fail(reason, status, "%s %.100s: %s", source, text, reason->text);
}

static weft_status choose_map(const struct orte_cmdline *cmdline, struct orte_policy *policy,
                              struct opal_reason *reason)
{
    weft_status status = parse(orte_parse_map_by, "rmaps_base_mapping_policy",
                               mca_globals.mapping_policy, policy, reason);
    if (mca_globals.oversubscribe || mca_globals.no_oversubscribe)
        policy->oversubscription =
            mca_globals.no_oversubscribe ? ORTE_NO_OVERSUBSCRIBE : ORTE_OVERSUBSCRIBE;
    /* An option replaces the parameter's policy, but not what that says about oversubscription. */
    const bool is_replaced = cmdline->map_by || cmdline->pattern || cmdline->per_socket;
    const char *rankfile = cmdline->rankfile;
    if (!rankfile && !is_replaced && *mca_globals.rankfile)
        rankfile = mca_globals.rankfile;
    if (is_replaced || rankfile) {
        const enum orte_oversubscription kept = policy->oversubscription;
        *policy = (struct orte_policy)ORTE_POLICY_INIT;
        policy->oversubscription = kept;
    }
    if (status == WEFT_OK && cmdline->map_by)
        status = parse(orte_parse_map_by, "--map-by", cmdline->map_by, policy, reason);
    if (status == WEFT_OK && cmdline->pattern)
        status = parse(orte_parse_map_by, "--ppr as", orte_text("ppr:%s", cmdline->pattern), policy,
                       reason);
    if (status == WEFT_OK && cmdline->per_socket)
        status = parse(orte_parse_map_by, "--npersocket as",
                       orte_text("ppr:%s:socket", cmdline->per_socket), policy, reason);
    if (status == WEFT_OK && cmdline->cpus_per_rank)
        status = parse(orte_parse_map_by, "--cpus-per-proc as",
                       orte_text(":PE=%s", cmdline->cpus_per_rank), policy, reason);
    if (rankfile) {
        policy->map_by = ORTE_BY_RANKFILE;
        policy->per_object = 0;
        policy->file = rankfile;
    }
    if (cmdline->oversubscribe || cmdline->no_oversubscribe)
        policy->oversubscription =
            cmdline->oversubscribe ? ORTE_OVERSUBSCRIBE : ORTE_NO_OVERSUBSCRIBE;
    policy->no_local |= cmdline->no_local;
    policy->hwthreads |= cmdline->use_hwthreads;
    if (policy->near_device && !cmdline->quiet)
        opal_log("dist maps as numa does: Weft does not look for the nearest device");
    return status;
}

static weft_status check_together(const struct orte_cmdline *cmdline,
                                  const struct orte_policy *policy, struct opal_reason *reason)
{
    const bool takes_file =
        policy->map_by == ORTE_BY_RANKFILE || policy->map_by == ORTE_BY_SEQUENCE;
    if (cmdline->oversubscribe && cmdline->no_oversubscribe)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "--oversubscribe and --nooversubscribe contradict each other");
    if (policy->file ? !takes_file : policy->map_by == ORTE_BY_RANKFILE)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "--map-by rankfile needs :file=FILE, and only it and seq take that");
    if (policy->cpus_per_rank && policy->bind_to < ORTE_CORE)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "PE=%u binds each rank to cores, so it cannot go with --bind-to %s",
                         policy->cpus_per_rank, orte_policy_word(policy->bind_to));
    return policy->cpu_list ? orte_check_cpu_list(policy->cpu_list, reason) : WEFT_OK;
}

static weft_status list_needs(const struct orte_cmdline *cmdline, struct orte_mapping *mapping,
                              struct opal_reason *reason)
{
    mapping->needs = orte_alloc(cmdline->program_count, sizeof *mapping->needs);
    for (size_t i = 0; i < cmdline->program_count; i++) {
        const struct orte_program_args *program = &cmdline->programs[i];
        struct orte_app_needs *needs = &mapping->needs[i];
        if (program->rank_count)
            mca_text_to_count(program->rank_count, ORTE_RANKS_MAX, &needs->rank_count);
        if (program->per_host)
            mca_text_to_count(program->per_host, ORTE_RANKS_MAX, &needs->per_host);
        if (program->per_host && needs->per_host == 0)
            return opal_fail(reason, WEFT_ERR_INVALID, "-N takes a number from 1 up");
    }
    return WEFT_OK;
}

static weft_status choose_default_slots(struct orte_default_slots *slots,
                                        struct opal_reason *reason)
{
    return orte_parse_default_slots(mca_globals.default_slots, slots, reason) == WEFT_OK
               ? WEFT_OK
               : opal_fail(reason, WEFT_ERR_INVALID, "orte_set_default_slots: %s", reason->text);
}

weft_status orte_choose_placement(const struct orte_cmdline *cmdline, struct orte_mapping *mapping,
                                  struct opal_reason *reason)
{
    struct orte_policy *policy = &mapping->policy;
    *policy = (struct orte_policy)ORTE_POLICY_INIT;
    weft_status status = choose_map(cmdline, policy, reason);
    if (status == WEFT_OK)
        status =
            parse(orte_parse_rank_by, cmdline->rank_by ? "--rank-by" : "rmaps_base_ranking_policy",
                  cmdline->rank_by ? cmdline->rank_by : mca_globals.ranking_policy, policy, reason);
    if (status == WEFT_OK)
        status =
            parse(orte_parse_bind_to, cmdline->bind_to ? "--bind-to" : "hwloc_base_binding_policy",
                  cmdline->bind_to ? cmdline->bind_to : mca_globals.binding_policy, policy, reason);
    if (cmdline->cpu_list)
        policy->cpu_list = cmdline->cpu_list;
    else if (!policy->cpu_list && *mca_globals.cpu_list)
        policy->cpu_list = mca_globals.cpu_list;
    if (status == WEFT_OK)
        status = choose_default_slots(&mapping->default_slots, reason);
    if (status == WEFT_OK)
        status = check_together(cmdline, policy, reason);
    return status == WEFT_OK ? list_needs(cmdline, mapping, reason) : status;
}
