# WEFT_FORTRAN
# Looks for a compiler that can build the Fortran bindings. Sets have_FORTRAN to yes or no and
# summary_FORTRAN to a line for the user. The bindings read the compiler's own array descriptors,
# so they know two compilers only. AC_PROG_FC is not used, because libtool would then spend seconds
# on a language that it never compiles.
AC_DEFUN([WEFT_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran bindings])])
AC_ARG_VAR([FC], [Fortran compiler: gfortran 8 or later, or LLVM flang])
AC_ARG_VAR([FCFLAGS], [Fortran compiler flags])
: "${FCFLAGS=-O2 -g}"
have_FORTRAN=no weft_fc_family=none
AS_IF([test "$enable_fortran" = no],
    [summary_FORTRAN="no: --disable-fortran"],
    [AC_CHECK_TOOLS([FC], [gfortran flang flang-new])
     AS_IF([test -z "$FC"],
        [summary_FORTRAN="no: install gfortran (Debian) or gcc-gfortran (Fedora)"],
        [_WEFT_FORTRAN_CHECK])])
AS_IF([test "$enable_fortran" = yes && test $have_FORTRAN = no],
    [AC_MSG_ERROR([--enable-fortran was given, but the bindings cannot be built: ${summary_FORTRAN@%:@no: }])])
AS_IF([test $have_FORTRAN = no], [FC='' weft_fc_family=none])

AM_CONDITIONAL([HAVE_FORTRAN], [test $have_FORTRAN = yes])
AM_CONDITIONAL([FC_IS_GNU], [test $weft_fc_family = gnu])
AC_DEFINE_UNQUOTED([WEFT_FC_IS_GNU], [$(test $weft_fc_family = gnu && echo 1 || echo 0)],
    [1 if the Fortran compiler is gfortran, 0 otherwise.])
AS_IF([test $weft_fc_family = flang],
    [AC_DEFINE_UNQUOTED([WEFT_FC_BINDING_HEADER], ["$weft_fc_header"],
        [The path of flang's own ISO_Fortran_binding.h.])])
AC_SUBST([WRAPPER_FCFLAGS])
])

# _WEFT_FORTRAN_BUILDS(SOURCE, [ARGUMENTS]): a command that succeeds if the program links.
AC_DEFUN([_WEFT_FORTRAN_BUILDS],
    [{ printf '%s\n' "$1" >conftest.F90 &&
       AC_RUN_LOG([$FC $FCFLAGS -o conftest conftest.F90 $2 >&2]); }])

AC_DEFUN([_WEFT_FORTRAN_CHECK], [
AC_MSG_CHECKING([whether $FC can build the Fortran bindings])
if _WEFT_FORTRAN_BUILDS([
@%:@if defined __GFORTRAN__ && __GNUC__ >= 8
end
@%:@else
@%:@error
@%:@endif]); then
    weft_fc_family=gnu
elif _WEFT_FORTRAN_BUILDS([
@%:@ifdef __flang__
end
@%:@else
@%:@error
@%:@endif]); then
    weft_fc_family=flang
    weft_fc_header=$($FC --version | sed -n 's|^InstalledDir: \(.*\)|\1/../include/flang/ISO_Fortran_binding.h|p')
fi

echo 'void weft_probe_(void) {}' >conftest.c
if test $weft_fc_family = none; then
    summary_FORTRAN="no: $FC is not a working gfortran (8 or later) or LLVM flang"
elif test $weft_fc_family = flang && test ! -f "$weft_fc_header"; then
    summary_FORTRAN="no: $FC lacks its ISO_Fortran_binding.h"
elif ! AC_RUN_LOG([$CC -c -o conftest-c.o conftest.c]) || ! _WEFT_FORTRAN_BUILDS([
integer(merge(4, -1, all((/kind(0), kind(.true.), kind(0e0), kind(0d0)/) == (/4, 4, 4, 8/)))) :: i
call weft_probe()
end], [conftest-c.o]); then
    summary_FORTRAN="no: FCFLAGS must leave the default kinds and the external names alone"
else
    have_FORTRAN=yes summary_FORTRAN="yes: $FC"
    # Without it, gfortran 10 refuses a file that passes buffers of two types to one call of mpif.h.
    if test $weft_fc_family = gnu && _WEFT_FORTRAN_BUILDS([end], [-fallow-argument-mismatch]); then
        WRAPPER_FCFLAGS=-fallow-argument-mismatch
    fi
fi
rm -f conftest conftest.F90 conftest.c conftest-c.o
AC_MSG_RESULT([$have_FORTRAN])
])
