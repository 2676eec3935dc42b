/* Input: the private data of an RDMA CM event. */
#include "mca/btl/openib/rdmacm_protocol.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct opal_key key = {{1}};
    struct rdmacm_note note;
    REQUIRE(!rdmacm_parse(bytes, length, &key, &note));

    /* The same from someone who has the key. */
    struct rdmacm_note sealed = {0};
    opal_copy(&sealed, bytes, opal_min(length, sizeof sealed));
    rdmacm_seal(&sealed, &key);
    if (!rdmacm_parse(&sealed, sizeof sealed, &key, &note))
        return 0;
    REQUIRE(note.lane < OPENIB_RAILS_MAX && note.lane_count <= OPENIB_RAILS_MAX);
    REQUIRE(note.rail < OPENIB_RAILS_MAX);
    REQUIRE(note.kind > RDMACM_ACCEPT || (note.terms.id != 0 && note.terms.window > 0));
    return 0;
}
