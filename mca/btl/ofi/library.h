/* libfabric, loaded only when a job needs it: some builds take 200 ms to load. Any thread. */
#ifndef MCA_BTL_OFI_LIBRARY_H
#define MCA_BTL_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <signal.h>

#include "mca/btl/btl.h"

/* All else in libfabric's headers is inline. */
struct ofi_library {
    uint32_t api_version; /* the newest that both the headers and the library know */
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
};

/* Constant once it is loaded, which it then stays. */
extern struct ofi_library ofi_library;

/* Providers read their settings once, so the first caller's job counts. `owner` may be NULL. */
weft_status ofi_library_load(const struct btl_owner *owner, struct opal_reason *reason);

/* Equal in processes whose provider lets them talk to each other. */
const char *ofi_library_job_key(const char *provider);

/* Around the calls in which a provider may install signal handlers or start threads. */
struct ofi_signals {
    sigset_t mask;
    struct sigaction actions[NSIG];
};
void ofi_signals_save(struct ofi_signals *signals);
void ofi_signals_restore(const struct ofi_signals *signals);

#endif
