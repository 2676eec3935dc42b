/* Probes. One waits for a message that no receive takes, and then holds it for weft_recv_probed. */
#ifndef MCA_PML_NATIVE_PROBE_H
#define MCA_PML_NATIVE_PROBE_H

#include "mca/pml/native/native.h"

bool native_is_probe(const struct native_operation *operation);
void native_probe_cancel(struct native_operation *operation);

/* Gives a new unexpected message to the oldest probe that matches, if any. */
void native_probes_match(struct pml_engine *engine, struct pml_message *message);

/* Lets go of the peer's messages that can no longer be had whole. */
void native_probes_purge(struct pml_peer *peer);

/* No completion is waiting. */
void native_probes_destroy(weft_worker *worker);

#endif
