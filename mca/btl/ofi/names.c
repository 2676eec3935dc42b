#include "mca/btl/ofi/names.h"

#include <search.h>
#include <stdlib.h>

enum { IDLE_MAX = 32 };

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, OFI_NAME_MAX);
}

static void take_out(struct ofi_module *module, struct ofi_name *name)
{
    if (name->address != FI_ADDR_NOTAVAIL)
        (void)fi_av_remove(module->av, &name->address, 1, 0);
    name->address = FI_ADDR_NOTAVAIL;
}

/* Only when another peer comes, so that the end of a job has nothing to do. */
static void forget_oldest(struct ofi_module *module)
{
    for (; module->idle_count > IDLE_MAX; module->idle_count--) {
        struct ofi_name *name =
            opal_container_of(opal_list_pop(&module->idle_names), struct ofi_name, idle);
        take_out(module, name);
        tdelete(name, &module->names, compare_names);
        free(name);
    }
}

bool ofi_hold_name(struct ofi_endpoint *endpoint, const struct ofi_greeting *greeting)
{
    struct ofi_module *module = ofi_module_of(endpoint->base.module);
    struct ofi_name *name = calloc(1, sizeof *name);
    if (!name)
        return false;
    memcpy(name->bytes, greeting->name, greeting->name_length);
    name->address = FI_ADDR_NOTAVAIL;
    opal_list_init(&name->idle);
    struct ofi_name **found = tsearch(name, &module->names, compare_names);
    if (!found || *found != name)
        free(name);
    if (!found)
        return false;
    name = endpoint->name = *found;
    name->holders++;
    module->idle_count -= !opal_list_is_empty(&name->idle);
    opal_list_remove(&name->idle);
    forget_oldest(module);
    return true;
}

/* Nothing may be under way to a name that is removed, so one with other holders stays as it is. */
bool ofi_renew_name(struct ofi_module *module, struct ofi_name *name)
{
    name->in_step_with = NULL;
    if (name->holders == 1)
        take_out(module, name);
    return name->address != FI_ADDR_NOTAVAIL ||
           fi_av_insert(module->av, name->bytes, 1, &name->address, 0, NULL) == 1;
}

void ofi_release_name(struct ofi_module *module, struct ofi_name *name)
{
    if (!name || --name->holders > 0)
        return;
    opal_list_append(&module->idle_names, &name->idle);
    module->idle_count++;
}
