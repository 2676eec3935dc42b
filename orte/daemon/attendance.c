#include "orte/daemon/attendance.h"

#include <stdlib.h>

#include "orte/daemon/tree.h"

static uint32_t overlapping_ranks;
static bool has_loss;
static uint32_t lost_rank;

static void reach(struct orte_attendance *attendance, uint32_t stage)
{
    static uint32_t furthest;
    if (stage > attendance->stage)
        attendance->stage = stage;
    if (stage <= furthest)
        return;
    furthest = stage;
    struct orte_bytes message = orte_message();
    orte_put_number(&message, stage);
    orte_send_up(ORTE_JOINED, &message);
}

void orte_attendance_connect(struct orte_attendance *attendance)
{
    /* A job of one has no fences, so each of its programs can start afresh. */
    attendance->connections = orte_plan()->rank_count > 1 ? attendance->connections + 1 : 1;
    reach(attendance, ORTE_STAGE_CONNECTED);
}

void orte_attendance_finalize(struct orte_attendance *attendance)
{
    if (attendance->connections > 0)
        attendance->connections--;
    if (attendance->overlaps && attendance->connections < 2) {
        attendance->overlaps = false;
        overlapping_ranks--;
    }
}

/* After a loss PMIx counts one rank too few for good, so the next program's fence would never end.
 * A loss alone waits for the rank's exit: its script may be saving what the crash left. */
static void check_loss(void)
{
    if (overlapping_ranks > 0 && has_loss)
        orte_fail(ORTE_EXIT_FAILURE,
                  "a program of rank %u on %s ended without calling MPI_Finalize, so the next one "
                  "cannot join the job",
                  lost_rank, orte_host_name(orte_daemon.host));
}

/* PMIx tells of a loss a second late, so the earlier program may be dead or alive. */
static void warn_of_overlap(uint32_t rank)
{
    char *line = orte_format(
        "mpirun: rank %u on %s has started an MPI program before its last one called MPI_Finalize. "
        "If that one has ended, the job fails. If it is the new one's parent, the child waits for "
        "every other rank's child; to run it as a job of one, start it with "
        "env -u PMIX_NAMESPACE WEFT_MCA_mpi_ignore_foreign_launcher=1.\n",
        rank, orte_host_name(orte_daemon.host));
    struct orte_bytes message = orte_message();
    orte_put_text(&message, "overlap");
    orte_put_text(&message, line);
    orte_send_up(ORTE_NOTICE, &message);
    free(line);
}

void orte_attendance_meet(struct orte_attendance *attendance, uint32_t rank, uint32_t meeting)
{
    reach(attendance, ORTE_STAGE_CONNECTED + meeting);
    if (attendance->connections < 2 || attendance->overlaps)
        return;
    attendance->overlaps = true;
    if (overlapping_ranks++ > 0)
        return;
    if (!has_loss)
        warn_of_overlap(rank);
    check_loss();
}

void orte_attendance_on_loss(uint32_t rank, struct orte_reader *message)
{
    (void)message;
    if (has_loss)
        return;
    has_loss = true;
    lost_rank = rank;
    check_loss();
}

void orte_attendance_exit(const struct orte_attendance *attendance, uint32_t rank)
{
    static uint32_t earliest = UINT32_MAX;
    if (attendance->connections > 0 || attendance->stage >= earliest)
        return;
    earliest = attendance->stage;
    struct orte_bytes message = orte_message();
    orte_put_number(&message, rank);
    orte_put_number(&message, attendance->stage);
    orte_send_up(ORTE_ABSENT, &message);
}
