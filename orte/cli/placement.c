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

static weft_status choose_map(const struct orte_request *request, struct orte_policy *policy,
                              struct opal_reason *reason)
{
    weft_status status = parse(orte_parse_map_by, "rmaps_base_mapping_policy",
                               mca_globals.mapping_policy, policy, reason);
    if (mca_globals.oversubscribe || mca_globals.no_oversubscribe)
        policy->oversubscription =
            mca_globals.no_oversubscribe ? ORTE_NO_OVERSUBSCRIBE : ORTE_OVERSUBSCRIBE;
    /* An option replaces the parameter's policy, but not what that says about oversubscription. */
    const bool is_replaced = request->map_by || request->pattern || request->per_socket;
    const char *rankfile = request->rankfile;
    if (!rankfile && !is_replaced && *mca_globals.rankfile)
        rankfile = mca_globals.rankfile;
    if (is_replaced || rankfile) {
        const enum orte_oversubscription kept = policy->oversubscription;
        *policy = (struct orte_policy)ORTE_POLICY_INIT;
        policy->oversubscription = kept;
    }
    if (status == WEFT_OK && request->map_by)
        status = parse(orte_parse_map_by, "--map-by", request->map_by, policy, reason);
    if (status == WEFT_OK && request->pattern)
        status = parse(orte_parse_map_by, "--ppr as", orte_text("ppr:%s", request->pattern), policy,
                       reason);
    if (status == WEFT_OK && request->per_socket)
        status = parse(orte_parse_map_by, "--npersocket as",
                       orte_text("ppr:%s:socket", request->per_socket), policy, reason);
    if (status == WEFT_OK && request->cpus_per_rank)
        status = parse(orte_parse_map_by, "--cpus-per-proc as",
                       orte_text(":PE=%s", request->cpus_per_rank), policy, reason);
    if (rankfile) {
        policy->map_by = ORTE_BY_RANKFILE;
        policy->per_object = 0;
        policy->file = rankfile;
    }
    if (request->oversubscribe || request->no_oversubscribe)
        policy->oversubscription =
            request->oversubscribe ? ORTE_OVERSUBSCRIBE : ORTE_NO_OVERSUBSCRIBE;
    policy->no_local |= request->no_local;
    policy->hwthreads |= request->use_hwthreads;
    if (policy->near_device && !request->quiet)
        opal_log("dist maps as numa does: Weft does not look for the nearest device");
    return status;
}

static weft_status check_together(const struct orte_request *request,
                                  const struct orte_policy *policy, struct opal_reason *reason)
{
    const bool takes_file =
        policy->map_by == ORTE_BY_RANKFILE || policy->map_by == ORTE_BY_SEQUENCE;
    if (request->oversubscribe && request->no_oversubscribe)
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

static weft_status list_demands(const struct orte_request *request, struct orte_mapping *mapping,
                                struct opal_reason *reason)
{
    mapping->demands = orte_alloc(request->section_count, sizeof *mapping->demands);
    for (size_t i = 0; i < request->section_count; i++) {
        const struct orte_section *section = &request->sections[i];
        struct orte_demand *demand = &mapping->demands[i];
        if (section->rank_count)
            mca_text_to_count(section->rank_count, ORTE_RANKS_MAX, &demand->rank_count);
        if (section->per_host)
            mca_text_to_count(section->per_host, ORTE_RANKS_MAX, &demand->per_host);
        if (section->per_host && demand->per_host == 0)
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

weft_status orte_choose_placement(const struct orte_request *request, struct orte_mapping *mapping,
                                  struct opal_reason *reason)
{
    struct orte_policy *policy = &mapping->policy;
    *policy = (struct orte_policy)ORTE_POLICY_INIT;
    weft_status status = choose_map(request, policy, reason);
    if (status == WEFT_OK)
        status =
            parse(orte_parse_rank_by, request->rank_by ? "--rank-by" : "rmaps_base_ranking_policy",
                  request->rank_by ? request->rank_by : mca_globals.ranking_policy, policy, reason);
    if (status == WEFT_OK)
        status =
            parse(orte_parse_bind_to, request->bind_to ? "--bind-to" : "hwloc_base_binding_policy",
                  request->bind_to ? request->bind_to : mca_globals.binding_policy, policy, reason);
    if (request->cpu_list)
        policy->cpu_list = request->cpu_list;
    else if (!policy->cpu_list && *mca_globals.cpu_list)
        policy->cpu_list = mca_globals.cpu_list;
    if (status == WEFT_OK)
        status = choose_default_slots(&mapping->default_slots, reason);
    if (status == WEFT_OK)
        status = check_together(request, policy, reason);
    return status == WEFT_OK ? list_demands(request, mapping, reason) : status;
}
