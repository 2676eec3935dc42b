AC_PREREQ([2.69])
AC_INIT([Weft], m4_esyscmd_s([cat VERSION]), [], [weft])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AC_SUBST([CONFIGURE_DEPENDENCIES], ['$(top_srcdir)/VERSION'])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O2 -g}"
AC_PROG_CC
# Weft has no C++; this is only the compiler that mpicxx will run.
AC_ARG_VAR([CXX], [C++ compiler for mpicxx])
AC_CHECK_TOOLS([CXX], [g++ c++ clang++], [c++])
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"],
    [AC_MSG_ERROR([pkg-config was not found. Install pkg-config (Debian) or pkgconf-pkg-config (Fedora).])])

# A release carries mpi.h and the MPI entry points; in a clone, a Python program writes them.
AC_ARG_VAR([PYTHON], [Python 3, which generates mpi.h and the MPI entry points])
AC_PATH_PROG([PYTHON], [python3])
AS_IF([test -z "$PYTHON" && test ! -f "$srcdir/include/mpi.h"],
    [AC_MSG_ERROR([python3 was not found, and these sources lack the generated mpi.h. Install python3, or build a release tarball.])])
: "${PYTHON:=\$(SHELL) $am_aux_dir/missing python3}"

WEFT_REQUIRE([HWLOC], [hwloc >= 2.0], [libhwloc-dev], [hwloc-devel])
WEFT_REQUIRE([EVENT], [libevent_core >= 2.1 libevent_pthreads], [libevent-dev], [libevent-devel])
# PMIx_Info_list_start came with 4.1.3.
WEFT_REQUIRE([PMIX], [pmix >= 4.1.3], [libpmix-dev], [pmix-devel])
WEFT_PMIX_RECORDS
WEFT_REQUIRE([SODIUM], [libsodium], [libsodium-dev], [libsodium-devel])
WEFT_ICONV
WEFT_REQUIRE([JANSSON], [jansson >= 2.11], [libjansson-dev], [jansson-devel])
WEFT_OPTIONAL([DW], [libdw], [libdw-dev], [elfutils-devel])
AM_CONDITIONAL([HAVE_DW], [test "$have_DW" = yes])
AC_CHECK_HEADER([valgrind/memcheck.h], [summary_VALGRIND=yes],
    [summary_VALGRIND="no: install valgrind (Debian) or valgrind-devel (Fedora)"])
WEFT_OPTIONAL([CMOCKA], [cmocka], [libcmocka-dev], [libcmocka-devel])

AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [leave out btl/openib])])
# ibv_is_fork_initialized came with libibverbs 1.13, which is that of rdma-core 35.
AS_IF([test "$with_verbs" = no],
    [have_VERBS=no summary_VERBS="no: --without-verbs"],
    [WEFT_OPTIONAL([VERBS], [libibverbs >= 1.13 librdmacm],
        [libibverbs-dev and librdmacm-dev], [rdma-core-devel])
     test "$have_VERBS" = yes || summary_VERBS="$summary_VERBS, version 35 or later"])
AS_IF([test "$with_verbs" = yes && test "$have_VERBS" = no],
    [AC_MSG_ERROR([--with-verbs was given, but rdma-core 35 or later was not found. Install libibverbs-dev and librdmacm-dev (Debian) or rdma-core-devel (Fedora).])])

AC_ARG_WITH([ofi],
    [AS_HELP_STRING([--with-ofi@<:@=DIR@:>@], [insist on btl/ofi, with the libfabric under DIR])])
AS_IF([test "$with_ofi" != no && test "${with_ofi:-yes}" != yes],
    [export PKG_CONFIG_PATH="$with_ofi/lib/pkgconfig:$with_ofi/lib64/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"])
AS_IF([test "$with_ofi" = no],
    [have_OFI=no summary_OFI="no: --without-ofi"],
    [WEFT_OPTIONAL([OFI], [libfabric >= 1.12], [libfabric-dev], [libfabric-devel])
     test "$have_OFI" = yes || summary_OFI="$summary_OFI, version 1.12 or later"])
AS_IF([test "${with_ofi:-no}" != no && test "$have_OFI" = no],
    [AC_MSG_ERROR([--with-ofi was given, but libfabric 1.12 or later was not found. Install libfabric-dev (Debian) or libfabric-devel (Fedora), or name its prefix with --with-ofi=DIR.])])
# The component loads libfabric with dlopen, which follows its run path.
for flag in $OFI_LIBS; do
    case $flag in -L*) OFI_RUN_PATH="$OFI_RUN_PATH -Wl,-rpath,${flag#-L}" ;; esac
done
AC_SUBST([OFI_RUN_PATH])

WEFT_FORTRAN
WEFT_JAVA

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AM_CONDITIONAL([HAVE_VERBS], [test "$have_VERBS" = yes])
AM_CONDITIONAL([HAVE_OFI], [test "$have_OFI" = yes])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_CMOCKA" = yes])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

cat <<SUMMARY

Weft $PACKAGE_VERSION
  prefix                  $prefix
  btl/openib (rdma-core)  $summary_VERBS
  btl/ofi (libfabric)     $summary_OFI
  Fortran bindings        $summary_FORTRAN
  Java binding            $summary_JAVA
  stacks (elfutils)       $summary_DW
  hints for valgrind      $summary_VALGRIND
  unit tests (cmocka)     $summary_CMOCKA

SUMMARY
