/* The tool information interface. Its calls work before MPI_Init and after MPI_Finalize, from any
 * thread, under one lock of their own; they return their errors and invoke no handler. */
#ifndef OMPI_TOOL_TOOL_H
#define OMPI_TOOL_TOOL_H

#include "mca/base/catalog.h"
#include "ompi/core/handle.h"

/* Takes the lock, and tells whether the interface is initialised. */
bool ompi_tool_enter(void);
void ompi_tool_leave(void);

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define OMPI_TOOL_CALL(name, parameters, body)                                     \
    int PMPI_T_##name parameters                                                   \
    {                                                                              \
        const int result = ompi_tool_enter() ? (body) : MPI_T_ERR_NOT_INITIALIZED; \
        ompi_tool_leave();                                                         \
        return result;                                                             \
    }                                                                              \
    OMPI_ALIAS(T_##name)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Results that the caller may decline with NULL. */
#define OMPI_TOOL_OFFER(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)
void ompi_tool_offer_text(const char *text, char *buffer, int *size);

/* A result that it must take. */
int ompi_tool_give(int *result, int value);

/* Control variables are the catalogue's parameters, and performance variables its counters. These
 * give false past the end, and else the component that the variable belongs to, or NULL. */
bool ompi_cvar_owner(int index, const struct mca_component **owner);
bool ompi_pvar_owner(int index, const struct mca_component **owner);

#endif
