/* The engine's parameters and counters. */
#ifndef MCA_PML_COMPONENT_H
#define MCA_PML_COMPONENT_H

#include <stdatomic.h>

#include "opal/base.h"

struct pml_settings {
    size_t eager_credit;
    double connect_timeout, address_timeout, peer_timeout;
    double spin_time, sleep_after, crowded_sleep_after;
    int yield_when_idle; /* enum pml_yield */
    bool preconnect, collect_data, ignore_foreign_launcher;
};

enum pml_yield { PML_YIELD_0, PML_YIELD_1, PML_YIELD_AUTO, PML_YIELD_FALSE, PML_YIELD_TRUE };

extern struct pml_settings pml_settings;

/* Written by one worker, without a read-modify-write; anyone may read. */
struct pml_totals {
    _Atomic uint64_t messages, bytes;
};

/* The process's totals for a BTL, which MPI's worker feeds. */
struct pml_totals *pml_totals_of(const char *btl);

#endif
