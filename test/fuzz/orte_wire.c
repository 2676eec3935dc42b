/* Input: a daemon's briefing, its line of greeting, or the description of a job. */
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
    orte_free_briefing(&briefing);

    reader = whole;
    struct orte_job job;
    orte_decode_job(&reader, &job);
    if (!reader.damaged)
        require_sound(&job.plan);
    orte_free_job(&job);
    return 0;
}
