/* Asking Weft's mpirun whether a rank is stopped, as by a signal or a debugger. It is for a
 * transport that cannot tell such a rank from a dead path. Any thread; nothing blocks. */
#ifndef OPAL_JOB_STOPPED_H
#define OPAL_JOB_STOPPED_H

#include "opal/name.h"

enum opal_stop_answer { OPAL_NOT_YET_KNOWN, OPAL_IS_STOPPED, OPAL_IS_NOT_STOPPED };

struct opal_stop_query;

/* NULL under another launcher, for a process of another world, and without memory. */
OPAL_API struct opal_stop_query *opal_stop_query_begin(struct opal_name process);
OPAL_API enum opal_stop_answer opal_stop_query_answer(const struct opal_stop_query *query);

/* Whether or not it has been answered; harmless on NULL. */
OPAL_API void opal_stop_query_end(struct opal_stop_query *query);

#endif
