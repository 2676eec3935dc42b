/* Dynamic processes, as the rest of the library needs them. Every call needs the lock. */
#ifndef OMPI_DYNAMIC_DYNAMIC_H
#define OMPI_DYNAMIC_DYNAMIC_H

#include "ompi/comm/comm.h"

/* In MPI_Init: connects a spawned job to its parents. */
int ompi_parent_connect(void);

/* That communicator is about to be freed. */
void ompi_parent_forget(MPI_Comm freed);

/* Whether a communicator has members of other worlds. */
bool ompi_comm_is_joined(const struct ompi_comm *comm);

/* MPI_Comm_disconnect has freed one that had these groups. Afterwards, those of their worlds to
 * which nothing else connects us may die without harm to us, and we without harm to them. */
void ompi_part_from(const struct pml_group *group, const struct pml_group *targets);

/* Before the engine closes. */
void ompi_ports_close(void);
void ompi_names_close(void);

#endif
