/* The loops of the predefined operations. Private to opal/datatype and its tests. */
#ifndef OPAL_DATATYPE_KERNELS_H
#define OPAL_DATATYPE_KERNELS_H

#include "opal/datatype/op.h"

/* NULL where an operation is not defined on a primitive. */
struct opal_kernels {
    opal_kernel *of[OPAL_PRIMITIVES][OPAL_REPLACE];
};

/* What every processor can run, and what is fastest on this one. */
extern const struct opal_kernels opal_baseline_kernels;
const struct opal_kernels *opal_best_kernels(void);

#endif
