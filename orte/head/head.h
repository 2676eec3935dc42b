/* What only mpirun does, beside being its own host's daemon: it starts the others, owns the user's
 * terminal and decides how the job ends. All of it runs in the daemon's loop. */
#ifndef ORTE_HEAD_HEAD_H
#define ORTE_HEAD_HEAD_H

#include "orte/daemon/daemon.h"

/* launch.c */

/* Ends the job. Only the first cause is printed, and it gives the exit status. */
void orte_head_fail(int exit_status, const char *format, ...) OPAL_PRINTF(2, 3);
/* Likewise, for when nobody is left to read a message. */
void orte_head_fail_silently(int exit_status);
bool orte_head_is_ending(void);
/* Every daemon has answered. */
void orte_head_start_job(void);
/* Call it when an agent has ended or output has been written. */
void orte_head_check_exit(void);

/* agents.c: the commands that start the other daemons. */

/* Stores each answer in the job's shapes and contacts. */
void orte_agents_start(struct orte_job *starting);
void orte_agents_reaped(pid_t process, int wait_status);
/* Closes their input, which ends a daemon that has no job yet. Kills those still logging in. */
void orte_agents_dismiss(void);
bool orte_agents_are_gone(void);

/* output.c: the ranks' output, with lines kept whole, and mpirun's own messages among it. */

void orte_output_open(void);
void orte_output_start_job(void);
orte_handler orte_output_on_output;
/* Whole lines for standard error. */
void orte_output_say(const char *format, ...) OPAL_PRINTF(1, 2);
/* Stops waiting for the ends of lines. */
void orte_output_flush(void);
bool orte_output_is_written(void);
/* Drops from now on whatever a reader has no room for, so that the job can end. */
void orte_output_stop_waiting(void);

/* input.c: forwards standard input. */

void orte_input_start(void);
void orte_input_stop(void);
orte_handler orte_input_on_taken;

/* reports.c: what ranks have to say to the user. */

orte_handler orte_reports_on_notice, orte_reports_on_state, orte_reports_on_traffic;
/* Prints what each rank is waiting for, within about a second, and then calls `done` if given. */
void orte_reports_inquire(void (*done)(void));
void orte_reports_print_traffic(void);

#endif
