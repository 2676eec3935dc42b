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
