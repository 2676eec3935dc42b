/* weft_stack's naming of frames. */
#ifndef OPAL_STACK_FRAMES_H
#define OPAL_STACK_FRAMES_H

#include <elfutils/libdwfl.h>
#include <stdio.h>

#include "opal/job/findings.h"

enum { FRAMES_MAX = 48 };

/* Innermost first. */
struct frames {
    size_t count;
    size_t unwound; /* recursion included */
    bool is_cut;
    struct {
        Dwarf_Addr address; /* within the instruction that runs, or that made the call */
        bool repeats;
    } at[FRAMES_MAX];
};

/* For dwfl_thread_getframes, with a struct frames. */
int frames_add(Dwfl_Frame *frame, void *argument);

/* The index of the innermost frame that is an MPI call, whose name it stores; or -1. */
int frames_find_call(Dwfl *dwfl, const struct frames *frames, char call[OPAL_CALL_NAME_MAX]);

/* The index of the first frame that is not of Weft's libraries. */
size_t frames_skip_weft(Dwfl *dwfl, const struct frames *frames);

/* A line for each, from `first` to the program's main function. */
void frames_print(FILE *out, Dwfl *dwfl, const struct frames *frames, size_t first);

/* "function at file:line", with no folder and no newline. Nothing if the address has no name. */
void frames_print_place(FILE *out, Dwfl *dwfl, Dwarf_Addr address);

/* NULL if no file is mapped there. */
Dwfl_Module *frames_module_at(Dwfl *dwfl, Dwarf_Addr address);

#endif
