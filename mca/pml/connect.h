/* From a peer's name to an attached endpoint. */
#ifndef MCA_PML_CONNECT_H
#define MCA_PML_CONNECT_H

#include "mca/pml/peer.h"

/* Harmless to repeat. A failure fails the peer. */
void pml_peer_connect(struct pml_peer *peer);
/* For a peer that is connecting, and has had no address so far. Copies this one. */
void pml_peer_dial(struct pml_peer *peer, const struct pml_address *address);
void pml_peer_detach(struct pml_peer *peer);

/* For a receive that the program waits for: has the connection ready when the message comes. */
void pml_connect_to_sender(struct pml_engine *engine, const struct pml_request *receive);

void pml_peer_stop_connecting(struct pml_peer *peer);
unsigned pml_take_notices(struct pml_engine *engine);

/* Whether a BTL of host reach gets us there. */
bool pml_shares_host_with(const struct pml_engine *engine, const struct pml_address *address);

#endif
