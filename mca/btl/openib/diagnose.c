#include "mca/btl/openib/diagnose.h"

#include <stdlib.h>

#include "mca/btl/openib/prove.h"
#include "mca/btl/openib/rail.h"
#include "mca/btl/openib/settings.h"
#include "mca/rcache/rcache.h"

enum { AMPLE_MEMLOCK = 1 << 30 };

static void describe_port(const struct openib_local_port *port, FILE *out)
{
    if (port->status != WEFT_OK) {
        (void)fprintf(out, "%s %s\n", port->name, port->fault.text);
        return;
    }
    static const char *const nearness[] = {"near", "not known to be far", "far"};
    (void)fprintf(out, "%s is active: %s (index %u), MTU %zu, %g Gbit/s, %s, %s; %s\n", port->name,
                  openib_port_text(&port->address).text, port->gid_index,
                  openib_mtu_bytes(port->address.mtu), port->speed / 1000.0,
                  nearness[port->nearness], port->manager == OPENIB_UDCM ? "udcm" : "rdmacm",
                  port->address.is_spare ? "used for peers that the others do not reach"
                  : port->is_chosen      ? "used"
                                         : "not used unless btl_openib_if_include names it");
}

static void describe_memory(FILE *out)
{
    const size_t limit = openib_memlock_limit();
    const size_t need = openib_least_locked_memory();
    if (limit == SIZE_MAX)
        (void)fprintf(out, "locked memory is unlimited\n");
    else if (limit >= AMPLE_MEMLOCK)
        (void)fprintf(out, "locked memory is limited to %zu MiB\n", limit >> 20);
    else
        (void)fprintf(out, "locked memory is limited to %zu KiB, %s; %s\n", limit >> 10,
                      limit < need ? "too little to run" : "so large messages are copied",
                      openib_memlock_advice);
    if (!openib_may_register_user_memory())
        (void)fprintf(out,
                      "large messages are copied, since before Linux 5.12 registered memory is "
                      "not safe from fork; if the program never forks, set "
                      "btl_openib_want_fork_support to 0\n");
    else if (openib_settings.leave_pinned == 0)
        (void)fprintf(out, "the registration cache is turned off by btl_openib_leave_pinned\n");
    else if (rcache_is_available())
        (void)fprintf(out, "the registration cache is on\n");
    else
        (void)fprintf(out, "the registration cache is off but for MPI_Alloc_mem, which slows large "
                           "messages; it needs "
                           "userfaultfd, so Linux 5.11 (6.10 on Arm) and a container profile that "
                           "allows the call\n");
}

void openib_diagnose(FILE *out)
{
    struct openib_survey *survey = calloc(1, sizeof *survey);
    if (!survey) {
        (void)fprintf(out, "no memory to list the devices\n");
        return;
    }
    struct opal_reason reason;
    if (openib_survey_open(survey, &reason) != WEFT_OK)
        (void)fprintf(out, "not usable: %s\n", reason.text);
    for (size_t i = 0; i < survey->count; i++)
        describe_port(&survey->ports[i], out);
    if (survey->count > 0)
        describe_memory(out);
    openib_prove(survey, out);
    openib_survey_close(survey);
    free(survey);
}
