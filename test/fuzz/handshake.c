/* Input: the last message of a handshake, and then what comes in answer. */
#include <string.h>

#include "opal/net/handshake.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct opal_key key = {{1}};
    struct handshake_message before;
    if (length < sizeof before)
        return 0;
    memcpy(&before, bytes, sizeof before);
    bytes += sizeof before;
    length -= sizeof before;

    struct handshake_message last = before;
    REQUIRE(handshake_parse(bytes, length, &key, &last) != HANDSHAKE_VALID);
    REQUIRE(memcmp(&last, &before, sizeof last) == 0);

    /* The same answer from someone who has the key. */
    struct handshake_message next = {0};
    memcpy(&next, bytes, opal_min(length, sizeof next));
    handshake_seal(&next, next.type, &key);
    if (handshake_parse(&next, sizeof next, &key, &last) == HANDSHAKE_VALID)
        REQUIRE(last.type > before.type && opal_name_compare(last.listener, before.listener) == 0);
    return 0;
}
