# WEFT_REQUIRE(PREFIX, MODULES, DEBIAN-PACKAGE, FEDORA-PACKAGE)
# Sets PREFIX_CFLAGS and PREFIX_LIBS, or stops and names the package to install.
AC_DEFUN([WEFT_REQUIRE],
    [PKG_CHECK_MODULES([$1], [$2], [],
        [AC_MSG_ERROR([$2 was not found. Install $3 (Debian) or $4 (Fedora).])])])

# WEFT_OPTIONAL(PREFIX, MODULES, DEBIAN-PACKAGES, FEDORA-PACKAGES)
# Like WEFT_REQUIRE, but sets have_PREFIX to yes or no and summary_PREFIX to a line for the user.
AC_DEFUN([WEFT_OPTIONAL],
    [PKG_CHECK_MODULES([$1], [$2],
        [have_$1=yes summary_$1=yes],
        [have_$1=no summary_$1="no: install $3 (Debian) or $4 (Fedora)"])])

# WEFT_ICONV: in a prefix such as conda's, GNU libiconv's header hides that of the C library.
AC_DEFUN([WEFT_ICONV], [
weft_saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $HWLOC_CFLAGS $EVENT_CFLAGS $PMIX_CFLAGS $SODIUM_CFLAGS"
AC_CHECK_DECL([libiconv_open], [ICONV_LIBS=-liconv], [], [#include <iconv.h>])
CPPFLAGS=$weft_saved_CPPFLAGS
AC_SUBST([ICONV_LIBS])
])
