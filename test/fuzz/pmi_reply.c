/* Input: a line from a PMI launcher, whose value is taken for a process mapping. */
#include "opal/pmi/text.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *line = strndup((const char *)bytes, length);
    REQUIRE(line);
    uint32_t number = 0;
    REQUIRE(opal_pmi_number(line, "size", &number) ? number <= INT32_MAX : number == 0);
    size_t value_length = 0;
    const char *value = opal_pmi_field(line, "value", &value_length);
    char *mapping = strndup(value ? value : "", value_length);
    REQUIRE(mapping);
    struct opal_world world = {.size = 100};
    const uint32_t rank = length % world.size;
    if (opal_pmi_read_mapping(mapping, rank, &world) == WEFT_OK)
        REQUIRE(opal_world_has_local(&world, rank) &&
                world.local_ranks[world.local_size - 1] < world.size);
    free(world.local_ranks);
    free(mapping);
    free(line);
    return 0;
}
