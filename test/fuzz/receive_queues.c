/* Input: the text of btl_openib_receive_queues. */
#include <stdio.h>

#include "mca/btl/openib/queues.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct openib_queue queue;
    struct opal_reason reason = {""};
    if (openib_queues_parse((const char *)bytes, length, &queue, &reason) != WEFT_OK) {
        REQUIRE(reason.text[0] != '\0');
        return 0;
    }
    REQUIRE(queue.size >= OPENIB_FRAME_MIN && queue.size <= OPENIB_FRAME_MAX);
    REQUIRE(queue.count >= OPENIB_RECEIVES_MIN && queue.count <= OPENIB_RECEIVES_MAX);

    char text[32];
    struct openib_queue again;
    const int used = snprintf(text, sizeof text, "S,%u,%u", queue.size, queue.count);
    REQUIRE(openib_queues_parse(text, (size_t)used, &again, NULL) == WEFT_OK);
    REQUIRE(again.size == queue.size && again.count == queue.count);
    return 0;
}
