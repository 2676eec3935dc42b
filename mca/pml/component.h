/* The engine's parameters. */
#ifndef MCA_PML_COMPONENT_H
#define MCA_PML_COMPONENT_H

#include "opal/base.h"

struct pml_settings {
    size_t eager_credit, eager_credit_total;
    int envelope_limit;
    double connect_timeout, address_timeout, peer_timeout;
    double spin_time, sleep_after, crowded_sleep_after;
    int yield_when_idle; /* enum pml_yield */
    bool async_progress, preconnect, collect_data, ignore_foreign_launcher;
};

enum pml_yield { PML_YIELD_0, PML_YIELD_1, PML_YIELD_AUTO, PML_YIELD_FALSE, PML_YIELD_TRUE };

extern struct pml_settings pml_settings;

#endif
