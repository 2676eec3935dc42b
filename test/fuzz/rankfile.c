/* Input: a rankfile. */
#include "orte/cli/rankfile.h"
#include "orte/map/arena.h"
#include "orte/map/policy.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct mca_text text = {"input", (const char *)bytes, length};
    struct orte_rankfile rankfile;
    struct opal_reason reason = {""};
    if (orte_parse_rankfile(&text, &rankfile, &reason) == WEFT_OK) {
        REQUIRE(rankfile.count > 0);
        for (uint32_t rank = 0; rank < rankfile.count; rank++) {
            const struct orte_rank_line *line = &rankfile.lines[rank];
            REQUIRE(line->rank == rank && *line->host);
            REQUIRE(!line->cpus || orte_check_cpu_list(line->cpus, NULL) == WEFT_OK);
        }
    } else {
        REQUIRE(!strncmp(reason.text, "input", strlen("input")));
    }
    orte_arena_release_to(NULL);
    return 0;
}
