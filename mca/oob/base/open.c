#include "mca/oob/oob.h"

weft_status oob_open(const struct oob_config *config, struct oob **oob, struct opal_reason *reason)
{
    struct mca_selection selection;
    weft_status status = mca_select("oob", &selection);
    if (status != WEFT_OK)
        return opal_fail(reason, status, "the oob components cannot be loaded: %s",
                         weft_status_text(status));
    if (selection.count == 0)
        return opal_fail(reason, WEFT_ERR_NOT_FOUND,
                         "a job on several hosts needs an oob component, and none is allowed; try "
                         "--mca oob tcp");
    const struct oob_ops *ops = selection.components[0]->ops;
    status = ops->open(config, oob, reason);
    if (status == WEFT_OK)
        (*oob)->ops = ops;
    return status;
}
