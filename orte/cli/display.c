#include "orte/cli/display.h"

#include "orte/map/arena.h"

static void print_host(const struct orte_host *host, FILE *out)
{
    fprintf(out, "%s%s%s", host->login ? host->login : "", host->login ? "@" : "", host->name);
    if (host->port)
        fprintf(out, " port=%u", host->port);
    fprintf(out, " slots=%u", host->slots);
}

/* It reads as a hostfile. */
void orte_display_allocation(const struct orte_plan *plan, FILE *out)
{
    fputs("# Allocation\n", out);
    for (uint32_t i = 0; i < plan->host_count; i++)
        if (i > 0 || plan->hosts[i].slots > 0) {
            print_host(&plan->hosts[i], out);
            fputc('\n', out);
        }
}

weft_status orte_display_map(const struct orte_plan *plan, const struct orte_machine *machine,
                             FILE *out, struct opal_reason *reason)
{
    /* The ranks, sorted by host. */
    struct orte_binding *sorted = orte_alloc(plan->rank_count, sizeof *sorted);
    uint32_t *ends = orte_alloc(plan->host_count, sizeof *ends);
    for (uint32_t i = 1; i < plan->host_count; i++)
        ends[i] = ends[i - 1] + plan->hosts[i - 1].rank_count;
    for (uint32_t rank = 0; rank < plan->rank_count; rank++)
        sorted[ends[plan->ranks[rank].host]++] =
            (struct orte_binding){.rank = rank, .cpus = plan->ranks[rank].cpus};
    const weft_status status = orte_bind(machine, sorted, plan->hosts[0].rank_count, reason);
    if (status != WEFT_OK)
        return status;

    for (uint32_t i = 0, at = 0; i < plan->host_count; i++) {
        if (plan->hosts[i].rank_count == 0)
            continue;
        fputs("host ", out);
        print_host(&plan->hosts[i], out);
        fprintf(out, " ranks=%u\n", plan->hosts[i].rank_count);
        for (; at < ends[i]; at++) {
            const struct orte_binding *rank = &sorted[at];
            if (rank->report)
                fprintf(out, "  %s", rank->report);
            else
                fprintf(out, "  rank %u%s%s", rank->rank, rank->cpus ? " slot=" : "",
                        rank->cpus ? rank->cpus : "");
            fprintf(out, ": %s\n", plan->apps[plan->ranks[rank->rank].app].argv[0]);
        }
    }
    orte_bindings_release(sorted, plan->hosts[0].rank_count);
    return WEFT_OK;
}
