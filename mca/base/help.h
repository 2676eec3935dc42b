/* Wrapping help texts, and guessing at misspelt names. Nothing here keeps state. */
#ifndef MCA_BASE_HELP_H
#define MCA_BASE_HELP_H

#include <stdio.h>

#include "opal/base.h"

/* Prints lines of up to `width` characters, each after `indent` blanks. */
OPAL_API void mca_print_wrapped(const char *text, int indent, size_t width, FILE *out);

/* The search for what the user meant: set `typed`, offer each real name, then read `nearest`,
 * which stays NULL if none is near. */
struct mca_guess {
    const char *typed;
    const char *nearest;
    size_t distance;
};
OPAL_API void mca_guess_offer(struct mca_guess *guess, const char *name);

#endif
