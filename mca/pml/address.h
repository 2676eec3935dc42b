/* A worker's address: its name, its key, and the address of each of its BTLs. It is published
 * through PMIx or handed out as the blob of weft.h, and is a secret. Pure functions. */
#ifndef MCA_PML_ADDRESS_H
#define MCA_PML_ADDRESS_H

#include "mca/btl/btl.h"

enum { PML_BTLS_MAX = 6, PML_BTL_NAME_MAX = 16, PML_ADDRESS_MAX = 4096 };

/* The addresses point into other memory: a module's, or the bytes that were decoded. */
struct pml_address {
    struct opal_name name;
    struct opal_key key;
    size_t count;
    struct pml_btl_address {
        char btl[PML_BTL_NAME_MAX];
        const void *address;
        size_t length;
    } entries[PML_BTLS_MAX];
};

/* Returns the length. */
size_t pml_address_encode(const struct pml_address *address, uint8_t bytes[PML_ADDRESS_MAX]);

/* WEFT_ERR_INVALID for damaged bytes, WEFT_ERR_UNSUPPORTED for another version's. */
weft_status pml_address_decode(const void *bytes, size_t length, struct pml_address *address);

#endif
