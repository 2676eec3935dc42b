/* The choice among the sources of hosts. */
#include "mca/ras/ras.h"

static bool allocation_required;

static const struct mca_param params[] = {
    {"orte_allocation_required", MCA_BOOL, 3, &allocation_required, "false",
     .help = "Refuse to run outside a scheduler's allocation, as on a login host"},
    {0}};

MCA_LINKED(ras, base, .params = params);

weft_status ras_allocate(bool schedulers_only, struct ras_hosts *hosts)
{
    struct mca_selection selection;
    weft_status status = mca_select("ras", &selection);
    for (size_t i = 0; status == WEFT_OK && hosts->count == 0 && i < selection.count; i++) {
        const struct mca_component *component = selection.components[i];
        const struct ras_ops *ops = component->ops;
        struct opal_reason reason = {""};
        if (ops->is_scheduler || (!schedulers_only && !allocation_required))
            status = ops->allocate(hosts, &reason);
        if (status != WEFT_OK)
            opal_log("%s (--mca ras ^%s ignores this source of hosts)", reason.text,
                     component->name);
        opal_trace(mca_verbosity("ras"), 1, "ras %s gave %zu hosts", component->name, hosts->count);
    }
    if (status == WEFT_OK && hosts->count == 0 && allocation_required) {
        opal_log("no scheduler has allocated hosts to this job, and orte_allocation_required is "
                 "set. Run it inside a batch job, or under salloc, qsub -I or bsub -I");
        return WEFT_ERR_DENIED;
    }
    return status;
}
