/* Input: a daemon's briefing, its hello, the list of hosts, or the plan of a job. */
#include "orte/daemon/wire.h"
#include "test/fuzz/fuzz.h"

static void require_sound(const struct orte_plan *plan)
{
    for (uint32_t i = 0; i < plan->rank_count; i++)
        REQUIRE(plan->ranks[i].host < plan->host_count && plan->ranks[i].app < plan->app_count);
    for (uint32_t i = 0; i < plan->app_count; i++)
        REQUIRE(plan->apps[i].argv[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct orte_reader whole = {.at = (const char *)bytes, .left = length};
    struct orte_hello hello;
    if (orte_decode_hello(whole.at, length, &hello))
        REQUIRE(strnlen(hello.contact, sizeof hello.contact) < sizeof hello.contact);

    struct orte_reader reader = whole;
    struct orte_briefing briefing;
    orte_decode_briefing(&reader, &briefing);
    REQUIRE(reader.damaged || (briefing.terms.radix > 0 && briefing.hosts[0]));
    free(briefing.settings);
    free(briefing.hosts);

    reader = whole;
    struct orte_hosts hosts;
    orte_decode_hosts(&reader, &hosts);
    for (uint32_t i = 0; i < hosts.count; i++)
        REQUIRE(hosts.names[i] && hosts.contacts[i]);
    free(hosts.names);
    free(hosts.contacts);

    reader = whole;
    struct orte_plan plan;
    orte_decode_plan(&reader, 2, &plan);
    if (!reader.damaged)
        require_sound(&plan);
    orte_free_plan(&plan);
    return 0;
}
