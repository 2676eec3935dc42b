/* Serving a peer's request records. */
#ifndef MCA_PML_NATIVE_TARGET_H
#define MCA_PML_NATIVE_TARGET_H

#include "mca/pml/native/records.h"
#include "mca/pml/native/region.h"

/* The replies leave at the end of the pass, in as few frames as they fit. */
void native_target_take(struct pml_peer *peer, const char *body, size_t length);

/* As `landing` in btl.h, for the next bytes of a put. */
struct btl_transfer *native_target_land(struct pml_peer *peer, uint64_t length);

/* Has the rest of each stream that lands in the region go elsewhere. False without memory. */
bool native_divert_landings(struct native_region *region);

/* Sends at most one frame, and tells whether it did. */
bool native_target_send(struct pml_peer *peer);

/* NULL is ignored. */
void native_target_destroy(struct native_target *target, struct pml_peer *peer);

#endif
