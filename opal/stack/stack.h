/* Stacks, and the names of places in code. A separate program, weft_stack, reads the debugging
 * information. So no rank loads libdw, and one whose heap is damaged still gets its stack. */
#ifndef OPAL_STACK_STACK_H
#define OPAL_STACK_STACK_H

#include "opal/log.h"

#define OPAL_STACK_PROGRAM "weft_stack"

/* The libraries that have MPI's entry points, in any ABI and language, as an extended pattern. */
#define OPAL_MPI_LIBRARIES "libmpi?(ch)?(fort)?(_abi|_mpifh|_usempi*)"

/* Where a rank's daemon takes stacks, as "JOB RANK INODE PATH". The path leads to a pipe, in which
 * a record is a zero byte, "JOB RANK KIND\n", the finding's text, and a zero byte. */
#define OPAL_STACK_PIPE "WEFT_STACK_PIPE"

/* Says which folder has weft_stack. Call it before the others, and not beside them. */
OPAL_API void opal_stack_open(const char *folder);

/* `text` is numbers with commas, or "none". Bit n of the result stands for signal n. */
OPAL_API weft_status opal_stack_parse_signals(const char *text, uint32_t *signals,
                                              struct opal_reason *reason);

/* Once this process has joined its job: from now on it shows its stack as it dies of one of these
 * signals. A signal that is caught or ignored already is left alone. */
OPAL_API void opal_stack_catch(uint32_t rank, uint32_t signals);

/* Shows this thread's stack, for a process that is about to end in `call`. */
OPAL_API void opal_stack_show(const char *call);

/* An address of code, in a form that means the same to another process. */
struct opal_place {
    const char *file; /* lasts while that is loaded; "" if there is none */
    uint64_t offset;
};

OPAL_API struct opal_place opal_place_of(const void *address);

/* For return addresses: "function at file:line", or else the file and the offset. The caller frees
 * each name, which is NULL without memory. This starts a process, and waits for it. */
OPAL_API void opal_name_places(const struct opal_place places[], size_t count, char *names[]);

#endif
