/* Finding a worker at a fixed host and port. A worker's name and key are new at each start, so a
 * caller first proves the operator's secret and gets the address, encrypted. It then connects as to
 * any address, by the best BTL. If that is one of sockets, it calls the same port again, so that no
 * other has to be open. */
#ifndef MCA_PML_NATIVE_LOOKUP_H
#define MCA_PML_NATIVE_LOOKUP_H

#include "mca/pml/native/native.h"

/* Resolves the host, and so may block. Needs no lock. */
weft_status native_lookup_create(const char *host, unsigned port, const void *secret,
                                 size_t secret_length, struct native_lookup **lookup);

/* False if the peer has no lookup. Otherwise a later pass of progress dials the peer or fails it.
 */
bool native_lookup_start(struct pml_peer *peer);

/* At any stage. NULL is ignored. */
void native_lookup_destroy(struct native_lookup *lookup);

/* Without the lock, before the BTLs close. */
void native_stop_listening(weft_worker *worker);

#endif
