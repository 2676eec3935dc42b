AC_INIT([sums], [1])
AC_PROG_CC([mpicc])
AC_PROG_FC([mpif90])
AC_LANG([Fortran])
AC_LINK_IFELSE([AC_LANG_PROGRAM([], [      call MPI_Init(i)])], [], [AC_MSG_ERROR([MPI_Init does not link])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
