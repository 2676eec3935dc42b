/* Input: the frames of one message of btl/ofi. */
#include "mca/btl/ofi/wire.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct btl_envelope envelope;
    for (size_t size; (size = ofi_parse_frame((const char *)bytes, length, &envelope));
         bytes += size, length -= size) {
        REQUIRE(size <= length && size == sizeof envelope + btl_length(envelope));
        REQUIRE(btl_kind(envelope) > 0 && btl_kind(envelope) < BTL_KIND_PRIVATE);
    }
    return 0;
}
