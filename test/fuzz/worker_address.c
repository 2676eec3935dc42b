/* libFuzzer target: a worker's address blob. The digest is mended, so that the parser is reached.
 */
#include <stdlib.h>

#include "mca/pml/address.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const uint64_t digest = opal_digest(bytes, length);
    uint8_t *sealed = malloc(length + sizeof digest);
    if (!sealed)
        return 0;
    opal_copy(sealed, bytes, length);
    memcpy(sealed + length, &digest, sizeof digest);
    struct pml_address address;
    uint8_t again[PML_ADDRESS_MAX];
    pml_address_decode(bytes, length, &address);
    if (pml_address_decode(sealed, length + sizeof digest, &address) == WEFT_OK &&
        (pml_address_encode(&address, again) != length + sizeof digest ||
         memcmp(again, sealed, length) != 0))
        abort();
    free(sealed);
    return 0;
}
