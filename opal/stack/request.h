/* What a dying thread sends weft_stack, over a socket that keeps packets apart. The program then
 * sends addresses, and the thread answers each with that page, or with one byte if it has none.
 * So this works where one process may not trace another. */
#ifndef OPAL_STACK_REQUEST_H
#define OPAL_STACK_REQUEST_H

#include <ucontext.h>

#include "opal/job/findings.h"

enum { OPAL_STACK_PAGE = 4096 };

struct opal_stack_request {
    mcontext_t registers;
    int signal; /* 0 for an MPI call that ends the job */
    bool has_address;
    uintptr_t address;
    char call[OPAL_CALL_NAME_MAX]; /* if there is no signal */
    char who[128];                 /* starts the report, if that goes to standard error */
    char pipe[128];                /* as OPAL_STACK_PIPE, or "" */
};

#endif
