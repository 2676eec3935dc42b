/* Ranks that were built for another MPI library: having them load ours, and saying why one failed.
 */
#ifndef ORTE_DAEMON_REPLACE_H
#define ORTE_DAEMON_REPLACE_H

#include "orte/daemon/environment.h"

/* Adds the variables, unless the program's own file is linked with Weft. */
void orte_replace_libraries(struct orte_program *program, const struct orte_plan *plan);

/* If what a rank wrote to standard error shows that its MPI library will not do, an allocated
 * sentence on that. Otherwise NULL. */
char *orte_replace_explain(const char *output, size_t length);

#endif
