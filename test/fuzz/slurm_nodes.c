/* Input: SLURM_NODELIST, a newline, and SLURM_TASKS_PER_NODE. */
#include "mca/ras/slurm/nodelist.h"
#include "test/fuzz/fuzz.h"

/* Up to the limit of a million, making the hosts would take all of the fuzzer's time. */
static bool has_long_repeat(const char *counts)
{
    for (; (counts = strchr(counts, 'x')); counts++) {
        const unsigned long repeats = strtoul(counts + 1, NULL, 10);
        if (repeats > 1000 && repeats <= RAS_HOSTS_MAX)
            return true;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *copy = strndup((const char *)bytes, length), *rest = copy;
    REQUIRE(copy);
    const char *nodes = strsep(&rest, "\n"), *counts = rest ? strsep(&rest, "\n") : "";
    struct ras_hosts hosts = {0};
    struct opal_reason reason = {""};
    if (!has_long_repeat(counts) && slurm_parse_nodes(nodes, counts, &hosts, &reason) != WEFT_OK)
        REQUIRE(reason.text[0] != '\0');
    for (size_t i = 0; i < hosts.count; i++) {
        const char *name = hosts.hosts[i]->name;
        REQUIRE(ras_hosts_find(&hosts, name) == hosts.hosts[i] && !strpbrk(name, "[],"));
    }
    ras_hosts_release(&hosts);
    free(copy);
    return 0;
}
