/* Input: a hostfile. */
#include "mca/ras/ras.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct mca_text text = {"input", (const char *)bytes, length};
    struct ras_hosts hosts = {0};
    struct opal_reason reason = {""};
    if (ras_parse_hostfile(&text, &hosts, &reason) == WEFT_OK) {
        size_t mentions = 0;
        for (size_t i = 0; i < hosts.count; i++) {
            const struct ras_host *host = hosts.hosts[i];
            REQUIRE(ras_hosts_find(&hosts, host->name) == host && host->slots <= RAS_SLOTS_MAX);
            REQUIRE(!host->max_slots || host->slots <= host->max_slots);
            /* Both go on the launch agent's command line. */
            REQUIRE(*host->name && *host->name != '-' && !strpbrk(host->name, " \t\n;&|`$'\"<>"));
            REQUIRE(!host->login || (*host->login != '-' && !strpbrk(host->login, " \t\n;&|`")));
            mentions += host->mentions;
        }
        REQUIRE(mentions > 0 && mentions == hosts.mention_count);
    } else {
        REQUIRE(!strncmp(reason.text, "input", strlen("input")));
    }
    ras_hosts_release(&hosts);
    return 0;
}
