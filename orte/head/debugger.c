/* Where the ranks are: for reports, for --output-proctable, and for parallel debuggers, which read
 * the variables of the MPIR Process Acquisition Interface.
 *
 * A daemon sends its PIDs before its ranks can come to a fence. So while a debugger keeps mpirun in
 * MPIR_Breakpoint, no rank of a job of several gets through MPI_Init. */
#include <errno.h>
#include <stdlib.h>

#include "orte/head/findings.h"

typedef struct {
    const char *host_name, *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_DEBUG_SPAWNED = 1 };

OPAL_API MPIR_PROCDESC *MPIR_proctable;
OPAL_API int MPIR_proctable_size;
OPAL_API volatile int MPIR_being_debugged, MPIR_debug_state;
/* That these exist says that mpirun is no rank, and that it needs no help to release the ranks. */
OPAL_API int MPIR_i_am_starter, MPIR_partial_attach_ok;

OPAL_API void MPIR_Breakpoint(void);
OPAL_NOINLINE void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}

static uint32_t known_ranks; /* of the first job */

bool orte_debugger_is_attached(void)
{
    return MPIR_being_debugged;
}

/* `where` is as for --report-pid, but that mpirun's standard output is left to the ranks. */
static void print_table(const char *where)
{
    struct orte_bytes text = {0};
    for (int rank = 0; rank < MPIR_proctable_size; rank++)
        orte_print(&text, "rank %d: PID %d on %s, %s\n", rank, MPIR_proctable[rank].pid,
                   MPIR_proctable[rank].host_name, MPIR_proctable[rank].executable_name);
    if (strcmp(where, "-") == 0 || strcmp(where, "+") == 0) {
        orte_output_say("%s", text.data);
    } else {
        FILE *out = fopen(where, "we");
        const bool is_put = out && fputs(text.data, out) >= 0;
        if (!out || fclose(out) != 0 || !is_put)
            orte_head_fail(ORTE_EXIT_FAILURE, "--output-proctable cannot write to %s: %s", where,
                           strerror(errno));
    }
    orte_bytes_free(&text);
}

static void add_to_table(const struct orte_head_job *job, uint32_t rank, const char *program)
{
    if (!MPIR_proctable)
        MPIR_proctable = orte_new(job->rank_count, sizeof *MPIR_proctable);
    MPIR_PROCDESC *entry = &MPIR_proctable[rank];
    if (job->pids[rank] == 0)
        return;
    entry->pid = (int)job->pids[rank];
    if (entry->host_name)
        return;
    const char *before = rank > 0 ? entry[-1].executable_name : NULL;
    entry->executable_name =
        before && strcmp(before, program) == 0 ? before : orte_must(strdup(program));
    entry->host_name = orte_host_name(job->ranks[rank].host);
    if (++known_ranks < job->rank_count)
        return;
    MPIR_proctable_size = (int)known_ranks;
    if (orte_head_plan()->proctable_file)
        print_table(orte_head_plan()->proctable_file);
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
}

void orte_debugger_add_pids(struct orte_head_job *job, uint32_t unused, struct orte_reader *body)
{
    (void)unused;
    if (!job->pids)
        job->pids = orte_new(job->rank_count, sizeof *job->pids);
    while (body->left > 0 && !body->damaged) {
        const uint32_t rank = orte_take_below(body, job->rank_count);
        job->pids[rank] = orte_take_number(body);
        const char *program = orte_take_text(body);
        if (job->id == ORTE_FIRST_JOB && !body->damaged)
            add_to_table(job, rank, program);
    }
}
