/* Waiting until earlier sends to a peer have left for good. */
#ifndef MCA_PML_FLUSH_H
#define MCA_PML_FLUSH_H

#include "mca/pml/peer.h"

/* Completes `flush` when all earlier sends to the peer have left for good, or when the endpoint of
 * a failed peer has drained. With `closes`, the close frame goes last. */
void pml_flush(struct pml_request *flush, struct pml_peer *peer, bool closes);
void pml_flush_note_send_done(struct pml_peer *peer, const struct pml_request *send);
void pml_flush_advance(struct pml_peer *peer);

#endif
