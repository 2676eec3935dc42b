/* A btl called NAME, with the flaw that the compiler's command line gives it. */
#include "mca/base/mca.h"

#ifndef NAME
#define NAME odd
#endif
#ifndef MAGIC
#define MAGIC MCA_MAGIC
#endif
#ifndef INTERFACE
#define INTERFACE MCA_INTERFACE_VERSION
#endif

#ifdef CALLS
void CALLS(FILE *out);
#else
#define CALLS NULL
#endif

#define JOIN(name) mca_btl_##name##_component
#define SYMBOL(name) JOIN(name)

const struct mca_component SYMBOL(NAME) = {
    .magic = MAGIC, .interface_version = INTERFACE, .diagnose = CALLS};
