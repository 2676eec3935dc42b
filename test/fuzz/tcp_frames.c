/* Input: what a rank receives on a btl/tcp link. */
#include "mca/btl/tcp/wire.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    for (;;) {
        struct tcp_stream_header header = {0};
        size_t size;
        const weft_status status = tcp_parse(bytes, length, &header, &size);
        REQUIRE(size >= sizeof header.outer && size <= sizeof header.outer + TCP_BODY_MAX);
        if (status != WEFT_OK) {
            REQUIRE(status == WEFT_ERR_PROTOCOL || size > length);
            return 0;
        }
        REQUIRE(size <= length);
        REQUIRE((header.length > 0) == (btl_kind(header.outer) == TCP_KIND_STREAM));
        size += opal_min(header.length, length - size);
        bytes += size;
        length -= size;
    }
}
