/* The tool information interface. Its calls work before MPI_Init and after MPI_Finalize, from any
 * thread, under one lock of their own; they return their errors and invoke no handler. */
#ifndef OMPI_MPI_T_MPI_T_H
#define OMPI_MPI_T_MPI_T_H

#include "mca/base/catalog.h"
#include "ompi/core/handle.h"

/* Takes the lock. Gives MPI_T_ERR_NOT_INITIALIZED, with the lock, before MPI_T_init_thread. */
int ompi_tool_enter(void);
void ompi_tool_leave(void);

/* Results that the caller may decline with NULL. */
#define OMPI_TOOL_STORE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)
void ompi_tool_store_text(const char *text, char *buffer, int *size);

/* A result that it must take. */
int ompi_tool_give(int *result, int value);

/* Control variables are the catalogue's parameters, and performance variables its counters and
 * those that are bound to communicators. These give false past the end, and else the component that
 * the variable or the event belongs to, or NULL. */
bool ompi_cvar_owner(int index, const struct mca_component **owner);
bool ompi_pvar_owner(int index, const struct mca_component **owner);
bool ompi_event_owner(int index, const struct mca_component **owner);

#endif
