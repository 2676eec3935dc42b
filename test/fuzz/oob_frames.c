/* Input: what a daemon receives on an oob/tcp link. */
#include "mca/oob/tcp/wire.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct oob_tcp_header header;
    while (oob_tcp_parse(bytes, length, &header) == WEFT_OK) {
        const size_t size = sizeof header + header.length;
        REQUIRE(size <= length);
        REQUIRE(oob_tcp_parse(bytes, size - 1, &header) == WEFT_IN_PROGRESS);
        bytes += size;
        length -= size;
    }
    return 0;
}
