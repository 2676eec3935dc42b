/* The engine as the registry sees it: its parameters. It answers to the name ob1. */
#include "mca/pml/component.h"
#include "opal/shm/huge.h"

#include <string.h>

#include "mca/base/mca.h"

struct pml_settings pml_settings;

static const char *const yield_choices[] = {"0", "1", "auto", "false", "true", NULL};

static weft_status check_not_zero(const char *text, struct opal_reason *reason)
{
    return strpbrk(text, "123456789")
               ? WEFT_OK
               : opal_fail(reason, WEFT_ERR_INVALID, "expected a time above 0");
}

static const struct mca_param params[] = {
    {"pml_ob1_eager_credit", MCA_SIZE, 5, &pml_settings.eager_credit, "4m",
     "Bytes that one sender may have waiting unmatched at one receiver. Beyond that it holds its "
     "messages back until they are received.",
     .min = 1024, .max = INT64_C(1) << 40},
    {"pml_ob1_eager_credit_total", MCA_SIZE, 5, &pml_settings.eager_credit_total, "0",
     "Bytes that all senders together may have waiting unmatched at one receiver. 0 means 64 times "
     "pml_ob1_eager_credit.",
     .max = INT64_C(1) << 46},
    {"pml_ob1_envelope_limit", MCA_INT, 5, &pml_settings.envelope_limit, "1000000",
     "Unmatched messages, whose bytes wait at their sender, beyond which an endpoint of weft.h "
     "fails. MPI has no such limit.",
     .min = 64, .max = INT32_MAX},
    {"pml_ob1_connect_timeout", MCA_SECONDS, 3, &pml_settings.connect_timeout, "10",
     .help = "Seconds until a peer that does not answer counts as unreachable.",
     .check = check_not_zero},
    {"pml_ob1_address_timeout", MCA_SECONDS, 5, &pml_settings.address_timeout, "120",
     .help = "Seconds to wait for the launcher to supply a peer's address."},
    {"pml_ob1_peer_timeout", MCA_SECONDS, 3, &pml_settings.peer_timeout, "5",
     .help = "Seconds within which an endpoint in peer error mode notices a dead peer.",
     .check = check_not_zero},
    {"pml_ob1_spin_time", MCA_SECONDS, 6, &pml_settings.spin_time, "0.0002",
     .help = "Most seconds that a wait spins before it starts to yield the CPU."},
    {"pml_ob1_sleep_after", MCA_SECONDS, 5, &pml_settings.sleep_after, "0.05",
     .help = "Seconds without any work after which a wait sleeps."},
    {"pml_ob1_crowded_sleep_after", MCA_SECONDS, 5, &pml_settings.crowded_sleep_after, "0.005",
     .help = "As pml_ob1_sleep_after, when ranks outnumber CPUs."},
    {"mpi_yield_when_idle", MCA_ENUM, 2, &pml_settings.yield_when_idle, "auto",
     "Yield the CPU at once instead of spinning. With auto, when ranks outnumber CPUs.",
     .choices = yield_choices},
    {"mpi_async_progress", MCA_BOOL, 3, &pml_settings.async_progress, "true",
     .help =
         "Move messages, collectives, files and one-sided calls on while the program computes."},
    {"mpi_huge_pages", MCA_BOOL, 5, &opal_huge_is_wanted, "true",
     .help = "Turn private memory that carries many long messages within a host into huge pages, "
             "where all of its pages are in use already."},
    {"mpi_preconnect_all", MCA_BOOL, 4, &pml_settings.preconnect, "false",
     "Set up and connect every peer in MPI_Init instead of at first use.",
     .aliases = "mpi_preconnect_mpi"},
    {"pmix_base_collect_data", MCA_BOOL, 4, &pml_settings.collect_data, "false",
     .help = "Spread all addresses in the fence of MPI_Init instead of fetching each on demand."},
    {"mpi_ignore_foreign_launcher", MCA_BOOL, 4, &pml_settings.ignore_foreign_launcher, "false",
     .help = "Run each task as a job of one under a launcher without PMIx."},
    {0},
};

MCA_LINKED(pml, ob1, .params = params);
