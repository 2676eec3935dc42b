/* Input: the addresses of two openib modules. Both must come to the same route. */
#include "mca/btl/openib/route.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct openib_address a, b;
    if (!openib_address_parse(bytes, length / 2, &a) ||
        !openib_address_parse(bytes + length / 2, length - length / 2, &b))
        return 0;
    const struct openib_route there = openib_best_route(&a, &b);
    const struct openib_route back = openib_best_route(&b, &a);
    REQUIRE(there.count == back.count && there.count <= opal_min(a.port_count, b.port_count));
    /* No two modules share a listener, so equal addresses are one module's. */
    const bool is_self = memcmp(&a, &b, sizeof a) == 0;
    for (unsigned i = 0; i < there.count; i++) {
        REQUIRE(there.ours[i] < a.port_count && there.theirs[i] < b.port_count);
        REQUIRE(is_self || (there.ours[i] == back.theirs[i] && there.theirs[i] == back.ours[i]));
        REQUIRE(a.ports[there.ours[i]].link == b.ports[there.theirs[i]].link);
        REQUIRE(openib_port_text(&b.ports[there.theirs[i]]).text[0] != '\0');
    }
    return 0;
}
