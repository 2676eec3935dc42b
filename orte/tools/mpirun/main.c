#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "opal/job/request.h"
#include "orte/cli/options.h"
#include "orte/cli/planner.h"
#include "orte/head/dynamic.h"

static weft_status read_cmdline(char **words, struct orte_cmdline *cmdline,
                                struct opal_reason *reason)
{
    weft_status status = orte_parse_command_line(words, cmdline, reason);
    if (status != WEFT_OK || !cmdline->appfile || cmdline->help || cmdline->version)
        return status;
    struct mca_text text;
    status = mca_text_load(cmdline->appfile, &text, reason);
    if (status != WEFT_OK)
        return status;
    status = orte_parse_appfile(&text, cmdline, reason);
    mca_text_unload(&text);
    return status;
}

static int finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    opal_log("cannot write to standard output");
    return ORTE_EXIT_FAILURE;
}

static bool report_pid(const char *where)
{
    const bool is_file = strcmp(where, "-") != 0 && strcmp(where, "+") != 0;
    FILE *out = *where == '-' ? stdout : stderr;
    if (is_file)
        out = fopen(where, "we");
    bool is_written = out && fprintf(out, "%d\n", getpid()) > 0 && fflush(out) == 0;
    if (is_file && out && fclose(out) != 0)
        is_written = false;
    if (!is_written)
        opal_log("--report-pid cannot write to %s: %s", where, strerror(errno));
    return is_written;
}

static int run(const char *program, char **words)
{
    struct orte_cmdline cmdline = {0};
    struct opal_reason reason;
    if (read_cmdline(words, &cmdline, &reason) != WEFT_OK) {
        opal_log("%s", reason.text);
        return ORTE_EXIT_FAILURE;
    }
    if (cmdline.help) {
        orte_print_help(program, stdout);
        return finish_output();
    }
    if (cmdline.version) {
        printf("%s (Weft) %s\nIt takes Open MPI's command lines.\n", program, PACKAGE_VERSION);
        return finish_output();
    }
    struct orte_plan *plan = orte_make_plan(&cmdline);
    if (!plan)
        return ORTE_EXIT_FAILURE;
    if (cmdline.dry_run)
        return finish_output();
    if (cmdline.pid_file && !report_pid(cmdline.pid_file))
        return ORTE_EXIT_FAILURE;
    return orte_launch(plan);
}

/* For a process that spawns without being one of our ranks. This host is all that it starts with,
 * since other ranks of its launcher may be using the rest of an allocation. */
static int serve_spawns(void)
{
    static char *words[] = {"-q",   "--mca",  "ras",         "hostfile", "--map-by",
                            "slot", "--host", "localhost:*", "--stdin",  "none",
                            "-n",   "1",      "true",        NULL};
    struct orte_cmdline cmdline = {0};
    orte_owner_open();
    struct orte_plan *plan =
        orte_parse_command_line(words, &cmdline, NULL) == WEFT_OK ? orte_make_plan(&cmdline) : NULL;
    if (!plan)
        return ORTE_EXIT_FAILURE;
    plan->has_owner = true;
    plan->timeout = 0;
    return orte_launch(plan);
}

int main(int argc, char **argv)
{
    opal_log_set_prefix("%s", program_invocation_short_name);
    if (argc == 2 && strcmp(argv[1], OPAL_SERVE_SPAWNS) == 0)
        return serve_spawns();
    /* The arena is left to the kernel: a thread of the launcher may still be reading the plan. */
    return run(program_invocation_short_name, argv + (argc > 0));
}
