/* Input: the text of btl_openib_receive_queues. */
#include "mca/btl/openib/queues.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct openib_queues queues;
    struct opal_reason reason = {""};
    if (openib_queues_parse((const char *)bytes, length, &queues, &reason) != WEFT_OK) {
        REQUIRE(reason.text[0] != '\0');
        return 0;
    }
    REQUIRE(queues.count > 0 && queues.count <= OPENIB_QUEUES_MAX);
    REQUIRE(queues.all[queues.count - 1].size >= OPENIB_FRAME_MIN);
    for (unsigned i = 0; i < queues.count; i++) {
        REQUIRE(queues.all[i].size > (i > 0 ? queues.all[i - 1].size : 0));
        REQUIRE(queues.all[i].size <= OPENIB_FRAME_MAX);
        REQUIRE(queues.all[i].count > 0 && queues.all[i].count <= OPENIB_RECEIVES_MAX);
    }
    return 0;
}
