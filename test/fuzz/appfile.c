/* Input: an appfile, whose lines can hold every option of mpirun and every policy. */
#include "mca/base/globals.h"
#include "orte/cli/placement.h"
#include "test/fuzz/fuzz.h"

/* The daemons must bind by the policy that mpirun chose. */
static void send_policy(const struct orte_policy *chosen)
{
    struct orte_policy received = ORTE_POLICY_INIT;
    char *line = orte_policy_format(chosen);
    REQUIRE(line && orte_parse_policy(line, &received, NULL) == WEFT_OK);
    REQUIRE(received.map_by == chosen->map_by && received.rank_by == chosen->rank_by &&
            received.bind_to == chosen->bind_to && received.per_object == chosen->per_object &&
            received.cpus_per_rank == chosen->cpus_per_rank &&
            received.hwthreads == chosen->hwthreads && received.ordered == chosen->ordered &&
            received.overload_allowed == chosen->overload_allowed);
    REQUIRE(chosen->cpu_list ? received.cpu_list && !strcmp(received.cpu_list, chosen->cpu_list)
                             : !received.cpu_list);
    free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static char *words[] = {"-H", "n1", "--app", "input", NULL};
    mca_globals = (struct mca_globals){.mapping_policy = "",
                                       .ranking_policy = "",
                                       .binding_policy = "",
                                       .cpu_list = "",
                                       .rankfile = "",
                                       .default_slots = ""};
    const struct mca_text text = {"input", (const char *)bytes, length};
    struct orte_cmdline cmdline = {0};
    struct orte_mapping mapping = {0};
    struct opal_reason reason = {""};
    REQUIRE(orte_parse_command_line(words, &cmdline, &reason) == WEFT_OK);
    if (orte_parse_appfile(&text, &cmdline, &reason) == WEFT_OK) {
        REQUIRE(cmdline.program_count > 0 && cmdline.parameters.count % 2 == 0);
        for (size_t i = 0; i < cmdline.program_count; i++) {
            const struct orte_strings *argv = &cmdline.programs[i].argv;
            REQUIRE(argv->count > 0 && !argv->items[argv->count]);
        }
        if (orte_choose_placement(&cmdline, &mapping, &reason) == WEFT_OK)
            send_policy(&mapping.policy);
    } else {
        REQUIRE(!strncmp(reason.text, "input", strlen("input")));
    }
    orte_arena_release_to(NULL);
    return 0;
}
