/* A whole run's figures, ready to be shown. They last until mpirun exits. */
#ifndef ORTE_PROFILE_FIGURES_H
#define ORTE_PROFILE_FIGURES_H

#include <stdio.h>

#include "opal/job/findings.h"
#include "opal/stack/stack.h"
#include "orte/daemon/bytes.h"

struct orte_rank_figures {
    uint32_t job, rank, host;
    bool has_reported, has_adapter;
    uint64_t length_ns, inside_ns;
    uint64_t late_ns; /* for how long the others have waited for it */
    uint64_t unexpected, longest_queue;
    uint64_t cpus[OPAL_CPU_WORDS];
    size_t row; /* its index among `ranks` */
};

/* A call site. Of a sum over all sites of a call, `place` and `comm` are NULL. */
struct orte_site {
    const char *call, *place, *comm;
    uint64_t count, bytes, ns;
    struct opal_place code;
};

struct orte_link {
    const struct orte_rank_figures *from, *to; /* `to` is NULL in a job that is not ours */
    struct orte_transport *transport;
    uint64_t bytes;
};

struct orte_transport {
    char name[24];
    uint64_t bytes, links;
};

/* One use of MPI by one rank. */
struct orte_timeline {
    const struct orte_rank_figures *rank;
    uint64_t began_ns;
    size_t count;
    struct opal_profile_event *events;
    size_t site_count;
    struct orte_site **sites; /* that the events name; NULL for one without calls */
};

enum { ORTE_TRANSPORTS_MAX = 16 };

struct orte_figures {
    size_t rank_count, silent_ranks, call_count, site_count, link_count, transport_count;
    struct orte_rank_figures **ranks; /* those that have reported, by job and rank */
    struct orte_site *calls, *sites;  /* longest first */
    struct orte_link *links;          /* by their senders, and then their receivers */
    struct orte_transport transports[ORTE_TRANSPORTS_MAX];
    uint64_t sizes[OPAL_SIZE_BINS];
    uint64_t longest_ns, total_ns, inside_ns; /* of one rank, and of all together */
    struct orte_words advice;
    size_t timeline_count, dropped_events;
    struct orte_timeline *timelines;
};

/* advice.c: sets each rank's `late_ns`, and the advice. */
void orte_profile_judge(struct orte_figures *figures);

/* summary.c */
void orte_profile_summarize(struct orte_bytes *text, const struct orte_figures *figures);

/* As "1.25 s" and "3.5 MiB". */
struct orte_amount {
    char text[24];
};
struct orte_amount orte_duration(uint64_t ns);
struct orte_amount orte_size(uint64_t bytes);

/* files.c */
typedef void orte_profile_writer(FILE *out, const struct orte_figures *figures);
orte_profile_writer orte_write_json, orte_write_html, orte_write_trace;

#endif
