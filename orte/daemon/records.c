/* No call of PMIx frees them, so this file uses the headers that it installs for its own launcher.
 */
#include "config.h"

#include "orte/daemon/records.h"

#if WEFT_SWEEPS_PMIX_RECORDS

#include <dlfcn.h>
#include <src/class/pmix_pointer_array.h>
#include <src/include/pmix_globals.h>
#include <string.h>

/* The start of pmix_server_globals, whose header cannot be compiled outside PMIx's sources. */
struct server_globals {
    pmix_list_t unused;
    pmix_pointer_array_t clients;
};

/* libpmix may have been upgraded since, so none of its data is linked or touched before this. */
static bool has_our_layout(void)
{
    static const char version[] = "OpenPMIx " PMIX_VERSION " ";
    const pmix_class_t *class = dlsym(RTLD_DEFAULT, "pmix_peer_t_class");
    return strncmp(PMIx_Get_version(), version, sizeof version - 1) == 0 && class &&
           class->cls_sizeof == sizeof(pmix_peer_t);
}

static bool is_registered(pmix_list_t *jobs, const pmix_namespace_t *job)
{
    for (pmix_list_item_t *item = pmix_list_get_first(jobs); item != pmix_list_get_end(jobs);
         item = pmix_list_get_next(item))
        if (item == &job->super)
            return true;
    return false;
}

void orte_records_sweep(void)
{
    pmix_globals_t *globals = dlsym(RTLD_DEFAULT, "pmix_globals");
    struct server_globals *server = dlsym(RTLD_DEFAULT, "pmix_server_globals");
    if (!globals || !server || !has_our_layout())
        return;
    for (int i = 0; i < server->clients.size; i++) {
        pmix_peer_t *client = pmix_pointer_array_get_item(&server->clients, i);
        if (!client || client->sd >= 0 || is_registered(&globals->nspaces, client->nptr))
            continue;
        pmix_pointer_array_set_item(&server->clients, i, NULL);
        PMIX_RELEASE(client);
    }
}

#else

void orte_records_sweep(void)
{
}

#endif
