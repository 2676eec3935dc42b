/* Input: a rules file of coll/tuned. */
#include "mca/coll/tuned/catalog.h"
#include "mca/coll/tuned/rules.h"
#include "test/fuzz/fuzz.h"

static bool belongs_to(enum coll_kind kind, coll_planner *planner)
{
    const struct tuned_collective *collective = &tuned_catalog[kind];
    for (size_t i = 0; collective->name && collective->algorithms[i]; i++)
        if (collective->planners[i] == planner)
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct mca_text text = {"input", (const char *)bytes, length};
    struct tuned_rules rules = {0};
    struct opal_reason reason = {""};
    if (tuned_rules_parse(&text, &rules, &reason) != WEFT_OK) {
        REQUIRE(reason.text[0] != '\0' && !rules.rules);
        return 0;
    }
    REQUIRE(rules.count <= TUNED_RULES_MAX);
    rules.adds_up_blocks = false;
    for (size_t i = 0; i < rules.count; i++) {
        const struct tuned_rule *rule = &rules.rules[i];
        REQUIRE(rule->kind < COLL_KINDS && rule->ranks >= 0);
        REQUIRE(belongs_to(rule->kind, rule->planner));
        REQUIRE(tuned_rules_find(&rules, rule->kind, rule->ranks, rule->bytes) == rule->planner);
    }
    tuned_rules_free(&rules);
    return 0;
}
