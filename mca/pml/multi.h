/* The life of a multi-receive buffer, free of I/O: where the next slice goes, and which completion
 * releases the buffer. Success, truncation, failure and cancel all count down the same way.
 * Under the engine's lock. */
#ifndef MCA_PML_MULTI_H
#define MCA_PML_MULTI_H

#include "opal/base.h"

enum pml_multi_life { PML_MULTI_POSTED, PML_MULTI_RETIRED, PML_MULTI_RELEASED };

enum pml_multi_event {
    PML_MULTI_CUT,      /* a message of `length` bytes takes a slice */
    PML_MULTI_LAST_CUT, /* the same, but nothing may follow it */
    PML_MULTI_FINISH    /* a slice is reported to the user */
};

/* Starts with `size` and `minimum` set and the rest zero. A cancel is a last cut of no bytes. */
struct pml_multi {
    enum pml_multi_life life;
    size_t size, minimum;
    size_t used, in_flight;
};

struct pml_slice {
    size_t offset, length;
};

/* Cuts only while posted. The slice is shorter than a message that does not fit. */
struct pml_slice pml_multi_step(struct pml_multi *multi, enum pml_multi_event event, size_t length);

#endif
