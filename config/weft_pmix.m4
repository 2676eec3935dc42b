# WEFT_PMIX_RECORDS
# Whether PMIx is a 4.2 with the internal headers that orte/daemon/records.c needs.
AC_DEFUN([WEFT_PMIX_RECORDS], [
AC_MSG_CHECKING([whether the daemon frees PMIx's records of clients itself])
weft_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS -D_GNU_SOURCE $PMIX_CFLAGS $HWLOC_CFLAGS $EVENT_CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#include <src/class/pmix_pointer_array.h>
#include <src/include/pmix_globals.h>
_Static_assert(PMIX_VERSION_MAJOR == 4 && PMIX_VERSION_MINOR == 2, "another release");
]])], [weft_sweeps=1; AC_MSG_RESULT([yes])], [weft_sweeps=0; AC_MSG_RESULT([no])])
CPPFLAGS=$weft_saved_cppflags
AC_DEFINE_UNQUOTED([WEFT_SWEEPS_PMIX_RECORDS], [$weft_sweeps],
    [1 if the daemon frees the records that PMIx 4.2 keeps of its clients.])
])
