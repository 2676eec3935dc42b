/* A rank's profile and trace, whose memory is fixed. Everything here needs the lock. */
#ifndef OMPI_OBSERVE_PROFILE_H
#define OMPI_OBSERVE_PROFILE_H

#include "ompi/observe/hooks.h"
#include "opal/job/findings.h"

/* profile.c */

/* False without memory. */
bool ompi_profile_begin(void);
void ompi_profile_enter(struct ompi_observation *seen);
void ompi_profile_leave(const struct ompi_observation *seen);

/* For a call that starts several. */
void ompi_profile_note_message(uint64_t bytes);

/* A receive has taken a message that had to wait, in a queue of that length. */
void ompi_profile_note_unexpected(size_t queue_length);

/* Sends it to mpirun, and frees it. */
void ompi_profile_end(void);

/* trace.c. Its times are the profile's ticks. */

/* False without memory. */
bool ompi_trace_begin(void);

/* It fills in the thread. When the trace is full, short calls are merged to make room. */
void ompi_trace_add(struct opal_profile_event event);

/* The caller frees the events. */
struct opal_profile_event *ompi_trace_end(size_t *count);

#endif
