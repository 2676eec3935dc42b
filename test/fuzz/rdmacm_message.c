/* Input: the private data of an RDMA CM event. */
#include "mca/btl/openib/rdmacm_protocol.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct opal_key key = {{1}};
    struct rdmacm_message message;
    REQUIRE(!rdmacm_parse(bytes, length, &key, &message));

    /* The same from someone who has the key. */
    struct rdmacm_message sealed = {0};
    opal_copy(&sealed, bytes, opal_min(length, sizeof sealed));
    rdmacm_seal(&sealed, &key);
    if (!rdmacm_parse(&sealed, sizeof sealed, &key, &message))
        return 0;
    REQUIRE(message.qp < message.qp_count && message.qp_count <= OPENIB_QPS_MAX);
    REQUIRE(message.queue_count > 0 && message.queue_count <= message.qp_count);
    REQUIRE(message.kind > RDMACM_ACCEPT ||
            (message.id != 0 && (message.qp >= message.queue_count || message.queue.window > 0)));
    return 0;
}
