/* What a context tells the engine about its team. */
#ifndef MCA_PML_CONTEXT_H
#define MCA_PML_CONTEXT_H

#include <stdint.h>

/* With this bit, no member sends until all have made the team. So a message that finds no team has
 * come too late, and is dropped. Without the bit it may have come early, and is kept. */
#define PML_CONTEXT_AGREED (UINT32_C(1) << 31)

#endif
