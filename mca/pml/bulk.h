/* Bytes that a BTL moves without the engine's frames. */
#ifndef MCA_PML_BULK_H
#define MCA_PML_BULK_H

#include "mca/pml/request.h"

/* Fetches the bytes of a matched offer, of which `receive->received` are wanted. */
void pml_fetch_offer(struct pml_request *receive, const struct pml_offer *offer);
void pml_stream(struct pml_request *send);
struct btl_transfer *pml_on_landing(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                                    uint64_t length);

#endif
