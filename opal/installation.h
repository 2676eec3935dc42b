/* Where Weft is installed. An installation can be moved, so this follows the library's own file.
 * Any thread. */
#ifndef OPAL_INSTALLATION_H
#define OPAL_INSTALLATION_H

#include <limits.h>

#include "opal/base.h"

struct opal_installation {
    bool is_moved; /* from the place that configure was told */
    char prefix[PATH_MAX], bindir[PATH_MAX], libdir[PATH_MAX], includedir[PATH_MAX];
    char componentdir[PATH_MAX], sysconfdir[PATH_MAX];
};

OPAL_API const struct opal_installation *opal_installation(void);

#endif
