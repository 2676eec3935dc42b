/* What the files of the PMIx client share. Any thread. */
#ifndef OPAL_PMIX_CLIENT_H
#define OPAL_PMIX_CLIENT_H

#include <pmix.h>

#include "opal/pmix/job.h"

/* The seconds for which a rank keeps quiet about a lost peer, so that the launcher can report that
 * peer's death as the cause. */
enum { OPAL_CLIENT_PEER_GRACE = 3 };

/* Constant between the first join and the last leave. */
struct opal_client {
    struct opal_job job;
    pmix_proc_t self;
    bool connected;     /* to a PMIx server; a job of one has none */
    bool own_launcher;  /* which speaks opal/pmix/launcher.h */
    bool wants_traffic; /* for --report-transports */
};
extern struct opal_client opal_client;

static inline pmix_proc_t opal_client_proc(pmix_rank_t rank)
{
    pmix_proc_t proc = opal_client.self;
    proc.rank = rank;
    return proc;
}

/* Starts to send notices to, and to take inquiries from, Weft's own launcher. */
void opal_client_start_reports(void);

/* Tells Weft's own launcher which meeting, counted from 1, the rank has come to. */
bool opal_client_report_meeting(uint32_t number);

bool opal_client_is_in_fence(void);
bool opal_client_awaits_host(void);

/* Frees what was published and the fetches that PMIx, now finalized, never answered. */
void opal_client_forget_data(void);

/* Whether `ranks` outnumber the CPUs that another launcher's ranks may use on this host. */
bool opal_client_guess_crowding(uint32_t ranks);

#endif
