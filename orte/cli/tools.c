#include "orte/cli/tools.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "orte/map/policy.h"

static weft_status check_file(const char *option, const char *path, struct opal_reason *reason)
{
    struct stat file;
    int error = 0;
    if (stat(path, &file) == 0)
        error = S_ISDIR(file.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    else if (errno != ENOENT || access(dirname(orte_text("%s", path)), W_OK) != 0)
        error = errno;
    if (error)
        return opal_fail(reason, WEFT_ERR_INVALID, "%s cannot write to %.300s: %s", option, path,
                         strerror(error));
    return WEFT_OK;
}

static weft_status add_profile_file(const char *path, struct orte_plan *plan,
                                    struct opal_reason *reason)
{
    const int flags = FNM_EXTMATCH | FNM_CASEFOLD;
    const char **file = fnmatch("*.htm?(l)", path, flags) == 0 ? &plan->html_file
                        : fnmatch("*.json", path, flags) == 0  ? &plan->json_file
                                                               : NULL;
    if (!file)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "--profile takes a name that ends in .html or .json, not \"%.100s\"",
                         path);
    if (*file && strcmp(*file, path) != 0)
        return opal_fail(reason, WEFT_ERR_INVALID,
                         "--profile names both %.100s and %.100s; keep one", *file, path);
    *file = path;
    return check_file("--profile", path, reason);
}

static weft_status plan_debugger(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                                 struct opal_reason *reason)
{
    if (!cmdline->debug_rank) {
        if (cmdline->debugger && !cmdline->quiet)
            opal_log("--debugger has no effect. It goes with --debug-rank.");
        return WEFT_OK;
    }
    mca_text_to_count(cmdline->debug_rank, ORTE_RANKS_MAX, &plan->debug_rank);
    if (!cmdline->stdin_target)
        plan->stdin_rank = plan->debug_rank;
    char *rest = orte_text("%s", cmdline->debugger ? cmdline->debugger : "gdb -q --args"), *word;
    struct orte_strings words = {0};
    weft_status status;
    while ((status = mca_text_next_word(&rest, &word, reason)) == WEFT_OK && word)
        orte_strings_add(&words, word);
    if (status != WEFT_OK || words.count == 0)
        return opal_fail(reason, WEFT_ERR_INVALID, "--debugger needs a command, not \"%.100s\"",
                         cmdline->debugger);
    plan->debugger = orte_strings_list(&words);
    return WEFT_OK;
}

weft_status orte_plan_tools(const struct orte_cmdline *cmdline, struct orte_plan *plan,
                            struct opal_reason *reason)
{
    plan->get_stack_traces = cmdline->get_stack_traces;
    plan->proctable_file = cmdline->proctable_file;
    plan->profile = cmdline->profiles.count > 0;
    plan->trace_file = cmdline->trace_file;
    weft_status status = plan_debugger(cmdline, plan, reason);
    for (size_t i = 0; status == WEFT_OK && i < cmdline->profiles.count; i++)
        if (strcmp(cmdline->profiles.items[i], "-") != 0)
            status = add_profile_file(cmdline->profiles.items[i], plan, reason);
    if (status != WEFT_OK || !plan->trace_file)
        return status;
    if (plan->json_file && strcmp(plan->json_file, plan->trace_file) == 0)
        return opal_fail(reason, WEFT_ERR_INVALID, "--profile and --trace both name %.100s",
                         plan->trace_file);
    return check_file("--trace", plan->trace_file, reason);
}
