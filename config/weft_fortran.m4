# WEFT_FORTRAN
# Looks for a compiler that can build the Fortran bindings. Sets have_FORTRAN to yes or no and
# summary_FORTRAN to a line for the user; without bindings, FC is left empty.
AC_DEFUN([WEFT_FORTRAN], [
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran bindings])])
AC_ARG_VAR([FC], [Fortran compiler])
AC_ARG_VAR([FCFLAGS], [Fortran compiler flags])
: "${FCFLAGS=-O2 -g}"
weft_fc_problem=''
AS_IF([test "$enable_fortran" = no],
    [weft_fc_problem=--disable-fortran],
    [AC_CHECK_TOOLS([FC], [gfortran flang flang-new])
     AS_IF([test -z "$FC"],
        [weft_fc_problem="install gfortran (Debian) or gcc-gfortran (Fedora)"],
        [_WEFT_FORTRAN_CHECK])])

if test -z "$weft_fc_problem"; then
    have_FORTRAN=yes summary_FORTRAN="yes: $FC"
    AC_DEFINE_UNQUOTED([WEFT_FC_BINDING_HEADER], ["$weft_fc_header"],
        [The path of the Fortran compiler's own ISO_Fortran_binding.h.])
    # flang accepts these, but only to say that it ignores them.
    echo end >conftest.f90
    test -n "$($FC -Wall -Wextra -fsyntax-only conftest.f90 2>&1)" || FC_WARNINGS='-Wall -Wextra'
    # Without this, gfortran refuses a file that passes buffers of two types to one call of mpif.h.
    _WEFT_FORTRAN_BUILDS([end], [-fallow-argument-mismatch -Werror]) && WRAPPER_FCFLAGS=-fallow-argument-mismatch
elif test "$enable_fortran" = yes; then
    AC_MSG_ERROR([--enable-fortran was given, but the bindings cannot be built: $weft_fc_problem.])
else
    have_FORTRAN=no summary_FORTRAN="no: $weft_fc_problem" FC=''
fi
rm -f conftest conftest.f90 conftest.c conftest-c.o
AM_CONDITIONAL([HAVE_FORTRAN], [test $have_FORTRAN = yes])
AC_SUBST([FC_WARNINGS])
AC_SUBST([WRAPPER_FCFLAGS])
])

# _WEFT_FORTRAN_BUILDS(SOURCE, [ARGUMENTS]): a command that succeeds if the program links.
AC_DEFUN([_WEFT_FORTRAN_BUILDS],
    [{ echo "$1" >conftest.f90 && AC_RUN_LOG([$FC $FCFLAGS -o conftest conftest.f90 $2 >&2]); }])

# Sets weft_fc_header, and weft_fc_problem if the compiler will not do. Compilers have accepted
# descriptors and filled them in wrongly, so the probe is run.
AC_DEFUN([_WEFT_FORTRAN_CHECK], [
AC_MSG_CHECKING([whether $FC can build the Fortran bindings])
# The layout of a descriptor differs between compilers; first gfortran's place, then flang's.
weft_fc_header=$($FC -print-file-name=include/ISO_Fortran_binding.h 2>/dev/null)
test -f "$weft_fc_header" || weft_fc_header=$($FC --version 2>/dev/null |
    sed -n 's|^InstalledDir: \(.*\)|\1/../include/flang/ISO_Fortran_binding.h|p')
cat >conftest.c <<PROBE
@%:@include "$weft_fc_header"
int weft_is_one_(const int *value) { return *value == 1; }
int weft_is_section(const CFI_cdesc_t *a)
{
    return a->rank == 1 && a->elem_len == 4 && a->dim->extent == 3 && a->dim->sm == -8 &&
           *(int *)a->base_addr == 5;
}
PROBE
if ! _WEFT_FORTRAN_BUILDS([end]); then
    weft_fc_problem="$FC cannot build a program"
elif ! AC_RUN_LOG([$CC -c -o conftest-c.o conftest.c]); then
    weft_fc_problem="the ISO_Fortran_binding.h of $FC was not found; use gfortran or LLVM flang"
elif ! _WEFT_FORTRAN_BUILDS([
    interface
        integer function weft_is_section(a) bind(C)
            type(*), dimension(..), asynchronous :: a
        end function
    end interface
    integer :: weft_is_one, a(5) = (/1, 2, 3, 4, 5/)
    integer(merge(4, -1, all((/kind(0), kind(.true.), kind(0e0), kind(0d0)/) == (/4, 4, 4, 8/)))) :: i
    i = weft_is_one(.true.) + weft_is_section(a(5:1:-2))
    if (i /= 2) error stop
    end], [conftest-c.o]) || ! { test "$cross_compiling" = yes || AC_RUN_LOG([./conftest]); }; then
    weft_fc_problem="$FC $FCFLAGS lacks Fortran 2018's array descriptors, or changes the usual kinds or external names"
fi
AS_IF([test -z "$weft_fc_problem"], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
])
