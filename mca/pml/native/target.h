/* Serving a peer's request records. */
#ifndef MCA_PML_NATIVE_TARGET_H
#define MCA_PML_NATIVE_TARGET_H

#include "mca/pml/native/native.h"
#include "mca/pml/native/records.h"

/* The replies leave at the end of the pass, in as few frames as they fit. */
void native_target_take(struct pml_peer *peer, uint32_t frame, const char *body, size_t length);

/* Sends at most one frame, and tells whether it did. */
bool native_target_send(struct pml_peer *peer);

/* NULL is ignored. */
void native_target_destroy(struct native_target *target, struct pml_peer *peer);

#endif
